//! The normal quantile, by algorithm AS 241 of Wichura (1988), accurate to about 1e-16.
#![expect(clippy::excessive_precision, clippy::unreadable_literal, reason = "the published digits")]

use crate::math::{ln, polynomial};

type Rational = [[f64; 8]; 2];

#[rustfmt::skip]
const CENTRE: Rational = [
    [3.3871328727963666080, 1.3314166789178437745e2, 1.9715909503065514427e3, 1.3731693765509461125e4,
     4.5921953931549871457e4, 6.7265770927008700853e4, 3.3430575583588128105e4, 2.5090809287301226727e3],
    [1.0, 4.2313330701600911252e1, 6.8718700749205790830e2, 5.3941960214247511077e3,
     2.1213794301586595867e4, 3.9307895800092710610e4, 2.8729085735721942674e4, 5.2264952788528545610e3],
];
#[rustfmt::skip]
const TAIL: Rational = [
    [1.42343711074968357734, 4.63033784615654529590, 5.76949722146069140550, 3.64784832476320460504,
     1.27045825245236838258, 2.41780725177450611770e-1, 2.27238449892691845833e-2, 7.74545014278341407640e-4],
    [1.0, 2.05319162663775882187, 1.67638483018380384940, 6.89767334985100004550e-1,
     1.48103976427480074590e-1, 1.51986665636164571966e-2, 5.47593808499534494600e-4, 1.05075007164441684324e-9],
];
#[rustfmt::skip]
const FAR_TAIL: Rational = [
    [6.65790464350110377720, 5.46378491116411436990, 1.78482653991729133580, 2.96560571828504891230e-1,
     2.65321895265761230930e-2, 1.24266094738807843860e-3, 2.71155556874348757815e-5, 2.01033439929228813265e-7],
    [1.0, 5.99832206555887937690e-1, 1.36929880922735805310e-1, 1.48753612908506148525e-2,
     7.86869131145613259100e-4, 1.84631831751005468180e-5, 1.42151175831644588870e-7, 2.04426310338993978564e-15],
];

/// The point below which a standard normal has probability `p`, for `0 < p < 1`.
#[inline(always)]
pub fn quantile(p: f64) -> f64 {
    let rational = |[top, bottom]: &Rational, x: f64| polynomial(top, x) / polynomial(bottom, x);
    let q = p - 0.5;
    if q.abs() <= 0.425 {
        return q * rational(&CENTRE, 0.180625 - q * q);
    }
    let r = (-ln(p.min(1.0 - p))).sqrt();
    if r <= 5.0 { rational(&TAIL, r - 1.6) } else { rational(&FAR_TAIL, r - 5.0) }.copysign(q)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::normal_cdf;

    #[test]
    fn it_inverts_the_distribution_function() {
        for step in -3000..=200 {
            let z = f64::from(step) / 100.0;
            assert!((quantile(normal_cdf(z)) - z).abs() < 4e-15 * z.abs().max(1.0), "{z}");
        }
    }
}

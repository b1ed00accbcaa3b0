//! Branch-free elementary functions that vectorise and give the same bits on every machine.
//!
//! They use only `+ - * /`, in a fixed order, and are accurate to a few units in the last place.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, TAU};

const ONE: u64 = 1f64.to_bits();
const TERMS: usize = 11;

/// `2 atanh(s) / s` as a series in `s²`.
const ATANH: [f64; TERMS] = {
    let mut series = [0.0; TERMS];
    let mut i = 0;
    while i < TERMS {
        series[i] = 2.0 / (2 * i + 1) as f64;
        i += 1;
    }
    series
};

/// `sin(a) / a` as a series in `a²`.
const SINC: [f64; TERMS] = {
    let mut series = [1.0; TERMS];
    let mut i = 1;
    while i < TERMS {
        series[i] = -series[i - 1] / (2 * i * (2 * i + 1)) as f64;
        i += 1;
    }
    series
};

/// Horner's rule, lowest coefficient first.
#[inline(always)]
pub fn polynomial<const N: usize>(coefficients: &[f64; N], x: f64) -> f64 {
    let mut sum = coefficients[N - 1];
    for i in (0..N - 1).rev() {
        sum = sum * x + coefficients[i];
    }
    sum
}

/// The low 52 bits as a fraction in [0, 1).
#[inline(always)]
pub fn fraction(mantissa: u64) -> f64 {
    f64::from_bits(ONE | mantissa) - 1.0
}

/// A random word's top 52 bits as a uniform draw strictly between 0 and 1.
#[inline(always)]
pub fn uniform(word: u64) -> f64 {
    f64::from_bits(ONE | word >> 12) - (1.0 - f64::EPSILON / 2.0)
}

/// The natural logarithm of a positive, normal number.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    const TWO_TO_52: f64 = (1u64 << 52) as f64;
    // Split x into 2^exponent and a mantissa between 1/√2 and √2.
    let biased = x.to_bits().wrapping_add(ONE - FRAC_1_SQRT_2.to_bits()) >> 52;
    let mantissa = f64::from_bits(x.to_bits().wrapping_sub(biased << 52).wrapping_add(ONE));
    let exponent = f64::from_bits(TWO_TO_52.to_bits() | biased) - (TWO_TO_52 + 1023.0);
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    exponent * LN_2 + s * polynomial(&ATANH, s * s)
}

/// `cos(2π t)` for `|t| <= 1`.
#[inline(always)]
pub fn cos_turns(t: f64) -> f64 {
    let angle = TAU * ((t.abs() - 0.5).abs() - 0.25);
    angle * polynomial(&SINC, angle * angle)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::words;

    #[test]
    fn functions_match_the_standard_library() {
        for word in words(100_000) {
            let u = uniform(word);
            for x in [u, u * 1e-30, 1.0 + u * 1e-9, 1.0 / u] {
                assert!((ln(x) - x.ln()).abs() <= 1e-15 * x.ln().abs(), "ln({x})");
            }
            let t = 2.0 * u - 1.0;
            assert!((cos_turns(t) - (TAU * t).cos()).abs() < 2e-15, "cos_turns({t})");
        }
    }

    #[test]
    fn uniform_never_reaches_its_ends() {
        assert!(uniform(0) > 0.0 && uniform(u64::MAX) < 1.0);
    }
}

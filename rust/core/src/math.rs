//! Branch-free elementary functions that vectorise and give the same bits on every machine.
//!
//! They use only `+ - * /`, in a fixed order, and are accurate to a few units in the last place.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};
use std::ops::{Add, Mul};

const ONE: u64 = 1f64.to_bits();

/// `2 atanh(s) / s` in `s²`, for `|s| <= (√2 - 1) / (√2 + 1)`. Both are Chebyshev interpolants.
#[expect(clippy::unreadable_literal)]
const ATANH: [f64; 7] = [
    2.0000000000000004,
    0.6666666666655292,
    0.40000000061741614,
    0.2857141602110767,
    0.22223434547517906,
    0.18121934431215214,
    0.16837659970680488,
];

/// `sin(2π t) / t` in `t²`, for `|t| <= 1/4`.
#[expect(clippy::unreadable_literal)]
const SINC: [f64; 8] = [
    6.283185307179585,
    -41.341702240398284,
    81.60524927557977,
    -76.70585968962867,
    42.05868995395094,
    -15.09450614073429,
    3.817365633469135,
    -0.6925067010720717,
];

/// Estrin's scheme for 5 to 8 coefficients, lowest first. Its chains are half as long as Horner's.
#[inline(always)]
pub fn polynomial<T: Copy + Add<Output = T> + Mul<Output = T>, const N: usize>(
    coefficients: &[T; N],
    x: T,
) -> T {
    const { assert!(4 < N && N <= 8) };
    let pair = |i: usize| if i + 1 < N { coefficients[i] + coefficients[i + 1] * x } else { coefficients[i] };
    let square = x * x;
    let upper = if N > 6 { pair(4) + pair(6) * square } else { pair(4) };
    pair(0) + pair(2) * square + upper * (square * square)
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
    let angle = (t.abs() - 0.5).abs() - 0.25;
    angle * polynomial(&SINC, angle * angle)
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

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

//! The folded method's index, coded under a Zipf-Mandelbrot law.
//!
//! The law is `P(index >= k) = (1 + k/q)^(-a)`. A range-coded symbol gives the index's number of
//! binary digits, and the digits after the first follow raw.

use std::sync::LazyLock;

use fearless_simd::Simd;

use super::MAX_BLOCK;
use crate::coding::range::{Decoder, Encoder, mask};
use crate::coding::table::{ESCAPE, PRECISION, Table};

/// Digits of an escaped index that are sent raw; the gamma code takes the rest.
const ESCAPE_DIGITS: u32 = ESCAPE as u32 - 1;

/// One table for each block size. `q` and `a` are fitted to simulated searches.
static TABLES: LazyLock<[Table; MAX_BLOCK]> = LazyLock::new(|| {
    std::array::from_fn(|row| {
        let size = (row + 1) as f64;
        let (q, a) = ((size / 4.0).max(3.0), 8.0 / size);
        let at_least = |digits: usize| libm::pow(1.0 + f64::from(1 << digits >> 1) / q, -a);
        Table::new(std::array::from_fn(|digits| {
            at_least(digits) - if digits == ESCAPE { 0.0 } else { at_least(digits + 1) }
        }))
    })
});

/// Writes the index, counted from 0, of a block of `size` coordinates.
#[inline(always)]
pub fn encode(encoder: &mut Encoder, index: u64, size: usize) {
    let digits = (u64::BITS - index.leading_zeros()).min(ESCAPE as u32);
    let (start, width) = TABLES[size - 1].share(digits as usize);
    encoder.put(start, width, PRECISION);
    encoder.put_bits(index & mask(ESCAPE_DIGITS), digits.saturating_sub(1));
    if digits as usize == ESCAPE {
        encoder.put_gamma(index >> ESCAPE_DIGITS);
    }
}

/// Reads what [`encode`] wrote.
#[inline(always)]
pub fn decode<S: Simd>(simd: S, decoder: &mut Decoder, size: usize) -> u64 {
    let table = &TABLES[size - 1];
    let digits = table.find(simd, decoder.peek(PRECISION) as u16);
    let (start, width) = table.share(digits);
    decoder.take(start, width);
    let low = decoder.bits(digits.saturating_sub(1) as u32);
    if digits == ESCAPE { decoder.gamma() << ESCAPE_DIGITS | low } else { 1 << digits >> 1 | low }
}

/// The mean cost in bits of a block's index: a fit to simulated searches, for 4 to 16 coordinates.
pub fn expected_bits(size: f64) -> f64 {
    1.4 + 0.422 * size - 0.004 * size * size
}

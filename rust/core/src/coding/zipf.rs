//! A prefix code for the Zipf law `P(k) ∝ k^-exponent` on `1 <= k < 2^127`.
//!
//! Integers with the same length and the same three leading digits share a bucket. A canonical
//! Huffman code names the bucket, and the other digits follow raw.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::bits::{BitReader, BitWriter};
use crate::error::{Damage, Error};

/// The largest integer with a codeword.
pub const MAX_VALUE: u128 = (1 << 127) - 1;
const BUCKETS: usize = 4 * 124 + 7;
/// Masses are whole multiples of 2^-40, at least one. So no bucket's code has over 58 bits.
const TOTAL_MASS: f64 = (1u64 << 40) as f64;

/// A positive integer's bucket, and its number of raw digits.
fn bucket_of(value: u128) -> (usize, u32) {
    let raw = value.ilog2().saturating_sub(2);
    (4 * raw as usize + (value >> raw) as usize - 1, raw)
}

/// A bucket's first integer, and its number of raw digits.
fn bucket_start(bucket: usize) -> (u128, u32) {
    let raw = (bucket.saturating_sub(3) / 4) as u32;
    (((bucket + 1 - 4 * raw as usize) as u128) << raw, raw)
}

/// The sum of `k^-exponent` over a bucket: exact for one integer, else by the midpoint rule.
fn mass(bucket: usize, exponent: f64) -> f64 {
    let (first, raw) = bucket_start(bucket);
    if raw == 0 {
        return libm::pow(first as f64, -exponent);
    }
    let (start, decay) = (first as f64 - 0.5, 1.0 - exponent);
    libm::pow(start, decay) * libm::expm1(decay * libm::log1p((1u128 << raw) as f64 / start)) / decay
}

/// Huffman's code lengths. Of equal weights, the node made first is taken first.
fn code_lengths(weights: &[u64]) -> Vec<u32> {
    let mut heap: BinaryHeap<_> = weights.iter().copied().zip(0usize..).map(Reverse).collect();
    let mut parents = vec![0; 2 * weights.len() - 1];
    for node in weights.len()..parents.len() {
        let mut weight = 0;
        for Reverse((part, child)) in [heap.pop(), heap.pop()].into_iter().flatten() {
            (weight, parents[child]) = (weight + part, node);
        }
        heap.push(Reverse((weight, node)));
    }
    let mut depths = vec![0; parents.len()];
    for node in (0..parents.len() - 1).rev() {
        depths[node] = depths[parents[node]] + 1;
    }
    depths.truncate(weights.len());
    depths
}

/// The code for one exponent.
pub struct Zipf {
    /// Each bucket's codeword and its length.
    codes: Vec<(u64, u32)>,
    /// The buckets in the order of their codewords: by length, then by position.
    order: Vec<usize>,
    /// How many codewords have each length.
    counts: [u64; 64],
}

impl Zipf {
    /// # Errors
    /// Unless the exponent is finite and above 1.
    pub fn new(exponent: f64) -> Result<Self, Error> {
        if !(exponent > 1.0 && exponent.is_finite()) {
            return Err(Error::Setting(format!("exponent must be finite and above 1, not {exponent:?}")));
        }
        let masses: Vec<f64> = (0..BUCKETS).map(|bucket| mass(bucket, exponent)).collect();
        let scale = TOTAL_MASS / masses.iter().sum::<f64>();
        let lengths = code_lengths(&masses.iter().map(|mass| (mass * scale) as u64 + 1).collect::<Vec<_>>());
        let mut order: Vec<usize> = (0..BUCKETS).collect();
        order.sort_by_key(|&bucket| lengths[bucket]);
        let (mut codes, mut counts, mut next, mut length) = (vec![(0, 0); BUCKETS], [0; 64], 0, 0);
        for &bucket in &order {
            (next, length) = (next << (lengths[bucket] - length), lengths[bucket]);
            codes[bucket] = (next, length);
            counts[length as usize] += 1;
            next += 1;
        }
        Ok(Self { codes, order, counts })
    }

    /// Appends a codeword.
    ///
    /// # Errors
    /// If the value is 0, or 2^127 or more.
    pub fn put(&self, writer: &mut BitWriter, value: u128) -> Result<(), Error> {
        if !(1..=MAX_VALUE).contains(&value) {
            return Err(Error::Setting(format!("an index must be from 1 to 2**127 - 1, not {value}")));
        }
        let (bucket, raw) = bucket_of(value);
        let (code, length) = self.codes[bucket];
        writer.put(code.into(), length);
        writer.put(value, raw);
        Ok(())
    }

    /// Reads a codeword.
    ///
    /// # Errors
    /// If the bits end first.
    pub fn get(&self, reader: &mut BitReader) -> Result<u128, Damage> {
        let (mut code, mut skipped) = (0, 0);
        for &count in &self.counts[1..] {
            code = code << 1 | reader.get(1)? as u64;
            if code < count {
                let (first, raw) = bucket_start(self.order[(skipped + code) as usize]);
                return Ok(first | reader.get(raw)?);
            }
            (code, skipped) = (code - count, skipped + count);
        }
        Err(Damage::Payload)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_tile_the_integers() {
        let mut next = 1;
        for bucket in 0..BUCKETS {
            let (first, raw) = bucket_start(bucket);
            assert_eq!(first, next);
            next = first + (1 << raw);
            assert_eq!([bucket_of(first), bucket_of(next - 1)], [(bucket, raw); 2]);
        }
        assert_eq!(next - 1, MAX_VALUE);
    }

    #[test]
    fn every_exponent_gives_a_complete_code() {
        for exponent in [1.0 + f64::EPSILON, 1.008, 1.2, 1.65, 1.7, 2.0, 9.0, 1e300] {
            let kraft: u128 =
                Zipf::new(exponent).unwrap().codes.iter().map(|&(_, length)| 1 << (64 - length)).sum();
            assert_eq!(kraft, 1 << 64);
        }
    }
}

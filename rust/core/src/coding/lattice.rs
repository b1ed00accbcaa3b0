//! The lattice coder: an integer `n` given its dither `u`, when `n + u` is roughly normal.
//!
//! A wide law is made narrow by sending the low bits of `n` raw. They act as more dither for the
//! high bits, so the split loses nothing, and tables are needed only for variances below 1.

use std::sync::LazyLock;

use fearless_simd::Simd;

use super::range::{Decoder, Encoder, STEP_BITS, mask};
use super::table::{ESCAPE, PRECISION, Table};

/// Variances with a table: four to an octave, from [`LEAST_VARIANCE`] to 1.
const LEVELS: usize = 32;
const LEAST_VARIANCE: f64 = 1.0 / 256.0;
const DITHER_BITS: u32 = 5;
const DITHERS: usize = 1 << DITHER_BITS;
/// Symbols 0 to 14 stand for the integers `-REACH..=REACH`.
const REACH: i64 = 7;
/// The raw bits that fit in one step of the range coder beside a symbol.
const JOINT_BITS: u32 = STEP_BITS - PRECISION;

/// The middle of the variances that share a level.
fn level_variance(level: usize) -> f64 {
    f64::from_bits(LEAST_VARIANCE.to_bits() + ((level as u64) << 50 | 1 << 49))
}

static TABLES: LazyLock<[Table; LEVELS * DITHERS]> = LazyLock::new(|| {
    std::array::from_fn(|row| {
        let variance = level_variance(row / DITHERS);
        let dither = ((row % DITHERS) as f64 + 0.5) / DITHERS as f64;
        Table::new(std::array::from_fn(|symbol| {
            let point = (symbol as i64 - REACH) as f64 + dither;
            if symbol == ESCAPE { 0.0 } else { libm::exp(-point * point / (2.0 * variance)) }
        }))
    })
});

/// What both sides know of one integer: its variance's level, then its dither's leading bits.
#[derive(Clone, Copy, Default)]
pub struct Context(u32);

impl Context {
    /// `variance` is that of `n + dither`, and `dither` is a multiple of 2^-52 in [0, 1).
    #[inline(always)]
    pub fn new(variance: f64, dither: f64) -> Self {
        let level = (variance.to_bits() >> 50).saturating_sub(LEAST_VARIANCE.to_bits() >> 50);
        let leading = (1.0 + dither).to_bits() >> (52 - DITHER_BITS) & mask(DITHER_BITS);
        Self((level << DITHER_BITS | leading) as u32)
    }

    /// The number of raw bits. Each divides the variance by 4, which is eight levels.
    #[inline(always)]
    fn raw_bits(self) -> u32 {
        (self.0 >> DITHER_BITS).saturating_sub(LEVELS as u32 - 8) / 8
    }

    /// The table for the high bits, given the top `joint` raw bits.
    #[inline(always)]
    fn row(self, raw: u64, joint: u32) -> usize {
        let level = (self.0 >> DITHER_BITS) - 8 * self.raw_bits();
        let dither = (raw << DITHER_BITS | u64::from(self.0) & mask(DITHER_BITS)) >> joint;
        (level as usize * DITHERS + dither as usize) % (LEVELS * DITHERS)
    }
}

/// Writes integers, given as whole floats. Any size can be sent, at a cost that grows as its logarithm.
#[inline(always)]
pub fn encode(encoder: &mut Encoder, points: &[f64], contexts: &[Context]) {
    let tables = &*TABLES;
    for (&point, &context) in points.iter().zip(contexts) {
        let (mut point, mut joint) = (point as i64, context.raw_bits());
        if joint > JOINT_BITS {
            encoder.put_bits(point as u64, joint - JOINT_BITS);
            (point, joint) = (point >> (joint - JOINT_BITS), JOINT_BITS);
        }
        let (high, raw) = (point >> joint, point as u64 & mask(joint));
        let symbol = ((high + REACH) as u64).min(ESCAPE as u64) as usize;
        let (start, width) = tables[context.row(raw, joint)].share(symbol);
        encoder.put(raw << PRECISION | start, width, PRECISION + joint);
        if symbol == ESCAPE {
            encoder.put_bits(u64::from(high < 0), 1);
            encoder.put_gamma(high.unsigned_abs() - REACH as u64);
        }
    }
}

/// Reads what [`encode`] wrote.
#[inline(always)]
pub fn decode<S: Simd>(simd: S, decoder: &mut Decoder, points: &mut [f64], contexts: &[Context]) {
    let tables = &*TABLES;
    for (point, &context) in points.iter_mut().zip(contexts) {
        let (mut lowest, mut joint) = (0, context.raw_bits());
        if joint > JOINT_BITS {
            (lowest, joint) = (decoder.bits(joint - JOINT_BITS), JOINT_BITS);
        }
        let seen = decoder.peek(PRECISION + joint);
        let raw = seen >> PRECISION;
        let table = &tables[context.row(raw, joint)];
        let symbol = table.find(simd, seen as u16);
        let (start, width) = table.share(symbol);
        decoder.take(raw << PRECISION | start, width);
        let mut high = symbol as i64 - REACH;
        if symbol == ESCAPE {
            let sign = 1 - 2 * decoder.bits(1) as i64;
            high = (decoder.gamma() as i64).wrapping_add(REACH).wrapping_mul(sign);
        }
        *point = ((high << joint | raw as i64) << (context.raw_bits() - joint) | lowest as i64) as f64;
    }
}

/// The mean cost of an integer against the variance of its source, tabulated where it is narrow.
pub struct CostCurve([f64; CURVE_NODES]);

/// Nodes lie half an octave apart, from a variance of 2^-16 to one of 16.
const CURVE_NODES: usize = 41;
const CURVE_START: f64 = -16.0;

impl CostCurve {
    /// `model` maps the source's variance to the one that the coder is told, and
    /// `density(variance, point)` is proportional to the true density of `n + dither`.
    pub fn new(model: impl Fn(f64) -> f64, density: impl Fn(f64, f64) -> f64) -> Self {
        Self(std::array::from_fn(|node| {
            let variance = libm::exp2(CURVE_START + node as f64 / 2.0);
            let (mut bits, mut mass) = (0.0, 0.0);
            let reach = 2 + (6.0 * variance.sqrt()) as i64;
            for (point, dither) in (-reach..reach)
                .flat_map(|n| (0..DITHERS).map(move |d| (n, (d as f64 + 0.5) / DITHERS as f64)))
            {
                let context = Context::new(model(variance), dither);
                let joint = context.raw_bits();
                let table = &TABLES[context.row(point as u64 & mask(joint), joint)];
                let width = table.share(((point >> joint) + REACH) as usize).1;
                let weight = density(variance, point as f64 + dither);
                bits += weight * (f64::from(PRECISION + joint) - libm::log2(width as f64));
                mass += weight;
            }
            bits / mass
        }))
    }

    pub fn bits(&self, variance: f64) -> f64 {
        let place = (2.0 * (libm::log2(variance) - CURVE_START)).max(0.0);
        let node = (place as usize).min(CURVE_NODES - 1);
        // Past the last node, each half octave of variance adds a quarter of a bit.
        let slope = self.0.get(node + 1).map_or(0.25, |next| next - self.0[node]);
        self.0[node] + slope * (place - node as f64)
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;
    use crate::math::uniform;
    use crate::testing::words;

    #[test]
    fn every_integer_passes_under_every_law() {
        let words = words(90_000);
        let points: Vec<f64> = words.chunks(3).map(|w| (w[0] as i64 >> (2 + w[1] % 62)) as f64).collect();
        let contexts: Vec<Context> = words
            .chunks(3)
            .map(|w| Context::new((uniform(w[1]) * 130.0 - 12.0).exp2(), uniform(w[2])))
            .collect();
        let (mut buffer, mut bytes) = (Vec::new(), Vec::new());
        let mut encoder = Encoder::new(&mut buffer);
        encode(&mut encoder, &points, &contexts);
        encoder.finish(&mut bytes);
        let (mut decoder, mut read) = (Decoder::new(&bytes), vec![0.0; points.len()]);
        dispatch!(Level::new(), simd => decode(simd, &mut decoder, &mut read, &contexts));
        assert_eq!(decoder.finish(), Ok(()));
        assert_eq!(read, points);
    }

    #[test]
    fn no_probability_rounds_to_zero() {
        for table in TABLES.iter() {
            let widths = (0..16).map(|symbol| table.share(symbol).1);
            assert!(widths.clone().all(|width| width > 0));
            assert_eq!(widths.sum::<u64>(), 1 << PRECISION);
        }
    }
}

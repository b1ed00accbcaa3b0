//! The layered method: a dithered quantizer with a random step (Hegazy and Li, 2022).
//!
//! Given the step the error is uniform. A step of `2 sqrt(chi-square(3))` makes it standard normal.

use std::sync::LazyLock;

use fearless_simd::Simd;

use crate::coding::lattice::{self, Context, CostCurve};
use crate::coding::range::{Decoder, Encoder};
use crate::math::{cos_turns, fraction, ln, uniform};
use crate::random::coins::{Coins, Draw, Purpose};

/// Coordinates handled at a time: few enough to stay in the first-level cache.
const TILE: usize = 256;
/// Keeps lattice points within 64 bits. A smaller squared step has probability 2^-59, below the
/// resolution of the uniform draws.
const LEAST_SQUARE: f64 = 1.0 / (1u64 << 36) as f64;

/// The shared quantizers of one tile.
pub struct Quantizers {
    /// Three draws for each pair of coordinates.
    draws: [Draw; 3 * TILE / 2],
    steps: [f64; TILE],
    dithers: [f64; TILE],
    contexts: [Context; TILE],
    points: [f64; TILE],
}

impl Default for Quantizers {
    fn default() -> Self {
        Self {
            draws: [[0; 2]; _],
            steps: [0.0; TILE],
            dithers: [0.0; TILE],
            contexts: [Context::default(); TILE],
            points: [0.0; TILE],
        }
    }
}

/// The variance of `n + dither` that the lattice coder assumes, given the signal's in steps.
#[inline(always)]
fn model_variance(signal: f64) -> f64 {
    // Halving the bits gives the square root to within 6%.
    let root = f64::from_bits((signal.to_bits() >> 1) + (1f64.to_bits() >> 1));
    // Rounding adds 1/12. A weak signal nearly fixes n, and a narrower law then fits better.
    let weak = 0.53 * root;
    signal + if weak < 1.0 / 12.0 { weak } else { 1.0 / 12.0 }
}

impl Quantizers {
    /// Two chi-squares of 3 degrees are one of 6, parted by a Beta(3/2, 3/2) draw, which is one
    /// coordinate of a uniform point in a disc. So a pair costs one logarithm and one cosine.
    #[inline(always)]
    fn draw(&mut self, coins: &Coins, tile: usize, snr: &[f64]) {
        let count = snr.len().min(TILE);
        let pairs = count.div_ceil(2);
        for (item, counters) in self.draws.chunks_exact_mut(pairs).take(3).enumerate() {
            coins.count(Purpose::Layer, item, (TILE / 2 * tile) as u64, counters);
        }
        coins.toss(&mut self.draws[..3 * pairs]);
        let (firsts, rest) = self.draws.split_at(pairs);
        let (seconds, dithers) = rest.split_at(pairs);

        // Short loops overlap their long chains of arithmetic better than one loop would.
        let (totals, offsets) = self.points.split_at_mut(TILE / 2);
        for ((total, &[a, b]), &[c, _]) in totals.iter_mut().zip(firsts).zip(seconds) {
            *total = -4.0 * ln(uniform(a) * uniform(b) * uniform(c));
        }
        for ((offset, &[a, b]), &[c, radius]) in offsets.iter_mut().zip(firsts).zip(seconds) {
            let spare = |word: u64, place: u32| word << 52 >> (12 * place);
            let angle = spare(a, 0) | spare(b, 1) | spare(c, 2) | spare(radius, 3);
            *offset = uniform(radius).sqrt() * cos_turns(uniform(angle));
        }
        for ((squares, total), offset) in
            self.steps.as_chunks_mut().0.iter_mut().zip(&totals[..pairs]).zip(&*offsets)
        {
            *squares = [total * (1.0 + offset), total * (1.0 - offset)];
        }
        for (i, (&snr, &word)) in snr[..count].iter().zip(dithers.as_flattened()).enumerate() {
            let square = if self.steps[i] > LEAST_SQUARE { self.steps[i] } else { LEAST_SQUARE };
            self.steps[i] = square.sqrt();
            self.dithers[i] = fraction(word >> 12);
            self.contexts[i] = Context::new(model_variance(snr / square), self.dithers[i]);
        }
    }

    #[inline(always)]
    pub fn encode(&mut self, coins: &Coins, x: &[f64], snr: &[f64], encoder: &mut Encoder) {
        for (tile, (x, snr)) in x.chunks(TILE).zip(snr.chunks(TILE)).enumerate() {
            self.draw(coins, tile, snr);
            for (((point, x), step), dither) in
                self.points.iter_mut().zip(x).zip(&self.steps).zip(&self.dithers)
            {
                *point = (x / step - dither).round_ties_even();
            }
            lattice::encode(encoder, &self.points[..x.len()], &self.contexts);
        }
    }

    #[inline(always)]
    pub fn decode<S: Simd>(
        &mut self,
        simd: S,
        coins: &Coins,
        y: &mut [f64],
        snr: &[f64],
        decoder: &mut Decoder,
    ) {
        for (tile, (y, snr)) in y.chunks_mut(TILE).zip(snr.chunks(TILE)).enumerate() {
            self.draw(coins, tile, snr);
            lattice::decode(simd, decoder, y, &self.contexts);
            for ((y, step), dither) in y.iter_mut().zip(&self.steps).zip(&self.dithers) {
                *y = step * (*y + dither);
            }
        }
    }
}

/// The mean cost in bits of a typical coordinate.
pub fn expected_bits(snr: f64) -> f64 {
    static CURVE: LazyLock<CostCurve> = LazyLock::new(|| {
        let below = |variance: f64, edge: f64| libm::erfc(-edge / (2.0 * variance).sqrt());
        CostCurve::new(model_variance, |variance, point| {
            below(variance, point + 0.5) - below(variance, point - 0.5)
        })
    });
    // The trapezoid rule over the logarithm of the chi-square, whose density is smooth there.
    let (mut total, mut mass) = (0.0, 0.0);
    for node in -16..=8 {
        let chi_square = libm::exp(0.4 * f64::from(node));
        let weight = chi_square * chi_square.sqrt() * libm::exp(-chi_square / 2.0);
        total += weight * CURVE.bits(snr / (4.0 * chi_square));
        mass += weight;
    }
    total / mass
}

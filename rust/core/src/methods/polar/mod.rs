//! The polar method: a Gaussian output, drawn one binary digit at a time for a whole chunk.
//!
//! Each coordinate of `y` is `CELL * (point + place)`. The place starts as a shared dither in a quarter of
//! the cell. Two digits then pick the quarter, so that the place's offset from `x` is a wrapped normal, and
//! the point says which copy of it is `y`. docs/polar.md gives the bytes, which format 2 freezes.

mod dither;
mod flags;
mod gain;
mod leaf;
mod rate;
mod tree;
mod walk;
mod wrapped;

use fearless_simd::Simd;

pub use self::rate::expected_bits;
use self::tree::Tree;
use self::walk::Walker;
use self::wrapped::{CELL, DECAY, Digit};
use crate::coding::lattice::{self, Context};
use crate::coding::range::{Decoder, Encoder};
use crate::math::uniform;
use crate::random::coins::{Coins, Draw, Purpose};

/// Coordinates handled at a time by the stages that need no more, so that they stay in the cache.
const TILE: usize = 512;
/// The low bits of a word that [`uniform`] leaves over.
const SPARE: u64 = 1 << 12;

/// Working memory, kept between chunks.
#[derive(Default)]
pub struct Polar {
    /// For each coordinate, [`wrapped::decay`] of the variance that the decoder expects.
    decays: Vec<f64>,
    draws: Vec<Draw>,
    places: Vec<f64>,
    trees: [Tree; 2],
    walker: Walker,
    points: Vec<f64>,
    contexts: Vec<Context>,
}

/// Sums pairs of terms in eight strands, so that the result does not depend on the vector width.
#[inline(always)]
fn sums(first: &[f64], second: &[f64], terms: impl Fn(f64, f64) -> [f64; 2]) -> [f64; 2] {
    let mut strands = [[0.0; 8]; 2];
    let ((first, first_rest), (second, second_rest)) = (first.as_chunks::<8>(), second.as_chunks::<8>());
    for (first, second) in first.iter().zip(second) {
        for strand in 0..8 {
            let [one, other] = terms(first[strand], second[strand]);
            strands[0][strand] += one;
            strands[1][strand] += other;
        }
    }
    for (strand, (&first, &second)) in first_rest.iter().zip(second_rest).enumerate() {
        let [one, other] = terms(first, second);
        strands[0][strand] += one;
        strands[1][strand] += other;
    }
    strands.map(|strands| strands.iter().sum())
}

/// The smaller of two numbers, in one instruction: neither is ever NaN.
#[inline(always)]
fn lesser(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

#[inline(always)]
fn greater(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

#[inline(always)]
fn draw_words(coins: &Coins, purpose: Purpose, item: usize, count: usize, draws: &mut Vec<Draw>) {
    draws.resize(count.div_ceil(2), [0; 2]);
    for (tile, draws) in draws.chunks_mut(TILE).enumerate() {
        coins.count(purpose, item, (tile * TILE) as u64, draws);
        coins.toss(draws);
    }
}

#[inline(always)]
fn fill_contexts(contexts: &mut Vec<Context>, snr: &[f64], gain: f64, places: &[f64]) {
    contexts.resize(snr.len(), Context::default());
    for ((context, &snr), &place) in contexts.iter_mut().zip(snr).zip(places) {
        *context = Context::new((gain::corrected(snr, gain) + 1.0) * (1.0 / (CELL * CELL)), place);
    }
}

impl Polar {
    /// Leaves `decays` empty if no coordinate is weak enough for the decoder to predict its digits.
    #[inline(always)]
    fn fill_decays(&mut self, snr: &[f64], gain: f64) {
        self.decays.clear();
        if snr.iter().fold(false, |any, &snr| any | (gain::corrected(snr, gain) < tree::STRONG_SNR)) {
            self.decays.resize(snr.len(), 0.0);
            for (decay, &snr) in self.decays.iter_mut().zip(snr) {
                *decay = wrapped::decay(gain::corrected(snr, gain));
            }
        }
    }

    /// Sets up what both sides know of a digit: its tree, its thresholds and the prior's biases.
    #[inline(always)]
    fn prepare(&mut self, coins: &Coins, digit: Digit) {
        let (length, tree) = (self.places.len(), &mut self.trees[digit as usize]);
        let [known, _] = sums(
            &self.decays,
            &self.decays,
            #[inline(always)]
            |decay, _| [1.0 - digit.doubt(decay), 0.0],
        );
        tree.grow(length, digit.doubt(DECAY), 1.0 - known / length as f64);
        draw_words(coins, Purpose::Digit, digit as usize, length, &mut self.draws);
        if tree.has_prior() {
            let biases = self.walker.prior_biases(length);
            for ((bias, &place), &decay) in biases.iter_mut().zip(&self.places).zip(&self.decays) {
                *bias = digit.rough_bias(place, decay);
            }
        }
    }

    #[inline(always)]
    fn add_digit(&mut self, digit: Digit) {
        for (place, &bit) in self.places.iter_mut().zip(self.walker.bits()) {
            *place += if bit == 0 { 0.0 } else { digit.step() };
        }
    }

    #[inline(always)]
    fn encode_digit<S: Simd>(
        &mut self,
        simd: S,
        coins: &Coins,
        digit: Digit,
        x: &[f64],
        encoder: &mut Encoder,
    ) {
        self.prepare(coins, digit);
        for ((bias, &place), &x) in self.walker.true_biases(x.len()).iter_mut().zip(&self.places).zip(x) {
            *bias = digit.bias(wrapped::offset(x, place));
        }
        self.walker.encode(simd, &self.trees[digit as usize], self.draws.as_flattened(), encoder);
        self.add_digit(digit);
    }

    #[inline(always)]
    fn decode_digit<S: Simd>(&mut self, simd: S, coins: &Coins, digit: Digit, decoder: &mut Decoder) {
        self.prepare(coins, digit);
        self.walker.decode(simd, &self.trees[digit as usize], self.draws.as_flattened(), decoder);
        self.add_digit(digit);
    }

    /// Draws and writes the points. Each coin's leading bits are those that the last digit's word left over.
    #[inline(always)]
    fn encode_points(&mut self, coins: &Coins, x: &[f64], snr: &[f64], gain: f64, encoder: &mut Encoder) {
        let mut open = [0; TILE];
        for start in (0..x.len()).step_by(TILE) {
            let tile = start..x.len().min(start + TILE);
            let (x, places) = (&x[tile.clone()], &self.places[tile.clone()]);
            let words = &self.draws.as_flattened()[tile.clone()];
            self.points.resize(x.len(), 0.0);
            for ((((point, open), &x), &place), &word) in
                self.points.iter_mut().zip(&mut open).zip(x).zip(places).zip(words)
            {
                let offset = wrapped::offset(x, place);
                *point = (x * (1.0 / CELL) - place - offset).round_ties_even();
                let least_coin = f64::from((word % SPARE) as i32) / SPARE as f64;
                *open = u8::from(!wrapped::plainly_nearest(offset, least_coin));
            }
            flags::for_each_set(&open[..x.len()], |i| {
                let rest = uniform(coins.draw(Purpose::Copy, start + i, 0)[0]);
                let coin = ((words[i] % SPARE) as f64 + rest) / SPARE as f64;
                self.points[i] += wrapped::copy(wrapped::offset(x[i], places[i]), coin);
            });
            fill_contexts(&mut self.contexts, &snr[tile], gain, places);
            lattice::encode(encoder, &self.points, &self.contexts);
        }
    }

    #[inline(always)]
    pub fn encode<S: Simd>(&mut self, simd: S, coins: &Coins, x: &[f64], snr: &[f64], encoder: &mut Encoder) {
        let gain = gain::encode(encoder, x, snr);
        self.fill_decays(snr, gain);
        dither::draw(coins, x.len(), &mut self.draws, &mut self.places, |doubt| {
            doubt.encode(encoder, coins, x)
        });
        self.encode_digit(simd, coins, Digit::Low, x, encoder);
        self.encode_digit(simd, coins, Digit::High, x, encoder);
        self.encode_points(coins, x, snr, gain, encoder);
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
        let gain = gain::decode(decoder);
        self.fill_decays(snr, gain);
        dither::draw(coins, y.len(), &mut self.draws, &mut self.places, |doubt| doubt.decode(decoder));
        self.decode_digit(simd, coins, Digit::Low, decoder);
        self.decode_digit(simd, coins, Digit::High, decoder);
        for ((y, snr), places) in y.chunks_mut(TILE).zip(snr.chunks(TILE)).zip(self.places.chunks(TILE)) {
            fill_contexts(&mut self.contexts, snr, gain, places);
            lattice::decode(simd, decoder, y, &self.contexts);
            for (y, place) in y.iter_mut().zip(places) {
                *y = CELL * (*y + place);
            }
        }
    }
}

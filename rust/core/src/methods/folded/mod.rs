//! The folded method: the Poisson argmin on a torus.
//!
//! Space is folded by a cubic lattice, so that the search depends neither on `x` nor on the rate.
//! A block's index picks a shared candidate on the torus whose offset from `x` is a wrapped normal.
//! The lattice points then say which copy of it is `y`. A chunk holds all indices, then all points.

mod candidates;
mod index;
mod screen;
mod search;
mod torus;

use std::sync::LazyLock;

use fearless_simd::Simd;

use self::candidates::Candidates;
use self::search::Search;
use self::torus::CELL;
use crate::coding::lattice::{self, Context, CostCurve};
use crate::coding::range::{Decoder, Encoder};
use crate::math::uniform;
use crate::partition::Partition;
use crate::random::coins::{Coins, Draw, Purpose};

/// The largest block. A search takes about `1.9^block` candidates.
pub const MAX_BLOCK: usize = 16;
/// Blocks handled at a time, so that each stage runs as one long loop.
const TILE_BLOCKS: usize = 64;
/// Coordinates unfolded at a time.
const TILE: usize = 512;

/// Working memory, kept between chunks.
#[derive(Default)]
pub struct Folded {
    narrow: Search<8>,
    wide: Search<16>,
    candidates: Candidates,
    indices: Vec<u64>,
    /// The chosen candidates' coordinates, in [0, 1).
    chosen: Vec<f64>,
    draws: Vec<Draw>,
    points: Vec<f64>,
    contexts: Vec<Context>,
}

#[inline(always)]
fn model_variance(snr: f64) -> f64 {
    (snr + 1.0) * (1.0 / (CELL * CELL))
}

#[inline(always)]
fn fill_contexts(contexts: &mut Vec<Context>, snr: &[f64], chosen: &[f64]) {
    contexts.resize(snr.len(), Context::default());
    for ((context, &snr), &dither) in contexts.iter_mut().zip(snr).zip(chosen) {
        *context = Context::new(model_variance(snr), dither);
    }
}

impl Folded {
    #[inline(always)]
    pub fn encode<S: Simd>(
        &mut self,
        simd: S,
        coins: &Coins,
        block: usize,
        x: &[f64],
        snr: &[f64],
        encoder: &mut Encoder,
    ) {
        let blocks = Partition::new(x.len(), block);
        self.indices.clear();
        self.chosen.resize(x.len(), 0.0);
        for first in (0..blocks.parts).step_by(TILE_BLOCKS) {
            let tile = first..blocks.parts.min(first + TILE_BLOCKS);
            if blocks.largest() <= 8 {
                self.narrow.run(simd, coins, &blocks, tile, x, &mut self.indices, &mut self.chosen);
            } else {
                self.wide.run(simd, coins, &blocks, tile, x, &mut self.indices, &mut self.chosen);
            }
        }
        for (block, &index) in self.indices.iter().enumerate() {
            index::encode(encoder, index, blocks.size(block));
        }
        for (tile, ((x, snr), chosen)) in
            x.chunks(TILE).zip(snr.chunks(TILE)).zip(self.chosen.chunks(TILE)).enumerate()
        {
            self.draws.resize(x.len().div_ceil(2), [0; 2]);
            coins.fill(Purpose::Unfold, (tile * TILE / 2) as u64, &mut self.draws);
            self.points.resize(x.len(), 0.0);
            let unfolding = torus::Unfolding::get();
            for (((point, x), dither), &word) in
                self.points.iter_mut().zip(x).zip(chosen).zip(self.draws.as_flattened())
            {
                *point = unfolding.draw(x * (1.0 / CELL) - dither, uniform(word));
            }
            fill_contexts(&mut self.contexts, snr, chosen);
            lattice::encode(encoder, &self.points, &self.contexts);
        }
    }

    #[inline(always)]
    pub fn decode<S: Simd>(
        &mut self,
        simd: S,
        coins: &Coins,
        block: usize,
        y: &mut [f64],
        snr: &[f64],
        decoder: &mut Decoder,
    ) {
        let blocks = Partition::new(y.len(), block);
        self.indices.resize(blocks.parts, 0);
        for (block, index) in self.indices.iter_mut().enumerate() {
            *index = index::decode(simd, decoder, blocks.size(block));
        }
        for (tile, indices) in self.indices.chunks(TILE_BLOCKS).enumerate() {
            let first = tile * TILE_BLOCKS;
            let coordinates = blocks.start(first)..blocks.start(first + indices.len());
            let (y, snr) = (&mut y[coordinates.clone()], &snr[coordinates]);
            self.candidates.rebuild(coins, &blocks, first, indices, &mut self.chosen);
            fill_contexts(&mut self.contexts, snr, &self.chosen);
            lattice::decode(simd, decoder, y, &self.contexts);
            for (y, dither) in y.iter_mut().zip(&self.chosen) {
                *y = CELL * (*y + dither);
            }
        }
    }
}

/// The mean cost in bits of a typical coordinate, in blocks of a mean size.
pub fn expected_bits(snr: f64, size: f64) -> f64 {
    static CURVE: LazyLock<CostCurve> = LazyLock::new(|| {
        CostCurve::new(|variance| variance, |variance, point| libm::exp(-point * point / (2.0 * variance)))
    });
    CURVE.bits(model_variance(snr)) + index::expected_bits(size) / size
}

/// About how many candidates the search of one block takes.
pub fn expected_candidates(size: usize) -> f64 {
    libm::pow(CELL / std::f64::consts::TAU.sqrt(), size as f64)
}

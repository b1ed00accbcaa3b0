//! The paper's method: the Poisson functional representation with a Gaussian proposal.
//!
//! The proposal is `N(center, signal_std² + noise_std²)`. A chunk's payload is each block's index
//! in the Zipf prefix code, padded with zeros to a whole byte.

mod binomial;
mod quantile;
mod search;
mod tree;

use std::f64::consts::{E, LOG2_E};
use std::sync::OnceLock;

use self::search::Search;
use self::tree::Tree;
use crate::coding::bits::{BitReader, BitWriter};
use crate::coding::zipf::Zipf;
use crate::error::{Damage, Error};
use crate::math::ln;
use crate::partition::Partition;
use crate::random::coins::Coins;
use crate::workers::Watch;

/// The largest block. Each further coordinate more than doubles the search.
pub const MAX_BLOCK: usize = 16;
/// The largest `log2` of a block's density ratio. It keeps the index below 2^127.
pub const MAX_BITS: f64 = 120.0;
/// The default block keeps its mutual information under this, which leaves room for outliers.
const DEFAULT_BITS: f64 = 80.0;
/// A block's mutual information is rounded to this fraction of a bit to choose its code.
const STEPS: f64 = 8.0;

/// The mutual information of one coordinate, in bits.
#[inline(always)]
pub fn information(snr: f64) -> f64 {
    ln(1.0 + snr) * (LOG2_E / 2.0)
}

pub fn default_block(largest_snr: f64) -> usize {
    ((DEFAULT_BITS / information(largest_snr)) as usize).clamp(1, 8)
}

/// The paper's exponent for a block with this mutual information.
fn exponent(bits: f64) -> f64 {
    1.0 + 1.0 / (bits + LOG2_E / E + 1.0)
}

fn code(snr: &[f64]) -> &'static Zipf {
    static CODES: [OnceLock<Box<Zipf>>; (MAX_BITS * STEPS) as usize + 1] = [const { OnceLock::new() }; _];
    let step =
        ((snr.iter().map(|&snr| information(snr)).sum::<f64>() * STEPS + 0.5) as usize).min(CODES.len() - 1);
    CODES[step]
        .get_or_init(|| Box::new(Zipf::new(exponent(step as f64 / STEPS)).expect("the exponent is above 1")))
}

/// Working memory, kept between chunks.
#[derive(Default)]
pub struct Paper {
    search: Search,
    tree: Tree,
}

impl Paper {
    /// An error's `coordinate` counts from the chunk's start, and its `row` is left to the caller.
    #[inline(always)]
    pub fn encode(
        &mut self,
        coins: &Coins,
        block: usize,
        x: &[f64],
        snr: &[f64],
        watch: &Watch,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let (blocks, mut writer) = (Partition::new(x.len(), block), BitWriter::new(out));
        for block in 0..blocks.parts {
            let (x, snr) = (&x[blocks.range(block)], &snr[blocks.range(block)]);
            let index = self
                .search
                .run(coins, block, x, snr, watch)?
                .ok_or_else(|| too_far(blocks.start(block), x, snr))?;
            code(snr).put(&mut writer, index)?;
        }
        Ok(())
    }

    /// Writes the candidates with these indices, one for each block, into `y`.
    #[inline(always)]
    pub fn rebuild(&mut self, coins: &Coins, block: usize, indices: &[u128], y: &mut [f64], snr: &[f64]) {
        let blocks = Partition::new(y.len(), block);
        for (block, &index) in indices.iter().enumerate() {
            let (y, snr) = (&mut y[blocks.range(block)], &snr[blocks.range(block)]);
            let words = self.tree.locate(coins, block, index, snr);
            for (axis, (y, snr)) in y.iter_mut().zip(snr).enumerate() {
                *y = (1.0 + snr).sqrt() * self.tree.coordinate(axis, words[axis + 1]);
            }
        }
    }
}

/// The index of each block of a chunk.
pub fn read_indices(block: usize, snr: &[f64], payload: &[u8]) -> Result<Vec<u128>, Damage> {
    let (blocks, mut reader) = (Partition::new(snr.len(), block), BitReader::new(payload, 0));
    let indices = (0..blocks.parts)
        .map(|block| code(&snr[blocks.range(block)]).get(&mut reader))
        .collect::<Result<_, _>>()?;
    reader.finish().map(|()| indices)
}

#[cold]
fn too_far(start: usize, x: &[f64], snr: &[f64]) -> Error {
    let distance = |axis: usize| x[axis].abs() / snr[axis].sqrt();
    let furthest = (0..x.len()).max_by(|&a, &b| distance(a).total_cmp(&distance(b))).unwrap_or(0);
    let problem = format!(
        "is {:.1} signal_std from the center, so its block's index could pass 2**127 or take too long to find; \
         use method='folded', which has no such limit, or a smaller block or larger signal_std",
        distance(furthest)
    );
    Error::Input { row: 0, coordinate: start + furthest, problem }
}

/// The mean cost in bits of a typical coordinate, in blocks of a mean size.
pub fn expected_bits(snr: f64, size: f64) -> f64 {
    let bits = size * information(snr);
    let decay = exponent(bits) - 1.0;
    // The sum of k^-exponent below 2^127, and a fit to the simulated mean of log2(index).
    let total = (1.0 - libm::exp2(-127.0 * decay)) / decay + 0.577 + 0.07 * decay;
    let log_index = bits - 0.78 + libm::exp(-libm::pow(bits / 3.6, 1.5));
    ((1.0 + decay) * log_index + libm::log2(total) + 0.03) / size
}

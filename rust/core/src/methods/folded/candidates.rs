//! The shared candidates: uniform points of the torus.
//!
//! A coordinate is four coarse bits, made in bulk for the screen, above 48 fine bits, made only
//! for the few candidates that pass it. A page holds the coarse bits of 64 candidates: one row of
//! 64 bytes for each pair of coordinates.

use crate::math::{fraction, uniform};
use crate::partition::Partition;
use crate::random::coins::{Coins, Draw, Purpose};

/// Candidates on a page.
pub const PAGE: u64 = 64;
/// The coarse bits of two coordinates, for every candidate of a page.
pub type Row = [Draw; 4];

/// Rows on a page, which is also the fine draws of a candidate.
pub fn rows(blocks: &Partition) -> usize {
    blocks.largest().div_ceil(2)
}

/// Writes the counters of a page.
#[inline(always)]
pub fn count_page(coins: &Coins, block: usize, page: u64, rows: &mut [Row]) {
    for (row, counters) in rows.iter_mut().enumerate() {
        coins.count(Purpose::Coarse, block, page << 5 | (row as u64) << 2, counters);
    }
}

/// Writes the counters of a candidate's fine bits.
#[inline(always)]
pub fn count_fine(coins: &Coins, block: usize, index: u64, counters: &mut [Draw]) {
    coins.count(Purpose::Fine, block, index << 3, counters);
}

/// One candidate's coarse bits, four for each coordinate, the first lowest.
#[inline(always)]
pub fn coarse_bits(page: &[Row], lane: usize) -> u64 {
    let mut coarse = 0;
    for row in page.iter().rev() {
        coarse = coarse << 8 | u64::from(bytemuck::cast_ref::<_, [u8; 64]>(row)[lane % 64]);
    }
    coarse
}

/// Joins the two parts of one coordinate. Only the low four bits of `coarse` count.
#[inline(always)]
pub fn coordinate(coarse: u64, fine: u64) -> f64 {
    fraction((coarse & 15) << 48 | fine >> 16)
}

/// The leading 32 bits of [`coordinate`], given all of a candidate's coarse bits.
#[inline(always)]
pub fn rough_coordinate(coarse: u64, axis: usize, fine: u64) -> u32 {
    ((coarse >> (axis / 8 * 32)) as u32) >> (axis % 8 * 4) << 28 | (fine >> 36) as u32
}

/// A candidate's time within its span, from the bits that its first four coordinates leave over.
#[inline(always)]
pub fn arrival(fine: &[u64]) -> f64 {
    uniform(fine[..4].iter().fold(0, |word, fine| word << 16 | fine & 0xffff))
}

/// Rebuilds candidates from their indices, for the decoder.
#[derive(Default)]
pub struct Candidates {
    coarse: Vec<Draw>,
    fine: Vec<Draw>,
}

impl Candidates {
    /// Lists the coordinates of the chosen candidates of consecutive blocks, from `first` on.
    #[inline(always)]
    pub fn rebuild(
        &mut self,
        coins: &Coins,
        blocks: &Partition,
        first: usize,
        indices: &[u64],
        chosen: &mut Vec<f64>,
    ) {
        let rows = rows(blocks);
        self.coarse.resize(indices.len() * rows, [0; 2]);
        self.fine.resize(indices.len() * rows, [0; 2]);
        for (slot, &index) in indices.iter().enumerate() {
            count_fine(coins, first + slot, index, &mut self.fine[slot * rows..][..rows]);
            // Of each row, only the quarter that holds this candidate is needed.
            for (row, counter) in self.coarse[slot * rows..][..rows].iter_mut().enumerate() {
                *counter = coins.counter(
                    Purpose::Coarse,
                    first + slot,
                    (index / PAGE) << 5 | (row as u64) << 2 | (index % PAGE / 16),
                );
            }
        }
        coins.toss(&mut self.coarse);
        coins.toss(&mut self.fine);
        chosen.resize(indices.len() * 2 * rows, 0.0);
        for (slot, &index) in indices.iter().enumerate() {
            // An odd block's last pair spills one place, which the next block overwrites.
            let pairs =
                chosen[blocks.start(first + slot) - blocks.start(first)..][..2 * rows].as_chunks_mut().0;
            for ((pair, coarse), fine) in
                pairs.iter_mut().zip(&self.coarse[slot * rows..]).zip(&self.fine[slot * rows..])
            {
                let byte = u64::from(bytemuck::cast_ref::<_, [u8; 16]>(coarse)[index as usize % 16]);
                *pair = [coordinate(byte, fine[0]), coordinate(byte >> 4, fine[1])];
            }
        }
    }
}

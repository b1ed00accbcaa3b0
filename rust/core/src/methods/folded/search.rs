//! The search for `argmin T_k / f(U_k - x)` over a Poisson process, for many blocks at once.
//!
//! Candidates come in spans. A span of `n` lasts a Gamma(`n`) time; its last candidate arrives at
//! its end and the others uniformly within it. So only candidates that pass the screen need a
//! time. With `f` scaled to peak at 1, a score is never below its time, and a search is over once
//! a span ends past the best score.
//!
//! Most winners are on the first page. Its most promising candidate is scored first, which leaves
//! the screen little to pass.

use std::ops::Range;

use fearless_simd::{prelude::*, u8x64};

use super::candidates::{self, PAGE, Row};
use super::screen::{self, Screen};
use super::torus::{self, CELL};
use crate::partition::Partition;
use crate::random::coins::{Coins, Draw};
use crate::random::gamma::Durations;

/// The spans of the first page.
const HEAD_LENGTHS: [f64; HEAD_SPANS] = [1.0, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0];
const HEAD_SPANS: usize = 7;
/// The most relative error of a rough score.
const MARGIN: f64 = 17.0 * torus::ROUGHNESS;
/// Pages generated at a time.
const PAGE_BATCH: usize = 32;

/// For each candidate of the first page, the last span to end at or before its arrival.
const ENDED_BEFORE: [u8; 64] = {
    let mut spans = [0; 64];
    let mut lane = 0;
    while lane < 64 {
        spans[lane] = (lane + 1).ilog2() as u8;
        lane += 1;
    }
    spans
};

/// The length of the span that starts at an index. Past the first pages each adds at most a
/// quarter, so that the search overshoots its stopping time by little.
#[inline(always)]
fn span_length(start: u64) -> u64 {
    if start < PAGE { start.max(1) } else { (1 << start.ilog2() >> 2).max(PAGE) }
}

/// One block's search. `W` is the room for its coordinates.
struct Block<const W: usize> {
    number: usize,
    size: usize,
    /// `x` on the torus.
    target: [f64; W],
    rough_target: [u32; W],
    bins: [u16; W],
    /// When the first page's spans end, after a leading zero.
    head_ends: [f64; HEAD_SPANS + 1],
    /// Bounds on the first page's log scores, over the first arrival's.
    head_bounds: [u8; 64],
    /// When the latest span starts and ends.
    span: (f64, f64),
    /// At least the best score, and at most two margins above it.
    best_score: f64,
    best_index: u64,
    best_time: f64,
    best: [f64; W],
}

impl<const W: usize> Block<W> {
    /// Whether a candidate beats the best, in full precision.
    #[cold]
    fn loses_to(&self, time: f64, point: &[f64; W]) -> bool {
        let density = |point: &[f64; W]| -> f64 {
            point[..self.size].iter().zip(self.target).map(|(u, x)| torus::density(u - x)).product()
        };
        time / density(point) < self.best_time / density(&self.best)
    }

    /// The times between which a candidate of the first page, or of the latest span, arrives.
    #[inline(always)]
    fn window(&self, index: u64, span_end: u64) -> (f64, f64) {
        if index < PAGE {
            let lane = index as usize;
            (
                self.head_ends[usize::from(ENDED_BEFORE[lane]) + 1],
                self.head_ends[(u64::BITS - index.leading_zeros()) as usize + 1],
            )
        } else if index + 1 == span_end {
            (self.span.1, self.span.1)
        } else {
            self.span
        }
    }
}

/// A candidate that passed the screen.
#[derive(Clone, Copy)]
struct Survivor {
    slot: usize,
    index: u64,
    coarse: u64,
}

/// Working memory, kept between tiles.
#[derive(Default)]
pub struct Search<const W: usize> {
    blocks: Vec<Block<W>>,
    /// The slots of blocks whose search goes on.
    active: Vec<usize>,
    durations: Durations,
    rows: usize,
    pages: Vec<Row>,
    /// The slot and page number of each page in hand.
    batch: Vec<(usize, u64)>,
    survivors: Vec<Survivor>,
    draws: Vec<Draw>,
    densities: Vec<[f32; W]>,
}

impl<const W: usize> Search<W> {
    /// Searches a tile of blocks. Appends their indices, and writes their candidates into `chosen`.
    #[inline(always)]
    #[expect(clippy::too_many_arguments)]
    pub fn run<S: Simd>(
        &mut self,
        simd: S,
        coins: &Coins,
        blocks: &Partition,
        tile: Range<usize>,
        x: &[f64],
        indices: &mut Vec<u64>,
        chosen: &mut [f64],
    ) {
        self.start(blocks, tile, x);
        self.search_head(simd, coins);
        self.search_tail(simd, coins);
        for block in &self.blocks {
            indices.push(block.best_index);
            let chosen = &mut chosen[blocks.start(block.number)..];
            match chosen.first_chunk_mut() {
                // Copying all the room is faster, and the next block overwrites the excess.
                Some(room) => *room = block.best,
                None => chosen[..block.size].copy_from_slice(&block.best[..block.size]),
            }
        }
    }

    #[inline(always)]
    fn start(&mut self, blocks: &Partition, tile: Range<usize>, x: &[f64]) {
        self.rows = candidates::rows(blocks);
        self.blocks.clear();
        for number in tile {
            let (rest, size) = (&x[blocks.start(number)..], blocks.size(number));
            let mut target = rest
                .first_chunk()
                .copied()
                .unwrap_or_else(|| std::array::from_fn(|i| rest.get(i).copied().unwrap_or(0.0)));
            let (mut rough_target, mut bins) = ([0; W], [0; W]);
            for i in 0..W {
                let cells = target[i] * (1.0 / CELL);
                target[i] = cells - cells.floor();
                rough_target[i] = torus::fixed_point(target[i]);
                bins[i] = if i < size { screen::bin(rough_target[i]) } else { screen::NO_COORDINATE };
            }
            self.blocks.push(Block {
                number,
                size,
                target,
                rough_target,
                bins,
                head_ends: [0.0; HEAD_SPANS + 1],
                head_bounds: [0; 64],
                span: (0.0, 0.0),
                best_score: f64::INFINITY,
                best_index: 0,
                best_time: 0.0,
                best: [0.0; W],
            });
        }
    }

    #[inline(always)]
    fn search_head<S: Simd>(&mut self, simd: S, coins: &Coins) {
        let screen = Screen::get();
        self.pages.resize(self.blocks.len() * self.rows, Row::default());
        for (block, page) in self.blocks.iter().zip(self.pages.chunks_exact_mut(self.rows)) {
            candidates::count_page(coins, block.number, 0, page);
            self.durations.request(coins, block.number, 0, HEAD_LENGTHS);
        }
        coins.toss(self.pages.as_flattened_mut());
        let durations = self.durations.draw(coins).as_chunks::<HEAD_SPANS>().0;

        for (slot, ((block, page), durations)) in
            self.blocks.iter_mut().zip(self.pages.chunks_exact(self.rows)).zip(durations).enumerate()
        {
            let mut delays = [0; 16];
            for span in 0..HEAD_SPANS {
                block.head_ends[span + 1] = block.head_ends[span] + durations[span];
                delays[span] = (screen::log_floor(block.head_ends[span + 1])
                    - screen::log_floor(durations[0]))
                .min(255) as u8;
            }
            block.span.1 = block.head_ends[HEAD_SPANS];
            let delays = screen::look_up(simd, &delays, u8x64::load_array(simd, ENDED_BEFORE));
            let bounds = screen.costs(simd, &block.bins, page).saturating_add(delays);
            block.head_bounds = bounds.to_array();
            let lane = bounds.simd_eq(bounds.reduce_min()).to_bitmask().trailing_zeros();
            pass(&mut self.survivors, slot, 0, page, 1 << lane);
        }
        self.score(coins, PAGE);

        for (slot, (block, page)) in self.blocks.iter().zip(self.pages.chunks_exact(self.rows)).enumerate() {
            let threshold = screen::threshold(block.best_score, block.head_ends[1]);
            let lanes = u8x64::load_array_ref(simd, &block.head_bounds).simd_le(threshold).to_bitmask();
            pass(&mut self.survivors, slot, 0, page, lanes & !(1 << block.best_index));
        }
        self.score(coins, PAGE);
    }

    #[inline(always)]
    fn search_tail<S: Simd>(&mut self, simd: S, coins: &Coins) {
        self.active.clear();
        self.active.extend(0..self.blocks.len());
        let mut start = PAGE;
        for span in HEAD_SPANS.. {
            let mut kept = 0;
            for i in 0..self.active.len() {
                let slot = self.active[i];
                self.active[kept] = slot;
                kept += usize::from(self.blocks[slot].span.1 < self.blocks[slot].best_score);
            }
            self.active.truncate(kept);
            if kept == 0 {
                return;
            }
            let end = start + span_length(start);
            for &slot in &self.active {
                self.durations.request(coins, self.blocks[slot].number, span, [(end - start) as f64]);
            }
            for (&slot, duration) in self.active.iter().zip(self.durations.draw(coins)) {
                let times = &mut self.blocks[slot].span;
                *times = (times.1, times.1 + duration);
            }
            for i in 0..kept {
                for page in start / PAGE..end / PAGE {
                    self.batch.push((self.active[i], page));
                    if self.batch.len() == PAGE_BATCH {
                        self.screen_batch(simd, coins);
                    }
                }
            }
            self.screen_batch(simd, coins);
            self.score(coins, end);
            start = end;
        }
    }

    #[inline(always)]
    fn screen_batch<S: Simd>(&mut self, simd: S, coins: &Coins) {
        let screen = Screen::get();
        let length = self.batch.len() * self.rows;
        self.pages.resize(length.max(self.pages.len()), Row::default());
        let pages = &mut self.pages[..length];
        for (&(slot, number), page) in self.batch.iter().zip(pages.chunks_exact_mut(self.rows)) {
            candidates::count_page(coins, self.blocks[slot].number, number, page);
        }
        coins.toss(pages.as_flattened_mut());
        for (&(slot, number), page) in self.batch.iter().zip(pages.chunks_exact(self.rows)) {
            let block = &self.blocks[slot];
            let lanes = screen
                .costs(simd, &block.bins, page)
                .simd_le(screen::threshold(block.best_score, block.span.0));
            pass(&mut self.survivors, slot, number, page, lanes.to_bitmask());
        }
        self.batch.clear();
    }

    /// Scores the survivors and keeps each block's best. Single precision settles all but close calls.
    #[inline(always)]
    fn score(&mut self, coins: &Coins, span_end: u64) {
        let count = self.survivors.len();
        self.draws.resize((count * W / 2).max(self.draws.len()), [0; 2]);
        let fine = &mut self.draws[..count * W / 2];
        for (survivor, fine) in self.survivors.iter().zip(fine.chunks_exact_mut(W / 2)) {
            candidates::count_fine(coins, self.blocks[survivor.slot].number, survivor.index, fine);
        }
        coins.toss(fine);

        self.densities.resize(count.max(self.densities.len()), [0.0; W]);
        let fine = fine.as_flattened().as_chunks::<W>().0;
        for ((survivor, fine), densities) in self.survivors.iter().zip(fine).zip(&mut self.densities) {
            let block = &self.blocks[survivor.slot];
            for i in 0..W {
                let offset = candidates::rough_coordinate(survivor.coarse, i, fine[i])
                    .wrapping_sub(block.rough_target[i]);
                densities[i] = f32::from_bits(if i < block.size { offset } else { 0 });
            }
        }
        for value in self.densities[..count].as_flattened_mut() {
            *value = torus::rough_density(value.to_bits() as i32);
        }

        for ((survivor, fine), &densities) in self.survivors.iter().zip(fine).zip(&self.densities) {
            let block = &mut self.blocks[survivor.slot];
            let (earliest, latest) = block.window(survivor.index, span_end);
            let time = earliest + (latest - earliest) * candidates::arrival(fine);
            let score = time / f64::from(product(densities));
            if score * (1.0 - MARGIN) < block.best_score {
                let mut point = [0.0; W];
                for i in 0..W {
                    point[i] = candidates::coordinate(survivor.coarse >> (4 * i), fine[i]);
                }
                if score * (1.0 + 4.0 * MARGIN) < block.best_score || block.loses_to(time, &point) {
                    (block.best_score, block.best_index) = (score * (1.0 + MARGIN), survivor.index);
                    (block.best_time, block.best) = (time, point);
                }
            }
        }
        self.survivors.clear();
    }
}

/// Multiplies by halves, in shorter chains than from left to right.
#[inline(always)]
fn product<const W: usize>(mut factors: [f32; W]) -> f32 {
    for level in (0..W.ilog2()).rev() {
        for i in 0..1 << level {
            factors[i] *= factors[i + (1 << level)];
        }
    }
    factors[0]
}

/// Lists the marked lanes of a page as survivors.
#[inline(always)]
fn pass(survivors: &mut Vec<Survivor>, slot: usize, number: u64, page: &[Row], mut lanes: u64) {
    while lanes != 0 {
        let lane = lanes.trailing_zeros();
        survivors.push(Survivor {
            slot,
            index: number * PAGE + u64::from(lane),
            coarse: candidates::coarse_bits(page, lane as usize),
        });
        lanes &= lanes - 1;
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::super::candidates::Candidates;
    use super::super::torus::summed_density;
    use super::*;
    use crate::math::uniform;
    use crate::random::coins::Seed;
    use crate::testing::words;

    /// Scores every candidate as the decoder would rebuild it, to twice the stopping time.
    fn unscreened(coins: &Coins, blocks: &Partition, block: usize, x: &[f64]) -> (u64, Vec<f64>) {
        let (mut durations, mut candidates, mut point) =
            (Durations::default(), Candidates::default(), Vec::new());
        let (mut start, mut time, mut best) = (0, 0.0, (f64::INFINITY, 0, Vec::new()));
        for span in 0.. {
            let end = start + span_length(start);
            durations.request(coins, block, span, [(end - start) as f64]);
            let duration = durations.draw(coins)[0];
            for index in start..end {
                candidates.rebuild(coins, blocks, block, &[index], &mut point);
                let share = if index + 1 == end {
                    1.0
                } else {
                    let mut fine = [[0; 2]; 2];
                    candidates::count_fine(coins, block, index, &mut fine);
                    coins.toss(&mut fine);
                    candidates::arrival(fine.as_flattened())
                };
                let density: f64 = point
                    .iter()
                    .zip(x)
                    .map(|(u, x)| summed_density((u - x / CELL).rem_euclid(1.0)))
                    .product();
                let score = (time + duration * share) / density;
                if score < best.0 {
                    best = (score, index, point[..x.len()].to_vec());
                }
            }
            (start, time) = (end, time + duration);
            if time > 2.0 * best.0 {
                break;
            }
        }
        (best.1, best.2)
    }

    fn compare<const W: usize>(dim: usize, block: usize) {
        let x: Vec<f64> = words(dim).into_iter().map(|word| 40.0 * uniform(word) - 20.0).collect();
        let (seed, blocks) = (Seed::new(3), Partition::new(dim, block));
        let coins = seed.coins(1, 0);
        let expected: Vec<_> = (0..blocks.parts)
            .map(|block| unscreened(&coins, &blocks, block, &x[blocks.range(block)]))
            .collect();
        for (name, level) in crate::simd::available() {
            let (mut search, mut indices, mut chosen) = (Search::<W>::default(), Vec::new(), vec![0.0; dim]);
            dispatch!(level, simd => search.run(simd, &coins, &blocks, 0..blocks.parts, &x, &mut indices, &mut chosen));
            for (block, (index, point)) in expected.iter().enumerate() {
                assert_eq!(
                    (indices[block], &chosen[blocks.range(block)]),
                    (*index, &point[..]),
                    "{name}, block {block}"
                );
            }
        }
    }

    #[test]
    fn the_screen_never_changes_the_winner() {
        compare::<8>(15_997, 8);
        compare::<8>(9_999, 5);
        compare::<16>(1_099, 11);
        compare::<16>(127, 16);
    }
}

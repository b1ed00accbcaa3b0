//! The argmin of the Poisson functional representation, by branch and bound.
//!
//! Up to a constant, a candidate's log score is `ln T + Σ weight (y - target)²`. Octave `j` ends a
//! Gamma(`2^j`) time after the one before; one of its candidates arrives then, and the others
//! uniformly in between. A box is pruned when its octave's start and its distance to the target
//! together reach the best score.

use std::f64::consts::LOG2_E;

use super::MAX_BLOCK;
use super::tree::{self, Node, Tree};
use crate::error::Error;
use crate::math::{ln, uniform};
use crate::random::coins::Coins;
use crate::random::gamma::Durations;
use crate::workers::Watch;

const OCTAVES: usize = 127;
/// No candidate lies further out than the quantile of the least float.
const REACH: f64 = 38.5;
/// The most intervals that a search may hold, which is 24 MB of them.
const MAX_INTERVALS: usize = 1 << 19;

/// A step that is still to be taken.
enum Step {
    /// Search the far half of a box, whose least cost is `cost`, of which `share` is on this axis.
    Far {
        node: Node,
        cost: f64,
        share: f64,
    },
    Done,
}

/// What it takes to come back up one level.
struct Level {
    axis: usize,
    interval: u32,
    share: f64,
    next: Step,
}

/// Working memory, kept between blocks.
#[derive(Default)]
pub struct Search {
    tree: Tree,
    durations: Durations,
    /// When each octave starts.
    starts: Vec<f64>,
    path: Vec<Level>,
    size: usize,
    target: [f64; MAX_BLOCK],
    weights: [f64; MAX_BLOCK],
    /// The least cost of the current box, axis by axis.
    shares: [f64; MAX_BLOCK],
    best_score: f64,
    best_index: u128,
    /// The boxes that the search may still enter. It is thousands of times what a usual `x` needs.
    allowance: u64,
}

/// `log2` of the largest ratio of the target's density to the proposal's. The search ends near
/// that octave.
#[inline(always)]
pub fn peak_bits(x: &[f64], snr: &[f64]) -> f64 {
    x.iter().zip(snr).map(|(x, snr)| ln(1.0 + snr) + x * x / snr).sum::<f64>() * (LOG2_E / 2.0)
}

impl Search {
    /// The winner's index, or `None` if it might be 2^127 or more, or is too long in the finding.
    #[inline(always)]
    pub fn run(
        &mut self,
        coins: &Coins,
        block: usize,
        x: &[f64],
        snr: &[f64],
        watch: &Watch,
    ) -> Result<Option<u128>, Error> {
        // The stopping time is the peak ratio times an exponential, which passes 64 once in 1e27.
        if peak_bits(x, snr) > super::MAX_BITS {
            return Ok(None);
        }
        self.tree.reset(snr);
        (self.size, self.shares, self.best_score) = (x.len(), [0.0; MAX_BLOCK], f64::INFINITY);
        for (axis, (x, snr)) in x.iter().zip(snr).enumerate() {
            (self.target[axis], self.weights[axis]) = (x * (1.0 + snr).sqrt() / snr, snr / 2.0);
            let gap = (self.target[axis].abs() - REACH).max(0.0);
            self.shares[axis] = self.weights[axis] * gap * gap;
        }
        let least_cost: f64 = self.shares.iter().sum();
        self.allowance = 1 << (16 + 3 * x.len() / 2);
        self.starts.clear();
        self.starts.push(0.0);

        // The winner's likeliest octave is the divergence in bits. It gives a good bound for the others.
        let twice_nats = x.iter().zip(snr).map(|(x, snr)| ln(1.0 + snr) + (x * x - snr) / (1.0 + snr));
        let likeliest = (twice_nats.sum::<f64>() * (LOG2_E / 2.0)) as usize;
        for turn in 0..OCTAVES {
            let octave = if turn <= likeliest { likeliest - turn } else { turn };
            if octave + 1 >= self.starts.len() {
                self.draw_times(coins, block, (octave + 1).next_multiple_of(8).min(OCTAVES));
            }
            let earliest = ln(self.starts[octave.max(1)]);
            if turn > likeliest && earliest + least_cost >= self.best_score {
                return Ok(Some(self.best_index));
            }
            if !self.search_octave(coins, block, octave, earliest, watch)? {
                break;
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn draw_times(&mut self, coins: &Coins, block: usize, octaves: usize) {
        let known = self.starts.len() - 1;
        for octave in known..octaves {
            self.durations.request(coins, block, octave, [f64::from_bits((1023 + octave as u64) << 52)]);
        }
        let mut time = self.starts[known];
        for duration in self.durations.draw(coins) {
            time += duration;
            self.starts.push(time);
        }
    }

    /// Depth first, the target's half first. `earliest` is the log of the octave's first possible time.
    /// Returns whether it finished within its allowance.
    #[inline(always)]
    fn search_octave(
        &mut self,
        coins: &Coins,
        block: usize,
        octave: usize,
        earliest: f64,
        watch: &Watch,
    ) -> Result<bool, Error> {
        let (mut node, last) = tree::octave(coins, block, octave);
        let mut cost = earliest + self.shares.iter().sum::<f64>();
        self.path.clear();
        loop {
            while node.count > 1 && cost < self.best_score {
                let (axis, halves) = (self.tree.widest(), node.split(coins));
                let gap = self.target[axis] - self.tree.interval(axis).median;
                let near = usize::from(gap > 0.0);
                let (kept, share) = (self.shares[axis], self.weights[axis] * gap * gap);
                let next = Step::Far { node: halves[1 - near], cost: cost - kept + share, share };
                self.path.push(Level { axis, interval: self.tree.descend(axis, near), share: kept, next });
                node = halves[near];
            }
            if node.count == 1 && cost < self.best_score {
                self.score(coins, node, octave, last, cost, earliest);
            }
            if self.allowance.is_multiple_of(1024) {
                watch.check()?;
                if self.allowance == 0 || self.tree.intervals() > MAX_INTERVALS {
                    return Ok(false);
                }
            }
            self.allowance -= 1;
            let Some(far) = self.backtrack() else { return Ok(true) };
            (node, cost) = far;
        }
    }

    /// Moves the box to the nearest far half that could still hold the winner.
    #[inline(always)]
    fn backtrack(&mut self) -> Option<(Node, f64)> {
        loop {
            let level = self.path.last_mut()?;
            let axis = level.axis;
            self.tree.enter(axis, level.interval);
            if let Step::Far { node, cost, share } = std::mem::replace(&mut level.next, Step::Done)
                && node.count > 0
                && cost < self.best_score
            {
                self.tree.descend(axis, usize::from(self.target[axis] <= self.tree.interval(axis).median));
                self.shares[axis] = share;
                return Some((node, cost));
            }
            self.shares[axis] = level.share;
            self.path.pop();
        }
    }

    /// Scores a lone candidate, and gives up as soon as it cannot win.
    #[inline(always)]
    fn score(&mut self, coins: &Coins, node: Node, octave: usize, last: u128, mut cost: f64, earliest: f64) {
        let words = node.words(coins, self.size);
        for axis in 0..self.size {
            let gap = self.tree.coordinate(axis, words[axis + 1]) - self.target[axis];
            cost += self.weights[axis] * gap * gap - self.shares[axis];
            if cost >= self.best_score {
                return;
            }
        }
        let (start, end) = (self.starts[octave], self.starts[octave + 1]);
        let score = cost - earliest
            + ln(if node.first == last { end } else { start + (end - start) * uniform(words[0]) });
        if score < self.best_score {
            (self.best_score, self.best_index) = (score, tree::renumber(node.first, last));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::coins::Seed;
    use crate::testing::words;
    use crate::workers::Workers;

    /// Scores every candidate by the paper's own formula, as the decoder would rebuild it.
    fn exhaustive(coins: &Coins, block: usize, x: &[f64], snr: &[f64]) -> u128 {
        let (mut tree, mut durations, mut start, mut best) =
            (Tree::default(), Durations::default(), 0.0, (f64::INFINITY, 0));
        for octave in 0.. {
            durations.request(coins, block, octave, [(octave as f64).exp2()]);
            let (duration, last) = (durations.draw(coins)[0], (2 << octave) - 1);
            for index in 1 << octave..2 << octave {
                let words = tree.locate(coins, block, index, snr);
                let time = start + duration * if index == last { 1.0 } else { uniform(words[0]) };
                let proposal_over_target = (0..x.len()).map(|axis| {
                    let (y, std) = (tree.coordinate(axis, words[axis + 1]), (1.0 + snr[axis]).sqrt());
                    (((y * std - x[axis]).powi(2) - y * y) / 2.0).exp() / std
                });
                let score = time * proposal_over_target.product::<f64>();
                if score < best.0 {
                    best = (score, index);
                }
            }
            start += duration;
            if start > best.0 * peak_bits(x, snr).exp2() {
                break;
            }
        }
        best.1
    }

    fn search(x: &[f64], snr: &[f64], block: usize) -> Option<u128> {
        let seed = Seed::new(2);
        let run = |_, watch: &Watch| Search::default().run(&seed.coins(0, 0), block, x, snr, watch);
        Workers::default().map(0..1, run).unwrap()[0]
    }

    #[test]
    fn a_weak_signal_far_out_is_found_at_once() {
        for block in 0..200 {
            for snr in [1e-20, 1e-4, 1e-2] {
                assert!(search(&[12.0 * f64::sqrt(snr)], &[snr], block).is_some_and(|index| index < 1 << 14));
            }
            // The target is past every candidate, and an exhaustive search can still end.
            let (x, snr) = ([0.03, 0.5], [1e-4, 3.0]);
            assert_eq!(search(&x, &snr, block), Some(exhaustive(&Seed::new(2).coins(0, 0), block, &x, &snr)));
        }
    }

    #[test]
    fn pruning_never_changes_the_winner() {
        let seed = Seed::new(2);
        let coins = seed.coins(0, 0);
        for (block, words) in words(24_000).chunks(16).enumerate() {
            let size = [1, 2, 3, 5, 8][block % 5];
            let snr: Vec<f64> =
                words[..size].iter().map(|&word| (uniform(word) * 16.0 / size as f64).exp2() - 0.9).collect();
            let x: Vec<f64> = words[8..]
                .iter()
                .zip(&snr)
                .map(|(&word, snr)| (uniform(word) - 0.5) * 5.0 * (snr / size as f64).sqrt())
                .collect();
            assert_eq!(search(&x, &snr, block), Some(exhaustive(&coins, block, &x, &snr)), "block {block}");
        }
    }
}

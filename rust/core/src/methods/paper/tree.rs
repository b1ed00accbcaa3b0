//! One block's shared candidates, laid out for a nearest-neighbour search but never listed.
//!
//! Octave `j` holds the candidates numbered `2^j` to `2^(j+1) - 1`, as an implicit k-d tree. A node
//! is a box with `n` candidates. It is cut into halves of equal probability, and Binomial(`n`, 1/2)
//! of them go to the lower half. A lone candidate is drawn from the proposal within its box. That
//! is exactly an independent sample. Leaves have places from the lowest up, and [`renumber`] turns
//! places into the indices that are sent.
//!
//! Coordinates are in the proposal's standard deviations.

use std::f64::consts::LN_2;

use super::MAX_BLOCK;
use super::binomial::heads;
use super::quantile::quantile;
use crate::math::{ln, uniform};
use crate::random::coins::{Coins, Draw, Purpose};

/// A box's extent along one axis.
#[derive(Clone, Copy)]
pub struct Interval {
    /// The probability beyond its outer end. Measuring from the nearer tail keeps the precision.
    tail: f64,
    mass: f64,
    /// 1 if `tail` is the lower tail, -1 if the upper.
    sign: f64,
    pub median: f64,
    /// The logarithm of its mass over the density at its median, in noise standard deviations.
    log_width: f64,
    /// Where its halves are in the list, or 0 if they have not been needed.
    halves: [u32; 2],
}

/// Candidates that share a box.
#[derive(Clone, Copy)]
pub struct Node {
    /// Unique to the node. Its draws, and its children's keys, come from it.
    key: Draw,
    pub first: u128,
    pub count: u128,
}

/// A box that moves through the trees. It keeps every interval that it has met.
#[derive(Default)]
pub struct Tree {
    intervals: Vec<Interval>,
    size: usize,
    /// The box's interval on each axis, and that interval's width.
    current: [u32; MAX_BLOCK],
    widths: [f64; MAX_BLOCK],
}

/// The root of an octave, and the place of the candidate that arrives at the octave's end.
#[inline(always)]
pub fn octave(coins: &Coins, block: usize, octave: usize) -> (Node, u128) {
    let mut draws = [0, 1].map(|part| coins.counter(Purpose::Tree, block, 2 * octave as u64 + part));
    coins.toss(&mut draws);
    let count = 1 << octave;
    (Node { key: draws[0], first: count, count }, count | bytemuck::cast::<_, u128>(draws[1]) & (count - 1))
}

/// Turns a place into an index, and back. The candidate that arrives last gets the octave's last
/// index, as in the paper. This also shuffles the rest, so a message's length ignores the side `x` is on.
#[inline(always)]
pub fn renumber(number: u128, last: u128) -> u128 {
    number ^ !last & ((1 << last.ilog2()) - 1)
}

impl Node {
    #[inline(always)]
    fn counter(self, number: u64) -> Draw {
        [self.key[0], self.key[1] ^ number]
    }

    #[inline(always)]
    fn draw(self, coins: &Coins, number: u64) -> Draw {
        let mut draw = [self.counter(number)];
        coins.toss(&mut draw);
        draw[0]
    }

    /// The nodes of the lower and upper half, for a node of two or more.
    #[inline(always)]
    pub fn split(self, coins: &Coins) -> [Self; 2] {
        let draw = self.draw(coins, 0);
        let lower = heads(self.count, draw, |tries| self.draw(coins, tries));
        [
            Self { key: draw, first: self.first, count: lower },
            Self { key: [draw[0] ^ 1, draw[1]], first: self.first + lower, count: self.count - lower },
        ]
    }

    /// A lone candidate's random words: one for its arrival, then one for each coordinate.
    #[inline(always)]
    pub fn words(self, coins: &Coins, size: usize) -> [u64; MAX_BLOCK + 2] {
        let mut draws =
            std::array::from_fn::<_, { MAX_BLOCK / 2 + 1 }, _>(|number| self.counter(number as u64));
        coins.toss(&mut draws[..=size / 2]);
        bytemuck::cast(draws)
    }
}

impl Tree {
    /// Starts a block, with the whole space as the box.
    #[inline(always)]
    pub fn reset(&mut self, snr: &[f64]) {
        self.intervals.clear();
        self.size = snr.len();
        for (axis, &snr) in snr.iter().enumerate() {
            self.intervals.push(Interval {
                tail: 0.0,
                mass: 1.0,
                sign: 1.0,
                median: 0.0,
                log_width: 0.5 * ln(snr),
                halves: [0; 2],
            });
            self.enter(axis, axis as u32);
        }
    }

    /// The axis to cut: the first on which the box is widest. Cycling through them is far slower.
    #[inline(always)]
    pub fn widest(&self) -> usize {
        let (mut widest, mut width) = (0, self.widths[0]);
        for (axis, &candidate) in self.widths[..self.size].iter().enumerate().skip(1) {
            widest = std::hint::select_unpredictable(candidate > width, axis, widest);
            width = if candidate > width { candidate } else { width };
        }
        widest
    }

    #[inline(always)]
    pub fn interval(&self, axis: usize) -> &Interval {
        &self.intervals[self.current[axis] as usize]
    }

    /// How many intervals it has met.
    pub fn intervals(&self) -> usize {
        self.intervals.len()
    }

    /// Sets the box's interval on an axis, as when a search comes back up.
    #[inline(always)]
    pub fn enter(&mut self, axis: usize, interval: u32) {
        self.current[axis] = interval;
        self.widths[axis] = self.intervals[interval as usize].log_width;
    }

    /// Narrows the box to its lower (0) or upper (1) half on an axis. Returns the interval it left.
    #[inline(always)]
    pub fn descend(&mut self, axis: usize, half: usize) -> u32 {
        let left = self.current[axis];
        if self.intervals[left as usize].halves[half] == 0 {
            let (whole, side) = (self.intervals[left as usize], if half == 0 { 1.0 } else { -1.0 });
            let (mass, sign) = (whole.mass / 2.0, if whole.mass == 1.0 { side } else { whole.sign });
            let tail = if side == sign { whole.tail } else { whole.tail + mass };
            let median = sign * quantile(tail + mass / 2.0);
            let log_width = whole.log_width - LN_2 + (median * median - whole.median * whole.median) / 2.0;
            self.intervals[left as usize].halves[half] = self.intervals.len() as u32;
            self.intervals.push(Interval { tail, mass, sign, median, log_width, halves: [0; 2] });
        }
        self.enter(axis, self.intervals[left as usize].halves[half]);
        left
    }

    /// One coordinate of the box's lone candidate.
    #[inline(always)]
    pub fn coordinate(&self, axis: usize, word: u64) -> f64 {
        let Interval { tail, mass, sign, .. } = *self.interval(axis);
        sign * quantile(tail + mass * uniform(word))
    }

    /// Walks one path to the candidate with a given index, and returns its random words.
    #[inline(always)]
    pub fn locate(&mut self, coins: &Coins, block: usize, index: u128, snr: &[f64]) -> [u64; MAX_BLOCK + 2] {
        self.reset(snr);
        let (mut node, last) = octave(coins, block, index.ilog2() as usize);
        let place = renumber(index, last);
        while node.count > 1 {
            let halves = node.split(coins);
            let half = usize::from(place >= halves[1].first);
            self.descend(self.widest(), half);
            node = halves[half];
        }
        node.words(coins, snr.len())
    }
}

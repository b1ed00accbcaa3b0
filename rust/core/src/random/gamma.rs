//! Gamma draws of whole shapes, by the rejection method of Marsaglia and Tsang (2000).
//!
//! `n` arrivals of a unit-rate Poisson process take a Gamma(`n`) time.

use crate::math::{cos_turns, fraction, ln, polynomial, uniform};
use crate::random::coins::{Coins, Draw, Purpose};

/// `(y - y²/2 + y³/3 - ln(1 + y)) / y⁴` as a series in `y`.
const LOG_REMAINDER: [f64; 6] = [1. / 4., -1. / 5., 1. / 6., -1. / 7., 1. / 8., -1. / 9.];

/// Up to this shape, a draw is a sum of exponentials, which is never rejected.
const SUMMED: f64 = 2.0;
/// The width of the interval that a coin's leading 24 bits leave for it.
const COIN_STEP: f64 = 1.0 / (1 << 24) as f64;

/// A try at a draw, whose value is `mode * (1 + y)³`.
#[derive(Clone, Copy)]
struct Proposal {
    mode: f64,
    y: f64,
    /// The start of the coin's interval, from the bits that the normal draw leaves over.
    coin: f64,
}

impl Proposal {
    /// `exponential` is `-ln(uniform(radius))`.
    #[inline(always)]
    fn new(shape: f64, exponential: f64, [radius, angle]: Draw) -> Self {
        let mode = shape - 1.0 / 3.0;
        let y = (exponential / (4.5 * mode)).sqrt() * cos_turns(uniform(angle));
        Self { mode, y, coin: fraction((radius & 0xfff) << 40 | (angle & 0xfff) << 28) }
    }

    #[inline(always)]
    fn value(self) -> f64 {
        let root = 1.0 + self.y;
        self.mode * root * root * root
    }

    /// Implies [`Self::accepted`] whatever the coin's other bits are, and misses few of its cases.
    #[inline(always)]
    fn plainly_accepted(self) -> bool {
        let (square, lower) = (self.y * self.y, if self.y < 0.0 { self.y } else { 0.0 });
        (1.0 - COIN_STEP - self.coin) * (1.0 + lower) > 0.75 * self.mode * (square * square)
    }

    fn accepted(self, rest_of_coin: u64) -> bool {
        let (y, square) = (self.y, self.y * self.y);
        // The textbook's form cancels for the huge shapes of late octaves, where y is tiny.
        let remainder = if y.abs() < 1.0 / 256.0 {
            square * square * polynomial(&LOG_REMAINDER, y)
        } else {
            y - square * 0.5 + square * y * (1.0 / 3.0) - ln(1.0 + y)
        };
        y > -1.0 && ln(self.coin + COIN_STEP * uniform(rest_of_coin)) < -3.0 * self.mode * remainder
    }
}

/// The rejection method in full, for the few draws that the quick test leaves open.
#[cold]
fn settle(coins: &Coins, first: Draw, shape: f64) -> f64 {
    let mut number = 0;
    loop {
        let mut draws = [number, number + 1].map(|number| [first[0] ^ number, first[1]]);
        coins.toss(&mut draws);
        let proposal = Proposal::new(shape, -ln(uniform(draws[0][0])), draws[0]);
        if proposal.accepted(draws[1][0]) {
            return proposal.value();
        }
        number += 2;
    }
}

/// Draws how long spans of candidates last, many at a time.
#[derive(Default)]
pub struct Durations {
    counters: Vec<Draw>,
    shapes: Vec<f64>,
    draws: Vec<Draw>,
    drawn: Vec<f64>,
}

impl Durations {
    /// Asks for the durations of a block's spans, from number `first` on, given their candidates.
    #[inline(always)]
    pub fn request<const N: usize>(&mut self, coins: &Coins, block: usize, first: usize, counts: [f64; N]) {
        let counter = |span: usize| coins.counter(Purpose::SpanEnd, block, ((first + span) as u64) << 32);
        self.counters.extend_from_slice(&std::array::from_fn::<_, N, _>(counter));
        self.shapes.extend_from_slice(&counts);
    }

    /// Answers the requests made since the last call, in order.
    #[inline(always)]
    pub fn draw(&mut self, coins: &Coins) -> &[f64] {
        self.draws.clone_from(&self.counters);
        coins.toss(&mut self.draws);
        self.drawn.resize(self.draws.len(), 0.0);
        for ((sum, &shape), &[first, second]) in self.drawn.iter_mut().zip(&self.shapes).zip(&self.draws) {
            *sum = -ln(uniform(first) * if shape == SUMMED { uniform(second) } else { 1.0 });
        }
        for ((duration, &shape), &draw) in self.drawn.iter_mut().zip(&self.shapes).zip(&self.draws) {
            let proposal = Proposal::new(shape, *duration, draw);
            let value = if proposal.plainly_accepted() { proposal.value() } else { 0.0 };
            *duration = if shape <= SUMMED { *duration } else { value };
        }
        for ((duration, &shape), &counter) in self.drawn.iter_mut().zip(&self.shapes).zip(&self.counters) {
            if *duration == 0.0 {
                *duration = settle(coins, counter, shape);
            }
        }
        self.counters.clear();
        self.shapes.clear();
        &self.drawn
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::coins::Seed;
    use crate::testing::{assert_uniform, normal_cdf};

    fn sample(shape: f64) -> Vec<f64> {
        let (mut durations, seed) = (Durations::default(), Seed::new(5));
        let coins = seed.coins(0, 0);
        (0..400_000).for_each(|block| durations.request(&coins, block, 3, [shape]));
        durations.draw(&coins).to_vec()
    }

    #[test]
    fn small_shapes_follow_the_erlang_law() {
        for shape in [1, 2, 3, 4, 8, 64] {
            let cdf = |t: f64| {
                let terms = (0..shape)
                    .scan((-t).exp(), |term, k| Some(std::mem::replace(term, *term * t / f64::from(k + 1))));
                1.0 - terms.sum::<f64>()
            };
            assert_uniform(sample(f64::from(shape)).into_iter().map(cdf));
        }
    }

    #[test]
    fn huge_shapes_are_normal() {
        for shape in [1e9, 1e20] {
            assert_uniform(sample(shape).into_iter().map(|t| normal_cdf((t - shape) / shape.sqrt())));
        }
    }
}

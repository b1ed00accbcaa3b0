//! Gamma draws by the rejection method of Marsaglia and Tsang (2000).
//!
//! `n` arrivals of a unit-rate Poisson process take a Gamma(`n`) time.

use crate::coins::{Coins, Draw, Purpose};
use crate::math::{cos_turns, ln, polynomial, uniform};

/// `(y - y²/2 + y³/3 - ln(1 + y)) / y⁴` as a series in `y`.
const LOG_REMAINDER: [f64; 6] = [1. / 4., -1. / 5., 1. / 6., -1. / 7., 1. / 8., -1. / 9.];

/// One try at a Gamma draw of shape 1 or more. A rejected try gives zero.
#[inline(always)]
fn attempt(shape: f64, [[radius, angle], [accept, _]]: [Draw; 2]) -> f64 {
    let normal = (-2.0 * ln(uniform(radius))).sqrt() * cos_turns(uniform(angle));
    let mode = shape - 1.0 / 3.0;
    let y = normal / (9.0 * mode).sqrt();
    let (root, square) = (1.0 + y, y * y);
    // The textbook's form cancels for the huge shapes of late octaves, where y is tiny.
    let series = square * square * polynomial(&LOG_REMAINDER, y);
    let direct = y - square * 0.5 + square * y * (1.0 / 3.0) - ln(root);
    let remainder = if y.abs() < 1.0 / 256.0 { series } else { direct };
    let accepted = (root > 0.0) & (ln(uniform(accept)) < -3.0 * mode * remainder);
    if accepted { mode * root * root * root } else { 0.0 }
}

/// Draws how long spans of candidates last, many at a time.
#[derive(Default)]
pub struct Durations {
    /// Each wanted draw's block and span.
    spans: Vec<(u32, u32)>,
    shapes: Vec<f64>,
    draws: Vec<[Draw; 2]>,
    drawn: Vec<f64>,
}

impl Durations {
    /// Asks for the duration of a block's span number `span`, which has `count` candidates.
    #[inline(always)]
    pub fn request(&mut self, block: usize, span: usize, count: f64) {
        self.spans.push((block as u32, span as u32));
        self.shapes.push(count);
    }

    /// Answers the requests made since the last call, in order.
    #[inline(always)]
    pub fn draw(&mut self, coins: &Coins) -> &[f64] {
        let counters = |(block, span): (u32, u32), tries: u64| {
            [0, 1].map(|half| {
                coins.counter(Purpose::SpanEnd, block as usize, u64::from(span) << 32 | tries << 1 | half)
            })
        };
        self.draws.resize(self.spans.len(), [[0; 2]; 2]);
        for (draws, &span) in self.draws.iter_mut().zip(&self.spans) {
            *draws = counters(span, 0);
        }
        coins.toss(self.draws.as_flattened_mut());
        self.drawn.resize(self.spans.len(), 0.0);
        for ((duration, &shape), &draws) in self.drawn.iter_mut().zip(&self.shapes).zip(&self.draws) {
            *duration = attempt(shape, draws);
        }
        for ((duration, &shape), &span) in self.drawn.iter_mut().zip(&self.shapes).zip(&self.spans) {
            let mut tries = 0;
            while *duration == 0.0 {
                tries += 1;
                let mut draws = counters(span, tries);
                coins.toss(&mut draws);
                *duration = attempt(shape, draws);
            }
        }
        self.spans.clear();
        self.shapes.clear();
        &self.drawn
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::coins::Seed;
    use crate::testing::{assert_uniform, normal_cdf};

    fn sample(shape: f64) -> Vec<f64> {
        let mut durations = Durations::default();
        (0..200_000).for_each(|block| durations.request(block, 3, shape));
        durations.draw(&Seed::new(5).coins(0, 0)).to_vec()
    }

    #[test]
    fn small_shapes_follow_the_erlang_law() {
        for shape in [1, 2, 8, 64] {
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

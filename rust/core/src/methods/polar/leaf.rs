//! The chance that a leaf's bit differs from the one that the prior alone would draw.
//!
//! It differs if `x` moves the log odds past the shared threshold. The move is modelled by its mean, which
//! the leaf's class gives.

use std::sync::LazyLock;

use super::flags::CERTAIN;
use super::lesser;

/// Classes, and bins of distance. Each has four to an octave.
pub const CLASSES: usize = 160;
const BINS: usize = 128;
const LEAST_CLASS: f64 = 1.0 / (1u64 << 28) as f64;
const LEAST_BIN: f64 = 1.0 / (1 << 18) as f64;
/// The move follows a logistic law with a heavier tail. These two were fitted to the bits spent.
const SLOPE: f64 = 2.2;
const TAIL: f64 = 0.22;

#[inline(always)]
fn rank(value: f64, least: f64, ranks: usize) -> usize {
    ((value.to_bits() >> 50).saturating_sub(least.to_bits() >> 50) as usize).min(ranks - 1)
}

/// `ln(1 + value)` in the middle of a rank.
fn log_middle(rank: usize, least: f64) -> f64 {
    libm::log1p(f64::from_bits(least.to_bits() + ((rank as u64) << 50 | 1 << 49)))
}

/// The class of a leaf whose doubt is `1 + excess` times greater without `x` than with it.
#[inline(always)]
pub fn class(excess: f64) -> u8 {
    rank(excess, LEAST_CLASS, CLASSES) as u8
}

/// By class and bin, the chance that the log odds cross the threshold: if a draw from the prior
/// would agree with the guess, and what is added if it would not.
pub struct Model(Vec<[[f32; 2]; BINS]>);

impl Model {
    pub fn get() -> &'static Self {
        static MODEL: LazyLock<Model> = LazyLock::new(|| {
            let distances: [f64; BINS] = std::array::from_fn(|bin| log_middle(bin, LEAST_BIN));
            let row = |class| {
                let mean = 4.0 * log_middle(class, LEAST_CLASS);
                let slope = SLOPE / (2.0 * mean).sqrt();
                let beyond = |gap: f64| {
                    let score = slope * gap;
                    f64::from(CERTAIN - 8) / (1.0 + libm::exp(score / (1.0 + TAIL * score.abs()).sqrt()))
                };
                distances.map(|distance| {
                    let (against, along) = (beyond(distance + mean), beyond(distance - mean));
                    [(against + 4.0) as f32, (along - against) as f32]
                })
            };
            Model((0..CLASSES).map(row).collect())
        });
        &MODEL
    }

    /// The prior's guess at the bit, and the chance that it is wrong.
    #[inline(always)]
    pub fn guess(&self, class: u8, prior: f64, threshold: f64) -> (bool, u32) {
        let guess = prior < threshold;
        let smaller = lesser((1.0 + threshold) * (1.0 - prior), (1.0 - threshold) * (1.0 + prior));
        let bin = rank(2.0 * (threshold - prior).abs() / smaller, LEAST_BIN, BINS);
        let [base, added] = self.0[usize::from(class)][bin].map(f64::from);
        let other = 0.5 + 0.5 * f64::from_bits(prior.to_bits() ^ u64::from(!guess) << 63);
        (guess, (base + other * added) as u32)
    }
}

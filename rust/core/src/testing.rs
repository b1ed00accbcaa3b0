//! Helpers for this crate's tests.

use crate::random::coins::{Purpose, Seed};

/// Fixed pseudo-random words.
pub fn words(count: usize) -> Vec<u64> {
    let mut draws = vec![[0; 2]; count];
    Seed::new(99).coins(0, 0).fill(Purpose::Layer, 0, &mut draws);
    draws.into_iter().map(|draw| draw[0]).collect()
}

pub fn normal_cdf(z: f64) -> f64 {
    0.5 * libm::erfc(-z / std::f64::consts::SQRT_2)
}

/// A Kolmogorov-Smirnov test with a false-alarm rate of 1 in 10,000.
pub fn assert_uniform(sample: impl Iterator<Item = f64>) {
    let mut sample: Vec<f64> = sample.collect();
    sample.sort_by(f64::total_cmp);
    let n = sample.len() as f64;
    let distance =
        sample.iter().enumerate().map(|(i, u)| (u - (i as f64 + 0.5) / n).abs()).fold(0.0, f64::max);
    assert!(distance * n.sqrt() < 2.23, "distance {distance} on {n} draws");
}

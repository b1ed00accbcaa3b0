//! The standard normal law, wrapped onto a circle.

use std::f64::consts::PI;
use std::sync::LazyLock;

use crate::math::{cos_turns, polynomial};

/// The lattice's spacing, in noise standard deviations. A wider cell saves about 0.01 bit a
/// coordinate for every 0.2, and makes a search of eight coordinates 40% longer.
pub const CELL: f64 = 4.8;

/// Fourier terms of the wrapped density. The next is below 1e-18.
const TERMS: usize = 7;

/// The wrapped density over its peak, as a polynomial in the cosine of the offset.
pub struct Density([f64; TERMS]);

impl Density {
    pub fn get() -> &'static Self {
        static DENSITY: LazyLock<Density> = LazyLock::new(|| {
            // The series is 1 + 2 Σ exp(-2π²k²/CELL²) cos(2πkt), and cos(2πkt) is Chebyshev's
            // polynomial of degree k in cos(2πt).
            let (mut previous, mut current, mut sum) = ([0.0; TERMS], [0.0; TERMS], [0.0; TERMS]);
            (previous[0], current[1], sum[0]) = (1.0, 1.0, 1.0);
            for k in 1..TERMS {
                let frequency = PI * k as f64 / CELL;
                let weight = 2.0 * libm::exp(-2.0 * frequency * frequency);
                sum = std::array::from_fn(|power| sum[power] + weight * current[power]);
                let next = std::array::from_fn(|power| {
                    power.checked_sub(1).map_or(0.0, |lower| 2.0 * current[lower]) - previous[power]
                });
                (previous, current) = (current, next);
            }
            let peak = polynomial(&sum, 1.0);
            Density(sum.map(|coefficient| coefficient / peak))
        });
        &DENSITY
    }

    /// The density over its peak, at an offset of at most one cell.
    #[inline(always)]
    pub fn at(&self, offset: f64) -> f64 {
        polynomial(&self.0, cos_turns(offset))
    }
}

const BINS: usize = 32;

/// Draws which copy of a candidate to send. It holds, by distance to the nearest copy, a cap on
/// the chance of any other.
pub struct Unfolding([f64; BINS + 1]);

/// The weights of the other copies against the nearest's, least first, with their signed steps
/// towards the target. Copies beyond these are 12 standard deviations away, past any uniform draw.
fn other_copies(distance: f64) -> [(f64, f64); 4] {
    let far = libm::exp(-CELL * CELL);
    let across = libm::exp(-CELL * CELL * (0.5 - distance));
    let behind = far / across;
    [(behind * behind * far, -2.0), (across * across * far, 2.0), (behind, -1.0), (across, 1.0)]
}

impl Unfolding {
    pub fn get() -> &'static Self {
        static UNFOLDING: LazyLock<Unfolding> = LazyLock::new(|| {
            Unfolding(std::array::from_fn(|bin| {
                other_copies((bin + 1) as f64 / (2 * BINS) as f64).iter().map(|copy| copy.0).sum()
            }))
        });
        &UNFOLDING
    }

    /// An integer `n` with probability proportional to `exp(-CELL² (n - target)² / 2)`.
    #[inline(always)]
    pub fn draw(&self, target: f64, uniform: f64) -> f64 {
        let nearest = target.round_ties_even();
        let offset = target - nearest;
        let bin = (offset.abs() * (2 * BINS) as f64) as u8;
        if uniform >= self.0[usize::from(bin).min(BINS)] {
            nearest
        } else {
            nearest + steps(offset.abs(), uniform) * offset.signum()
        }
    }
}

#[cold]
fn steps(distance: f64, uniform: f64) -> f64 {
    let copies = other_copies(distance);
    let mut remaining = uniform * (1.0 + copies.iter().map(|copy| copy.0).sum::<f64>());
    for (weight, steps) in copies {
        if remaining < weight {
            return steps;
        }
        remaining -= weight;
    }
    0.0
}

#[cfg(test)]
pub fn summed_density(offset: f64) -> f64 {
    let sum = |t: f64| (-6..=6).map(|n| (-(CELL * (t + f64::from(n))).powi(2) / 2.0).exp()).sum::<f64>();
    sum(offset) / sum(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_series_equals_the_sum_over_copies() {
        for step in -1000..=1000 {
            let offset = f64::from(step) / 1000.0;
            assert!((Density::get().at(offset) / summed_density(offset) - 1.0).abs() < 1e-14);
        }
    }

    #[test]
    fn each_copy_is_drawn_with_its_own_probability() {
        for target in [-0.5, -0.31, 0.0, 0.02, 0.45] {
            let weight = |n: f64| (-(CELL * (n - target)).powi(2) / 2.0).exp();
            let mut copies = [-2.0, -1.0, 0.0, 1.0, 2.0];
            copies.sort_by(|a, b| weight(*a).total_cmp(&weight(*b)));
            let total: f64 = copies.iter().map(|&n| weight(n)).sum();
            let mut below = 0.0;
            for n in copies {
                let above = below + weight(n) / total;
                for uniform in [below + (above - below) * 1e-6, above - (above - below) * 1e-6] {
                    assert_eq!(weight(Unfolding::get().draw(target, uniform)), weight(n), "{target} {n}");
                }
                below = above;
            }
        }
    }
}

//! The standard normal law, wrapped onto a circle.

use std::sync::LazyLock;

use crate::math::polynomial;

/// The lattice's spacing, in noise standard deviations. A wider cell saves about 0.01 bit a
/// coordinate for every 0.2, and makes a search of eight coordinates 40% longer.
pub const CELL: f64 = 4.8;

/// The wrapped density at an offset in cells, up to a constant. Further copies weigh under 1e-30.
pub fn density(offset: f64) -> f64 {
    let nearest = offset - offset.round_ties_even();
    [-2.0, 2.0, -1.0, 1.0, 0.0]
        .iter()
        .map(|copy| libm::exp(-CELL * CELL / 2.0 * (nearest + copy) * (nearest + copy)))
        .sum()
}

/// The most relative error of [`rough_density`].
pub const ROUGHNESS: f64 = 2e-5;

/// [`density`] over its peak, at an offset in 2^-32 of a cell. It is a least-squares fit.
#[inline(always)]
pub fn rough_density(offset: i32) -> f32 {
    #[expect(clippy::unreadable_literal)]
    const FIT: [f32; 8] =
        [0.9999969, -11.513553, 66.44713, -250.767, 706.9722, -1420.6981, 1861.4037, -1191.2281];
    let cells = offset as f32 / (1u64 << 32) as f32;
    polynomial(&FIT, cells * cells)
}

/// A place in [0, 1] in 2^-32 of a cell, rounded down.
#[inline(always)]
pub fn fixed_point(place: f64) -> u32 {
    ((1.0 + place).to_bits() >> 20) as u32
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
    fn densities_equal_the_sum_over_copies() {
        for offset in (i32::MIN..=i32::MAX).step_by(9973) {
            let cells = f64::from(offset) / 2f64.powi(32);
            let summed = summed_density(cells);
            assert!((density(cells + 1.0) / density(0.0) / summed - 1.0).abs() < 1e-14);
            assert!((f64::from(rough_density(offset)) / summed - 1.0).abs() < 0.75 * ROUGHNESS);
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

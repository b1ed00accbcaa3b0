//! The standard normal law wrapped onto a cell, and the chances of a place's digits under it.
//!
//! At an offset of `t` cells, its density is `1 + 2 Σ decay^(k²) cos(2π k t)`. A digit's *bias* is
//! `P(0) - P(1)`: the sum of the odd terms over that of the even ones, in the period that the digit settles.

use super::lesser;
use crate::math::cos_turns;

/// The lattice's spacing, in noise standard deviations. A narrower cell spends more bits on the noise's
/// own copies, and a wider one on refused dithers.
pub const CELL: f64 = 6.5;
/// `2π² / CELL²`.
const RATE: f64 = 2.0 * std::f64::consts::PI * std::f64::consts::PI / (CELL * CELL);
/// `exp(-RATE)`: the decay of the noise alone.
#[expect(clippy::unreadable_literal)]
pub const DECAY: f64 = 0.6267545963557578;

/// Roughly the decay of a normal law of variance `1 + snr`. It only decides the cost.
#[inline(always)]
pub fn decay(snr: f64) -> f64 {
    let h = lesser(snr, 64.0) * (RATE / 2.0);
    let root = 1.0 + h * (1.0 + h * (0.5 + h * 0.21));
    DECAY / (root * root)
}

/// How far `x` lies above the nearest copy of a place, in cells.
#[inline(always)]
pub fn offset(x: f64, place: f64) -> f64 {
    let target = x * (1.0 / CELL);
    let offset = target - target.round_ties_even() - place;
    offset - offset.round_ties_even()
}

/// The sums of the density's even and odd terms up to `k = TERMS`, at an offset of at most one period.
#[inline(always)]
fn series<const TERMS: usize>(turns: f64, decay: f64) -> [f64; 2] {
    let twice = 2.0 * cos_turns(turns);
    let (mut before, mut wave, mut weight, mut ratio) = (2.0, twice, decay, decay);
    let mut sums = [1.0, weight * wave];
    for previous in 1..TERMS {
        (before, wave) = (wave, twice * wave - before);
        ratio *= decay * decay;
        weight *= ratio;
        sums[(previous + 1) % 2] += weight * wave;
    }
    sums
}

#[inline(always)]
fn fourth_power(x: f64) -> f64 {
    (x * x) * (x * x)
}

/// A binary digit of a place. The low one is drawn first.
#[derive(Clone, Copy)]
pub enum Digit {
    Low,
    High,
}

impl Digit {
    /// What a 1 adds to the place.
    #[inline(always)]
    pub fn step(self) -> f64 {
        match self {
            Self::Low => 0.25,
            Self::High => 0.5,
        }
    }

    #[inline(always)]
    fn bias_by<const LOW_TERMS: usize, const HIGH_TERMS: usize>(self, offset: f64, decay: f64) -> f64 {
        let [even, odd] = match self {
            Self::Low => series::<LOW_TERMS>(2.0 * offset, fourth_power(decay)),
            Self::High => series::<HIGH_TERMS>(offset, decay),
        };
        odd / even
    }

    /// The bias given `x`, to double precision.
    #[inline(always)]
    pub fn bias(self, offset: f64) -> f64 {
        self.bias_by::<4, 8>(offset, DECAY)
    }

    /// The bias under a wider law about the centre.
    #[inline(always)]
    pub fn rough_bias(self, place: f64, decay: f64) -> f64 {
        self.bias_by::<2, 5>(place, decay)
    }

    /// Roughly the mean of `sqrt(1 - bias²)`, Bhattacharyya's parameter: 0 for a certain digit, 1 for a fair one.
    #[inline(always)]
    pub fn doubt(self, decay: f64) -> f64 {
        let s = match self {
            Self::Low => fourth_power(decay * decay),
            Self::High => decay * decay,
        };
        (1.0 - 2.0 * (s - fourth_power(s))).sqrt() * (1.0 - 0.25 * (s * s))
    }
}

/// The chance of refusing a dither: how far the density wrapped onto a quarter cell lies under its peak.
pub fn refusal(offset: f64) -> f64 {
    let density = |turns: f64| series::<2>(turns, fourth_power(fourth_power(DECAY))).iter().sum::<f64>();
    1.0 - density((4.0 * offset).fract()) / density(0.0)
}

/// Implies that [`copy`] gives 0 for this coin and every larger one.
#[inline(always)]
pub fn plainly_nearest(offset: f64, coin: f64) -> bool {
    // Each other copy weighs at most exp(-gap), and (1 + gap / 8)^8 is under exp(gap).
    let root = 1.0 + (CELL * CELL / 8.0) * (0.5 - offset.abs());
    coin * fourth_power(root * root) > 2.0
}

/// Draws a copy by its normal weight, as cells from the nearest. Those further than one weigh under 1e-18.
pub fn copy(offset: f64, coin: f64) -> f64 {
    let [below, above] = [-offset, offset].map(|towards| libm::exp(CELL * CELL * (towards - 0.5)));
    let share = coin * (1.0 + below + above);
    if share < below { -1.0 } else { f64::from(share < below + above) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summed(offset: f64, period: f64, variance: f64) -> f64 {
        (-60..=60)
            .map(|n| (-(CELL * (offset + period * f64::from(n))).powi(2) / (2.0 * variance)).exp())
            .sum()
    }

    fn offsets() -> impl Iterator<Item = f64> {
        (-500..=500).map(|step| f64::from(step) / 1000.0)
    }

    #[test]
    fn chances_equal_the_sums_over_copies() {
        for offset in offsets() {
            for digit in [Digit::Low, Digit::High] {
                let bias = |variance: f64| {
                    let [zero, one] =
                        [0.0, digit.step()].map(|by| summed(offset - by, 2.0 * digit.step(), variance));
                    (zero - one) / (zero + one)
                };
                assert!((digit.bias(offset) - bias(1.0)).abs() < 1e-14, "{offset}");
                for snr in [0.0, 0.3, 3.0, 1e2] {
                    assert!((digit.rough_bias(offset, decay(snr)) - bias(1.0 + snr)).abs() < 0.01);
                }
            }
            assert!(
                (1.0 - refusal(offset) - summed(offset, 0.25, 1.0) / summed(0.0, 0.25, 1.0)).abs() < 1e-14
            );
        }
    }

    #[test]
    fn each_copy_is_drawn_with_its_own_probability() {
        for offset in offsets() {
            let chance = |n: f64| (-(CELL * (n - offset)).powi(2) / 2.0).exp() / summed(offset, 1.0, 1.0);
            let (first, second) = (chance(-1.0), chance(-1.0) + chance(1.0));
            let [under, over] = [1.0 - 1e-9, 1.0 + 1e-9];
            assert_eq!(copy(offset, first * under), -1.0);
            assert_ne!(copy(offset, first * over), -1.0);
            assert_ne!(copy(offset, second * under), 0.0);
            assert_eq!(copy(offset, second * over), 0.0);
            assert!(!plainly_nearest(offset, second));
        }
    }
}

//! Binomial(n, 1/2) for any `n` below 2^127.

use crate::math::{ln, uniform};
use crate::random::coins::Draw;

/// `ln(k!)` less Stirling's formula. Where this series is poor, `k` has probability below 2^-90.
fn stirling_error(k: f64) -> f64 {
    let inverse_square = 1.0 / (k * k);
    (1.0 / 12.0 - (1.0 / 360.0 - inverse_square / 1260.0) * inverse_square) / k
}

/// The log probability of `half + offset` heads in `2 half` tosses, plus a constant. It does not
/// cancel, however many tosses there are.
fn log_mass(half: f64, offset: f64) -> f64 {
    let share = offset / half;
    -(half + 0.5) * libm::log1p(-share * share)
        - 2.0 * offset * libm::atanh(share)
        - stirling_error(half + offset)
        - stirling_error(half - offset)
}

/// The heads in `tosses` fair tosses. `retry` gives further draws, by number from 1.
///
/// Up to 128 tosses are the draw's own bits. More use Hörmann's transformed rejection (1993).
#[inline(always)]
pub fn heads(tosses: u128, mut draw: Draw, retry: impl Fn(u64) -> Draw) -> u128 {
    if tosses <= 128 {
        return (bytemuck::cast::<_, u128>(draw) & u128::MAX >> (128 - tosses)).count_ones().into();
    }
    // Offsets are counted from the mean rounded down, which is a mode.
    let (half, odd) = (to_float(tosses) / 2.0, f64::from(tosses as u8 & 1) / 2.0);
    let std = (half / 2.0).sqrt();
    let b = 1.15 + 2.53 * std;
    let a = 0.0248 * b - 0.0823;
    let mut tries = 0;
    loop {
        let (u, v) = (uniform(draw[0]) - 0.5, uniform(draw[1]));
        let edge = 0.5 - u.abs();
        let offset = ((2.0 * a / edge + b) * u + 0.5 + odd).floor();
        let accepted = (edge >= 0.07 && v * b <= 0.92 * b - 4.2)
            || ((offset - odd).abs() < half - 1.0
                && ln(v * (2.83 + 5.1 / b) * std / (a / (edge * edge) + b))
                    <= log_mass(half, offset - odd) - log_mass(half, odd));
        if accepted {
            let offset = if offset.abs() < 1e18 { i128::from(offset as i64) } else { offset as i128 };
            return (tosses / 2).wrapping_add_signed(offset);
        }
        tries += 1;
        draw = retry(tries);
    }
}

/// The same as `as f64`, which is a slow library call for 128 bits.
#[inline(always)]
fn to_float(count: u128) -> f64 {
    i64::try_from(count).map_or_else(|_| count as f64, |small| small as f64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::coins::{Purpose, Seed};
    use crate::testing::{assert_uniform, normal_cdf};

    /// Each draw's heads, with a spare uniform that smooths their steps.
    fn sample(tosses: u128) -> Vec<(u128, f64)> {
        let seed = Seed::new(8);
        let draw = |item, position| seed.coins(0, 0).draw(Purpose::Tree, item, position);
        (0..400_000)
            .map(|item| {
                (heads(tosses, draw(item, 0), |tries| draw(item, tries)), uniform(draw(item, 1 << 40)[0]))
            })
            .collect()
    }

    #[test]
    fn the_law_is_pascals_triangle() {
        let mut row = vec![1.0];
        for tosses in 1..=1001 {
            row = (0..=tosses)
                .map(|k| f64::midpoint(*row.get(k).unwrap_or(&0.0), if k > 0 { row[k - 1] } else { 0.0 }))
                .collect();
            if [2, 65, 128, 129, 130, 1001].contains(&tosses) {
                let below: Vec<f64> =
                    row.iter().scan(0.0, |sum, p| Some(std::mem::replace(sum, *sum + p))).collect();
                assert_uniform(
                    sample(tosses as u128).into_iter().map(|(k, u)| below[k as usize] + u * row[k as usize]),
                );
            }
        }
        let ratio = log_mass(500.5, 40.5) - log_mass(500.5, 0.5);
        assert!((ratio - (row[541] / row[500]).ln()).abs() < 1e-12);
    }

    #[test]
    fn huge_counts_are_normal() {
        for tosses in [1 << 40, (1 << 126) + 1] {
            let scores = sample(tosses)
                .into_iter()
                .map(|(k, _)| k.wrapping_sub(tosses / 2) as i128 as f64 / (tosses as f64 / 4.0).sqrt());
            assert_uniform(scores.map(normal_cdf));
        }
    }
}

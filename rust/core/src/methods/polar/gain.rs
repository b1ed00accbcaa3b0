//! A chunk's correction to the stated signal variance. It depends on `x` alone, and only decides the cost.

use super::flags::{self, CERTAIN};
use super::{lesser, sums};
use crate::coding::range::{Decoder, Encoder};
use crate::math::ln;

/// A gain is `2^(step / STEPS)`.
const STEPS: f64 = 8.0;
const LAST_STEP: i64 = 1023;
/// The chance that a chunk has a correction.
const CHANCE: u32 = CERTAIN / 32;
/// A value counts as at most this many variances out, since the lattice coder's escape caps its cost.
const OUTLIER: f64 = 64.0;
/// The most rounds of the search. One that stops early leaves a worse gain, at a cost in bits alone.
const ROUNDS: usize = 12;

/// The signal's variance over the noise's, kept within what any `x` can have.
#[inline(always)]
pub fn corrected(snr: f64, gain: f64) -> f64 {
    lesser(snr * gain, (1u128 << 86) as f64)
}

fn gain(step: i64) -> f64 {
    libm::exp2(step as f64 / STEPS)
}

/// The step under which `y` is likeliest on average, by Fisher's scoring.
#[inline(always)]
fn likeliest_step(x: &[f64], snr: &[f64]) -> i64 {
    let mut step = 0;
    for _ in 0..ROUNDS {
        let gain = gain(step);
        let [seen, stated] = sums(
            x,
            snr,
            #[inline(always)]
            |x, snr| {
                let snr = corrected(snr, gain);
                let precision = 1.0 / (1.0 + snr);
                let share = snr * precision;
                [share * lesser(x * x * precision, OUTLIER), share * share]
            },
        );
        let change = if stated > 0.0 { (STEPS * libm::log2(seen / stated)).round() } else { 0.0 };
        let next = (step as f64 + change).clamp(-LAST_STEP as f64, LAST_STEP as f64) as i64;
        if (std::mem::replace(&mut step, next) - next).abs() <= 1 {
            break;
        }
    }
    step
}

/// The mean bits that a gain saves.
#[inline(always)]
fn saving(x: &[f64], snr: &[f64], gain: f64) -> f64 {
    let [stated, corrected] = sums(
        x,
        snr,
        #[inline(always)]
        |x, snr| {
            let (stated, corrected) = (1.0 + snr, 1.0 + corrected(snr, gain));
            let square = x * x + 1.0;
            [lesser(square / stated, OUTLIER), ln(corrected / stated) + lesser(square / corrected, OUTLIER)]
        },
    );
    (stated - corrected) * (std::f64::consts::LOG2_E / 2.0)
}

/// Measures the gain, and writes it if it saves more than it takes.
#[inline(always)]
pub fn encode(encoder: &mut Encoder, x: &[f64], snr: &[f64]) -> f64 {
    let step = likeliest_step(x, snr);
    let pays = step != 0 && saving(x, snr, gain(step)) > f64::from(7 + 2 * step.unsigned_abs().ilog2());
    flags::put(encoder, CHANCE, pays);
    if !pays {
        return 1.0;
    }
    encoder.put_bits(u64::from(step < 0), 1);
    encoder.put_gamma(step.unsigned_abs());
    gain(step)
}

pub fn decode(decoder: &mut Decoder) -> f64 {
    if !flags::get(decoder, CHANCE) {
        return 1.0;
    }
    let (sign, size) = (1 - 2 * decoder.bits(1) as i64, decoder.gamma());
    if size > LAST_STEP as u64 {
        decoder.refuse();
        return 1.0;
    }
    gain(sign * size as i64)
}

//! The screen: a lower bound on the log score of 64 candidates at once, from their coarse bits.
//!
//! Bounds are bytes, in sixteenths of a bit. Each is rounded down and each sum saturates, so the
//! screen only ever drops candidates that cannot win.

use std::sync::LazyLock;

use fearless_simd::{prelude::*, u8x16, u8x64};

use super::candidates::Row;
use super::torus::density;

/// A target's place on the circle is rounded down to one of this many bins.
const BINS: usize = 256;
/// The bin of a place past the block's end, where every candidate costs nothing.
pub const NO_COORDINATE: u16 = BINS as u16;

/// For each bin of the target, the least `-log2(density)` over each value of the coarse bits.
pub struct Screen([[u8; 16]; BINS + 1]);

impl Screen {
    pub fn get() -> &'static Self {
        static SCREEN: LazyLock<Screen> = LazyLock::new(|| {
            let cost = |bin: usize, coarse: usize| {
                // The candidate's 16 bins start `ahead` bins after the target's one.
                let ahead = (BINS + 16 * coarse - bin) % BINS;
                let gap = ahead.saturating_sub(1).min((BINS - 16).saturating_sub(ahead));
                (-16.0 * libm::log2(density(gap as f64 / BINS as f64) / density(0.0)) - 1e-9) as u8
            };
            Screen(std::array::from_fn(|bin| {
                std::array::from_fn(|coarse| if bin < BINS { cost(bin, coarse) } else { 0 })
            }))
        });
        &SCREEN
    }

    /// Bounds the cost of each candidate of a page, for a target in the given bins.
    #[inline(always)]
    pub fn costs<S: Simd>(&self, simd: S, bins: &[u16], page: &[Row]) -> u8x64<S> {
        let mut sum = u8x64::splat(simd, 0);
        for (row, &[even, odd]) in page.iter().zip(bins.as_chunks().0) {
            let bytes = u8x64::load_array_ref(simd, bytemuck::cast_ref(row));
            sum = sum.saturating_add(look_up(simd, &self.0[usize::from(even)], bytes & 15));
            sum = sum.saturating_add(look_up(simd, &self.0[usize::from(odd)], bytes >> 4));
        }
        sum
    }
}

#[inline(always)]
pub fn look_up<S: Simd>(simd: S, table: &[u8; 16], keys: u8x64<S>) -> u8x64<S> {
    u8x64::block_splat(u8x16::load_array_ref(simd, table)).swizzle_dyn_within_blocks(keys)
}

/// The bin of a place in fixed point.
#[inline(always)]
pub fn bin(place: u32) -> u16 {
    (place >> 24) as u16
}

/// `16 log2(x)` plus a constant, from the bits of `x`: never above it, and under 2.4 below.
#[inline(always)]
pub fn log_floor(x: f64) -> i32 {
    (x.to_bits() >> 48) as i32
}

/// The largest bound that a candidate arriving at `origin` or later may have, and still beat `best`.
#[inline(always)]
pub fn threshold(best: f64, origin: f64) -> u8 {
    (log_floor(best) + 2 - log_floor(origin)).clamp(0, 255) as u8
}

//! A law on sixteen symbols in whole numbers, searched with one vector comparison.

use fearless_simd::{prelude::*, u16x16};

/// Probabilities are whole multiples of `2^-PRECISION`.
pub const PRECISION: u32 = 16;
/// The last symbol, which stands for everything too rare to have its own.
pub const ESCAPE: usize = 15;

/// Where each symbol's share starts.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub struct Table([u16; 16]);

impl Table {
    /// Rounds a law to whole numbers. Every symbol keeps at least one, so that all can be sent.
    pub fn new(weights: [f64; 16]) -> Self {
        let scale = f64::from((1 << PRECISION) - 16) / weights.iter().sum::<f64>();
        let mut below = 0.0;
        Self(std::array::from_fn(|symbol| {
            let start = (below * scale + 0.5) as u16 + symbol as u16;
            below += weights[symbol];
            start
        }))
    }

    /// A symbol's start and width.
    #[inline(always)]
    pub fn share(&self, symbol: usize) -> (u64, u64) {
        let start = self.0[symbol % 16];
        (start.into(), self.0[(symbol + 1) % 16].wrapping_sub(start).into())
    }

    /// The symbol whose share holds a point.
    #[inline(always)]
    pub fn find<S: Simd>(&self, simd: S, point: u16) -> usize {
        let started = u16x16::load_array_ref(simd, &self.0).simd_le(point);
        started.to_bitmask().count_ones() as usize - 1
    }
}

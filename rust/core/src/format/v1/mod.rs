//! Format 1, as docs/format.md gives it. Stored messages depend on every number here, so none may change.
//!
//! A chunk's own bytes come from the layered, folded and paper methods, which are frozen with it,
//! together with what they use of `coding`, `random` and `math`.

pub mod chunks;
pub mod client;
pub mod counts;
mod frame;

pub use self::frame::{FRAMING_BYTES, Frame, FrameWriter, Kind, fingerprint};

/// The high half of a framed message's first byte.
pub const NUMBER: u8 = 1;
/// The folded method's block, unless the settings give one.
pub const DEFAULT_FOLDED_BLOCK: usize = 8;

/// Whether the folded method runs, or gives way to the layered one. Folding has a fixed cost for each
/// block, which small blocks and weak signals do not earn back.
///
/// `block` is the first block's size, and `signal_share` the mean of `snr / (1 + snr)`.
pub fn folding_pays(block: usize, signal_share: f64) -> bool {
    block >= 5 && signal_share * (block as f64) >= 3.3
}

//! How many payload bits a channel spends, and the noise level that meets a budget.
//!
//! A receiver may build its channel from a budget, so stored messages depend on every bit of the noise level.

use super::settings::check_dim;
use crate::error::Error;
use crate::methods::Method;

/// The bits that give the length of each chunk but the last.
const LENGTH_BITS: f64 = 16.0;
/// The search range of `log2(snr)`. Its top leaves `x` 64 standard deviations of room.
const LOG_SNR: (f64, f64) = (-12.0, 72.0);

/// The mean payload bits a coordinate for normal `x`, when the signal's variance is `snr` times
/// the noise's.
///
/// This is the formula that [`snr_for_bits`] inverts, so it never changes. It is too low for a payload of
/// under three bytes, and for `snr` under 0.05. Python's `expected_bits` measures those.
///
/// # Errors
/// If `dim` or the block is out of range.
pub fn expected_bits(method: Method, dim: usize, snr: f64) -> Result<f64, Error> {
    check_dim(dim)?;
    let codec = method.codec(dim, snr / (1.0 + snr), snr)?;
    let chunks = codec.chunks(dim);
    let code = dim as f64 * codec.expected_bits(chunks.largest(), snr);
    let ending = codec.ending_bits() * ((code - 7.0) / 2.0).clamp(0.0, 1.0);
    Ok((code + ending + (chunks.parts - 1) as f64 * (codec.ending_bits() + LENGTH_BITS)) / dim as f64)
}

/// The inverse of [`expected_bits`].
///
/// # Errors
/// If no noise level gives that many bits.
pub fn snr_for_bits(method: Method, dim: usize, bits: f64) -> Result<f64, Error> {
    let cost = |log_snr: f64| expected_bits(method, dim, libm::exp2(log_snr));
    let (mut low, mut high) = LOG_SNR;
    let (least, most) = (cost(low)?, cost(high)?);
    if !(least..=most).contains(&bits) {
        let (least, most) = ((least * 100.0).ceil() / 100.0, most.floor());
        return Err(Error::Setting(format!(
            "bits must be from {least} to {most} for this method and dim, not {bits:?}"
        )));
    }
    for _ in 0..32 {
        let middle = f64::midpoint(low, high);
        if cost(middle)? <= bits { low = middle } else { high = middle }
    }
    Ok(libm::exp2(low))
}

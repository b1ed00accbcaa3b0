//! Exact Gaussian channel simulation.
//!
//! Sender and receiver share a seed. The sender holds `x` and sends a few bytes, from which the
//! receiver gets `y = x + N(0, noise_std² I)`, for every `x`.
//!
//! ```
//! use fedshrink_core::{Channel, Settings};
//!
//! let channel = Channel::new(Settings::new(6, 0.25, 7))?;
//! let x = [0.5, -1.0, 0.0, 2.0, 0.1, -0.3];
//! let message = channel.encode_one(&x, 3)?;
//! let y = channel.decode_one(&message, 3)?;
//! assert!(x.iter().zip(&y).all(|(x, y)| (y - x).abs() < 1.5));
//! assert!(channel.decode_one(&message, 4).is_err());
//! # Ok::<(), fedshrink_core::Error>(())
//! ```
//!
//! Read it from the top: [`Channel`] cuts vectors into chunks and hands each, in units of the
//! noise, to one of the `methods`. They draw shared randomness from `random` and write through `coding`.
//! `format` lays their bytes out as messages, with a frozen module for each released format.

#[cfg(target_endian = "big")]
compile_error!("the shared randomness is read as little-endian words");

mod channel;
mod coding;
mod error;
mod format;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod math;
mod methods;
mod partition;
mod random;
mod simd;
#[cfg(test)]
mod testing;
mod workers;

pub use channel::rate::{expected_bits, snr_for_bits};
pub use channel::settings::{MAX_DIM, PerCoordinate, Settings};
pub use channel::{Channel, Encoded, Rows};
pub use coding::bits::{BitReader, BitWriter};
pub use coding::zipf::Zipf;
pub use error::{Damage, Error};
pub use format::Envelope;
pub use format::v1::FRAMING_BYTES;
pub use format::v2::Parcel;
pub use methods::Method;
pub use simd::simd_name;
pub use workers::Workers;

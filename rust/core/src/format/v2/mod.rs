//! Format 2, as docs/format2.md and docs/polar.md give it. It adds a client's message and the polar method,
//! and keeps format 1's frame and counts.

mod field;
mod parcel;

pub use self::parcel::Parcel;

/// The high half of a framed message's first byte.
pub const NUMBER: u8 = 2;
/// The first byte of a framed message of the polar method.
pub const POLAR_HEADER: u8 = NUMBER << 4 | 3;
/// The most coordinates in a chunk of the polar method. A longer vector's chunks have at least half as many.
pub const POLAR_CHUNK: usize = 1 << 17;

//! Format 2, as docs/format.md gives it. It adds one message, and keeps format 1's frame and counts.

mod field;
mod parcel;

pub use self::parcel::Parcel;

/// The high half of a framed message's first byte.
pub const NUMBER: u8 = 2;

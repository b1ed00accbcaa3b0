//! The layouts of messages, with a module for each released format.
//!
//! A released format never changes. A message is written in the oldest format that can hold it, so a
//! new format adds a module and variants here and leaves the earlier messages as they are.

mod envelope;
pub mod v1;
pub mod v2;

pub use self::envelope::Envelope;
use crate::error::Damage;
use crate::random::coins::Seed;

/// No format has a shorter framed message.
const SHORTEST_MESSAGE: usize = 6;

/// The formats that this release reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Version {
    V1,
    V2,
}

impl Version {
    /// In every format, the high half of a framed message's first byte is the format's number.
    fn of(message: &[u8]) -> Result<Self, Damage> {
        if message.len() < SHORTEST_MESSAGE {
            return Err(Damage::TooShort(message.len()));
        }
        match message[0] >> 4 {
            0 => Err(Damage::Foreign),
            v1::NUMBER => Ok(Self::V1),
            v2::NUMBER => Ok(Self::V2),
            later => Err(Damage::LaterFormat(later)),
        }
    }
}

/// The frame of one channel's messages, in the format that its method belongs to.
#[derive(Clone, Copy)]
pub enum Frame {
    V1(v1::Frame),
    /// Format 2 keeps the frame of format 1, under its own headers.
    V2(v1::Frame),
}

impl Frame {
    /// Starts a message at the end of `out`.
    pub fn begin(self, seed: &Seed, stream: u64, out: &mut Vec<u8>) -> v1::FrameWriter {
        match self {
            Self::V1(frame) | Self::V2(frame) => frame.begin(seed, stream, out),
        }
    }

    /// Checks a message and returns its payload.
    pub fn open<'a>(self, seed: &Seed, stream: u64, message: &'a [u8]) -> Result<&'a [u8], Damage> {
        match (Version::of(message)?, self) {
            (Version::V1, Self::V1(frame)) | (Version::V2, Self::V2(frame)) => {
                frame.open(seed, stream, message)
            }
            _ => Err(Damage::Foreign),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_byte_names_the_format() {
        let version = |header| Version::of(&[header, 0, 0, 0, 0, 0]);
        assert_eq!([0x10, 0x1f].map(version), [Ok(Version::V1); 2]);
        assert_eq!(version(0x0f), Err(Damage::Foreign));
        assert_eq!([0x20, 0x2f].map(version), [Ok(Version::V2); 2]);
        assert_eq!([0x30, 0xff].map(version), [3, 15].map(|number| Err(Damage::LaterFormat(number))));
        assert_eq!(Version::of(&[0x10; 5]), Err(Damage::TooShort(5)));
    }
}

//! The frame around a payload, and the lengths that part a long payload's chunks.

use crc32fast::Hasher;

use crate::coins::{Purpose, Seed};
use crate::error::Damage;

const FORMAT: u8 = 1;
/// A frame's size: one byte for the format and method, and four for the check.
pub const FRAMING_BYTES: usize = 5;

/// Frames the messages of one channel.
#[derive(Clone, Copy)]
pub struct Frame {
    pub header: u8,
    fingerprint: u32,
}

impl Frame {
    /// `kind` says what the payload is, and `fingerprint` under which settings it was made.
    pub fn new(kind: u8, fingerprint: u32) -> Self {
        Self { header: FORMAT << 4 | kind, fingerprint }
    }

    /// Starts a message's check, from a value that depends on the seed, stream and settings.
    pub fn start_check(self, seed: &Seed, stream: u64) -> Hasher {
        Hasher::new_with_initial(
            seed.coins(stream, 0).draw(Purpose::Check, 0, self.fingerprint.into())[0] as u32,
        )
    }

    /// Checks a message and returns its payload.
    pub fn open<'a>(self, seed: &Seed, stream: u64, message: &'a [u8]) -> Result<&'a [u8], Damage> {
        let Some((body @ [header, _, ..], stored)) = message.split_last_chunk() else {
            return Err(Damage::TooShort(message.len()));
        };
        if header >> 4 > FORMAT {
            return Err(Damage::LaterFormat(header >> 4));
        }
        if *header != self.header {
            return Err(Damage::Foreign);
        }
        let mut check = self.start_check(seed, stream);
        check.update(body);
        if check.finalize() == u32::from_le_bytes(*stored) { Ok(&body[1..]) } else { Err(Damage::Check) }
    }
}

/// Appends a chunk's length, seven bits a byte, lowest first.
pub fn put_length(out: &mut Vec<u8>, mut length: usize) {
    while length >= 128 {
        out.push(length as u8 | 128);
        length >>= 7;
    }
    out.push(length as u8);
}

/// Parts a payload into its chunks. Each but the last follows its length.
pub fn split(mut payload: &[u8], chunks: usize) -> Result<Vec<&[u8]>, Damage> {
    let mut parts = Vec::new();
    for _ in 1..chunks {
        let digits = 1 + payload.iter().take(4).position(|&byte| byte < 128).ok_or(Damage::Payload)?;
        let length =
            payload[..digits].iter().rev().fold(0, |length, &byte| length << 7 | usize::from(byte & 127));
        let (part, rest) =
            payload[digits..].split_at_checked(length).filter(|_| length > 0).ok_or(Damage::Payload)?;
        parts.push(part);
        payload = rest;
    }
    parts.push(payload);
    Ok(parts)
}

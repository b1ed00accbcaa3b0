//! A long vector's chunks, and the lengths that part them in a payload.

use crate::error::Damage;

/// The most coordinates in a chunk of the layered or folded method.
pub const LATTICE_CHUNK: usize = 16_384;
/// The most coordinates in a chunk of the paper method.
pub const PAPER_CHUNK: usize = 2048;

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

//! The frame around a payload: a header byte before it, and a check after it.

use crc32fast::Hasher;

use super::NUMBER;
use crate::error::Damage;
use crate::random::coins::{Purpose, Seed};

/// A frame's size: one byte for the format and method, and four for the check.
pub const FRAMING_BYTES: usize = 5;

/// What a frame holds. Its number is the low half of the header.
#[derive(Clone, Copy)]
pub enum Kind {
    Layered = 0,
    Folded = 1,
    Paper = 2,
    Client = 15,
}

/// A checksum of all that a channel's decoding depends on, the seed apart. `scales` holds the values
/// of `noise_std`, `signal_std` and `center`.
pub fn fingerprint(dim: usize, block: usize, scales: [&[f64]; 3]) -> u32 {
    let mut hasher = Hasher::new();
    hasher.update(bytemuck::bytes_of(&[dim as u64, block as u64]));
    for values in scales {
        hasher.update(&(values.len() as u64).to_le_bytes());
        hasher.update(bytemuck::cast_slice(values));
    }
    hasher.finalize()
}

/// Frames messages of one kind, made under one set of settings.
#[derive(Clone, Copy)]
pub struct Frame {
    header: u8,
    fingerprint: u32,
}

impl Frame {
    pub const fn new(kind: Kind, fingerprint: u32) -> Self {
        Self::with_header(NUMBER << 4 | kind as u8, fingerprint)
    }

    /// The same frame under any first byte, for the later formats that keep it.
    pub const fn with_header(header: u8, fingerprint: u32) -> Self {
        Self { header, fingerprint }
    }

    /// Starts a message's check, from a value that depends on the seed, stream and settings.
    fn start_check(self, seed: &Seed, stream: u64) -> Hasher {
        Hasher::new_with_initial(
            seed.coins(stream, 0).draw(Purpose::Check, 0, self.fingerprint.into())[0] as u32,
        )
    }

    /// Starts a message at the end of `out`. The caller then appends the payload to `out`.
    pub fn begin(self, seed: &Seed, stream: u64, out: &mut Vec<u8>) -> FrameWriter {
        let writer = FrameWriter { check: self.start_check(seed, stream), start: out.len() };
        out.push(self.header);
        writer
    }

    /// Checks a message and returns its payload.
    pub fn open<'a>(self, seed: &Seed, stream: u64, message: &'a [u8]) -> Result<&'a [u8], Damage> {
        let Some((body @ [header, _, ..], stored)) = message.split_last_chunk() else {
            return Err(Damage::TooShort(message.len()));
        };
        if *header != self.header {
            return Err(Damage::Foreign);
        }
        let mut check = self.start_check(seed, stream);
        check.update(body);
        if check.finalize() == u32::from_le_bytes(*stored) { Ok(&body[1..]) } else { Err(Damage::Check) }
    }
}

/// A message that has its header and awaits its check.
#[must_use]
pub struct FrameWriter {
    check: Hasher,
    /// Where the message starts in the current buffer.
    start: usize,
}

impl FrameWriter {
    /// Takes in the message's bytes in `out`, so that it can go on at the start of a new buffer.
    pub fn leave_buffer(&mut self, out: &[u8]) {
        self.check.update(&out[std::mem::take(&mut self.start)..]);
    }

    /// Ends the message, whose last bytes are those of `out`.
    pub fn finish(mut self, out: &mut Vec<u8>) {
        self.leave_buffer(out);
        out.extend_from_slice(&self.check.finalize().to_le_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_may_follow_another_and_span_buffers() {
        let (seed, frame, payload) = (Seed::new(7), Frame::new(Kind::Folded, 9), b"a payload");
        for cut in 0..=payload.len() {
            let mut first = vec![1, 2, 3];
            let mut writer = frame.begin(&seed, 4, &mut first);
            first.extend(&payload[..cut]);
            writer.leave_buffer(&first);
            let mut second = payload[cut..].to_vec();
            writer.finish(&mut second);
            assert_eq!(frame.open(&seed, 4, &[&first[3..], &second].concat()), Ok(&payload[..]));
        }
    }
}

//! A client's message: its range-coded counts and a bare payload, in one frame.

use super::{Frame, Kind, counts};
use crate::coding::range::{Decoder, Encoder};
use crate::error::{Damage, Error};
use crate::random::coins::Seed;

/// It needs no fingerprint, since the round's key covers the plan.
const FRAME: Frame = Frame::new(Kind::Client, 0);

/// Makes one message, unless a count is too large.
pub fn seal(seed: &Seed, stream: u64, counts: &[u64], payload: &[u8]) -> Result<Vec<u8>, Error> {
    counts::check(counts)?;
    let (mut buffer, mut message) = (Vec::new(), Vec::with_capacity(payload.len() + 16));
    let writer = FRAME.begin(seed, stream, &mut message);
    let mut encoder = Encoder::new(&mut buffer);
    counts::encode(&mut encoder, counts);
    encoder.finish(&mut message);
    message.extend_from_slice(payload);
    writer.finish(&mut message);
    Ok(message)
}

/// Checks a message, reads its counts and returns its payload.
pub fn open<'a>(seed: &Seed, stream: u64, message: &'a [u8], counts: &mut [u64]) -> Result<&'a [u8], Damage> {
    let mut decoder = Decoder::new(FRAME.open(seed, stream, message)?);
    counts::decode(&mut decoder, counts);
    decoder.rest()
}

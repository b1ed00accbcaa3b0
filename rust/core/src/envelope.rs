//! A client's message in a federated round: its counts and a bare payload, in one frame.

use crate::coding::counts::{self, MAX_COUNT};
use crate::coding::range::{Decoder, Encoder};
use crate::coins::Seed;
use crate::error::{Damage, Error};
use crate::frame::Frame;

/// The frame's kind, apart from those of the channel's methods.
const KIND: u8 = 15;

/// Seals and opens the messages of one round.
pub struct Envelope {
    seed: Seed,
    frame: Frame,
}

impl Envelope {
    /// `key` must differ between any two rounds or plans.
    #[must_use]
    pub fn new(key: u128) -> Self {
        Self { seed: Seed::new(key), frame: Frame::new(KIND, 0) }
    }

    /// The stream of the client with this name.
    #[must_use]
    pub fn stream(&self, client: &str) -> u64 {
        self.seed.digest(client.as_bytes())
    }

    /// Makes one message.
    ///
    /// # Errors
    /// If a count is 2^53 or more.
    pub fn seal(&self, stream: u64, counts: &[u64], payload: &[u8]) -> Result<Vec<u8>, Error> {
        if let Some(count) = counts.iter().find(|&&count| count >= MAX_COUNT) {
            return Err(Error::Setting(format!("a count must be below 2**53, not {count}")));
        }
        let (mut buffer, mut message) = (Vec::new(), Vec::with_capacity(payload.len() + 16));
        message.push(self.frame.header);
        let mut encoder = Encoder::new(&mut buffer);
        counts::encode(&mut encoder, counts);
        encoder.finish(&mut message);
        message.extend_from_slice(payload);
        let mut check = self.frame.start_check(&self.seed, stream);
        check.update(&message);
        message.extend_from_slice(&check.finalize().to_le_bytes());
        Ok(message)
    }

    /// Checks a message, reads its counts and returns its payload.
    ///
    /// # Errors
    /// If the message cannot be trusted.
    pub fn open<'a>(&self, stream: u64, message: &'a [u8], counts: &mut [u64]) -> Result<&'a [u8], Damage> {
        let mut decoder = Decoder::new(self.frame.open(&self.seed, stream, message)?);
        counts::decode(&mut decoder, counts);
        decoder.rest()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::words;

    #[test]
    fn counts_and_payload_come_back() {
        let envelope = Envelope::new(4);
        for words in words(30_000).chunks(6) {
            let mut counts: Vec<u64> = words.iter().map(|word| word >> (11 + word % 53)).collect();
            if words[0] % 4 == 0 {
                counts = vec![counts[1]; 6];
            }
            let payload = &words[2].to_le_bytes()[..words[3] as usize % 9];
            let message = envelope.seal(words[4], &counts, payload).unwrap();
            let mut read = [0; 6];
            assert_eq!(envelope.open(words[4], &message, &mut read), Ok(payload));
            assert_eq!(read[..], counts);
            assert_eq!(envelope.open(words[5], &message, &mut read), Err(Damage::Check));
        }
    }

    #[test]
    fn names_that_differ_by_padding_get_different_streams() {
        let envelope = Envelope::new(4);
        let mut streams = [
            "",
            "\0",
            "7",
            "007",
            "7\0",
            "a name of more than sixteen bytes",
            "a name of more than sixteen bytez",
        ]
        .map(|name| envelope.stream(name));
        streams.sort_unstable();
        assert!(streams.windows(2).all(|pair| pair[0] != pair[1]));
    }
}

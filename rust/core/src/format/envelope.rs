//! Clients' messages in a federated round of format 1.

use super::{Version, v1};
use crate::error::{Damage, Error};
use crate::random::coins::Seed;

/// Seals and opens the messages of one round.
pub struct Envelope {
    seed: Seed,
}

impl Envelope {
    /// `key` must differ between any two rounds or plans.
    #[must_use]
    pub fn new(key: u128) -> Self {
        Self { seed: Seed::new(key) }
    }

    /// The stream of the client with this name.
    #[must_use]
    pub fn stream(&self, client: &str) -> u64 {
        self.seed.digest(client.as_bytes())
    }

    /// Makes one message, in format 1.
    ///
    /// # Errors
    /// If a count is 2^53 or more.
    pub fn seal(&self, stream: u64, counts: &[u64], payload: &[u8]) -> Result<Vec<u8>, Error> {
        v1::client::seal(&self.seed, stream, counts, payload)
    }

    /// Checks a message, reads its counts and returns its payload.
    ///
    /// # Errors
    /// If the message cannot be trusted.
    pub fn open<'a>(&self, stream: u64, message: &'a [u8], counts: &mut [u64]) -> Result<&'a [u8], Damage> {
        match Version::of(message)? {
            Version::V1 => v1::client::open(&self.seed, stream, message, counts),
            Version::V2 => Err(Damage::Foreign),
        }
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

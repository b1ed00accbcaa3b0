//! A client's message: range-coded counts and fields, a note and a bare payload, in one frame.

use super::{NUMBER, field};
use crate::coding::range::{Decoder, Encoder};
use crate::error::{Damage, Error};
use crate::format::Version;
use crate::format::v1::{Frame, counts};
use crate::random::coins::Seed;

/// The start and width, in quarters, of a message without and with extras: a note, or a field not all zero.
const EXTRAS: [(u64, u64); 2] = [(0, 3), (3, 1)];

/// Seals and opens the format-2 messages of one round or pilot.
pub struct Parcel {
    seed: Seed,
    frame: Frame,
}

impl Parcel {
    /// `key` must differ between any two rounds or plans. A pilot's messages have a header of their own.
    #[must_use]
    pub fn new(key: u128, pilot: bool) -> Self {
        let kind = if pilot { 14 } else { 15 };
        Self { seed: Seed::new(key), frame: Frame::with_header(NUMBER << 4 | kind, 0) }
    }

    /// Makes one message.
    ///
    /// # Errors
    /// If a count is 2^53 or more.
    pub fn seal<'f>(
        &self,
        stream: u64,
        counts: &[u64],
        fields: impl Iterator<Item = &'f [i64]> + Clone,
        note: &[u8],
        payload: &[u8],
    ) -> Result<Vec<u8>, Error> {
        counts::check(counts)?;
        let (mut buffer, mut message) = (Vec::new(), Vec::with_capacity(note.len() + payload.len() + 16));
        let writer = self.frame.begin(&self.seed, stream, &mut message);
        let mut encoder = Encoder::new(&mut buffer);
        counts::encode(&mut encoder, counts);
        let extras = !(note.is_empty() && fields.clone().all(field::is_zero));
        let (start, width) = EXTRAS[usize::from(extras)];
        encoder.put(start, width, 2);
        if extras {
            fields.for_each(|row| field::encode(&mut encoder, row));
            encoder.put_gamma(note.len() as u64 + 1);
        }
        encoder.finish(&mut message);
        message.extend_from_slice(note);
        message.extend_from_slice(payload);
        writer.finish(&mut message);
        Ok(message)
    }

    /// Checks a message, reads its counts and fields, and returns its note and payload.
    ///
    /// # Errors
    /// If the message cannot be trusted. The counts and fields then mean nothing.
    pub fn open<'a, 'f>(
        &self,
        stream: u64,
        message: &'a [u8],
        counts: &mut [u64],
        fields: impl Iterator<Item = &'f mut [i64]>,
    ) -> Result<(&'a [u8], &'a [u8]), Damage> {
        if Version::of(message)? != Version::V2 {
            return Err(Damage::Foreign);
        }
        let mut decoder = Decoder::new(self.frame.open(&self.seed, stream, message)?);
        counts::decode(&mut decoder, counts);
        let extras = decoder.peek(2) >= EXTRAS[1].0;
        let (start, width) = EXTRAS[usize::from(extras)];
        decoder.take(start, width);
        let mut any_value = false;
        for row in fields {
            row.fill(0);
            any_value |= extras && field::decode(&mut decoder, row);
        }
        let note_length = if extras { decoder.gamma() - 1 } else { 0 };
        if extras && !any_value && note_length == 0 {
            decoder.refuse();
        }
        let rest = decoder.rest()?;
        usize::try_from(note_length)
            .ok()
            .and_then(|length| rest.split_at_checked(length))
            .ok_or(Damage::Payload)
    }
}

#[cfg(test)]
mod tests {
    use std::iter::{empty, once};

    use super::*;
    use crate::testing::words;
    use crate::{Channel, Envelope, Settings};

    #[test]
    fn everything_comes_back() {
        let parcel = Parcel::new(4, false);
        for words in words(60_000).chunks(12) {
            let counts = [words[0] >> 40, words[1] % 3];
            let value = |&word: &u64| {
                [0, i64::MIN, i64::MAX, 2]
                    .get(word as usize % 11)
                    .copied()
                    .unwrap_or(word as i64 >> (word % 64))
            };
            let fields: Vec<Vec<i64>> = words[..9]
                .chunks(3)
                .map(|row| row[..row[2] as usize % 4].iter().map(value).collect())
                .collect();
            let bytes = words[9].to_le_bytes();
            let (note, payload) = (&bytes[..words[10] as usize % 3], &bytes[words[11] as usize % 9..]);
            let message = parcel.seal(5, &counts, fields.iter().map(Vec::as_slice), note, payload).unwrap();
            let (mut read_counts, mut read): (_, Vec<_>) =
                ([9; 2], fields.iter().map(|row| vec![9; row.len()]).collect());
            let mut open = |stream| {
                parcel.open(stream, &message, &mut read_counts, read.iter_mut().map(Vec::as_mut_slice))
            };
            assert_eq!(open(6), Err(Damage::Check));
            assert_eq!(open(5), Ok((note, payload)));
            assert_eq!((read_counts, read), (counts, fields));
        }
    }

    #[test]
    fn usual_rows_are_cheap() {
        let code_bytes =
            |row: &[i64]| Parcel::new(4, false).seal(0, &[1], once(row), &[], &[]).unwrap().len() - 5;
        assert_eq!(code_bytes(&[0; 500]), 1);
        assert!(code_bytes(&[2; 500]) <= 6);
        assert!(code_bytes(&[1 << 29]) <= 6);
    }

    #[test]
    fn other_kinds_of_message_are_foreign() {
        let (round, pilot, envelope) = (Parcel::new(4, false), Parcel::new(4, true), Envelope::new(4));
        let [of_round, of_pilot] =
            [&round, &pilot].map(|parcel| parcel.seal(0, &[1], empty(), &[], &[]).unwrap());
        assert_eq!([of_round[0], of_pilot[0]], [0x2f, 0x2e]);
        for message in [of_pilot, envelope.seal(0, &[1], &[]).unwrap()] {
            assert_eq!(round.open(0, &message, &mut [0], empty()), Err(Damage::Foreign));
        }
        assert_eq!(envelope.open(0, &of_round, &mut [0]), Err(Damage::Foreign));
        let channel = Channel::new(Settings::new(1, 1.0, 4)).unwrap();
        assert_eq!(channel.decode_one(&of_round, 0), Err(Damage::Foreign.into()));
    }
}

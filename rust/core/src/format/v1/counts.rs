//! A client's record count for each column: the largest, then how far each falls short of it.
//!
//! A table with no missing cells costs one flag. Otherwise the code learns the shortfalls' law as
//! it goes, so that wide tables pay little more than their entropy.

use crate::coding::range::{Decoder, Encoder};

/// Counts stay exact as floats.
pub const MAX_COUNT: u64 = 1 << 53;
const PRECISION: u32 = 24;

/// A yes-or-no question, and how often each answer has come.
#[derive(Clone, Copy, Default)]
struct Question([u64; 2]);

impl Question {
    /// Krichevsky and Trofimov's estimate of the chance of "no", kept strictly inside (0, 1).
    fn split(self) -> u64 {
        let [no, yes] = self.0;
        1 + ((1 << PRECISION) - 2) * (2 * no + 1) / (2 * (no + yes + 1))
    }

    fn share(&mut self, answer: bool) -> (u64, u64) {
        let split = self.split();
        self.0[usize::from(answer)] += 1;
        if answer { (split, (1 << PRECISION) - split) } else { (0, split) }
    }

    fn put(&mut self, encoder: &mut Encoder, answer: bool) -> bool {
        let (start, width) = self.share(answer);
        encoder.put(start, width, PRECISION);
        answer
    }

    fn get(&mut self, decoder: &mut Decoder) -> bool {
        let answer = decoder.peek(PRECISION) >= self.split();
        let (start, width) = self.share(answer);
        decoder.take(start, width);
        answer
    }
}

/// Asked in turn of each column: is it full, is it empty, and has its shortfall 1, 2, ... digits?
struct Questions {
    full: Question,
    empty: Question,
    digits: [Question; MAX_COUNT.ilog2() as usize],
}

impl Default for Questions {
    fn default() -> Self {
        Self { full: Question::default(), empty: Question::default(), digits: [Question::default(); _] }
    }
}

/// Writes counts below [`MAX_COUNT`].
pub fn encode(encoder: &mut Encoder, counts: &[u64]) {
    let largest = counts.iter().copied().max().unwrap_or(0);
    let ragged = counts.iter().any(|&count| count < largest);
    encoder.put_gamma(largest + 1);
    encoder.put_bits(ragged.into(), 1);
    if !ragged {
        return;
    }
    let mut asked = Questions::default();
    for &count in counts {
        if !asked.full.put(encoder, count == largest) && !asked.empty.put(encoder, count == 0) {
            let top = (largest - count).ilog2();
            for digit in 0..=top {
                asked.digits[digit as usize].put(encoder, digit == top);
            }
            encoder.put_bits(largest - count, top);
        }
    }
}

/// Reads what [`encode`] wrote.
pub fn decode(decoder: &mut Decoder, counts: &mut [u64]) {
    let largest = decoder.gamma() - 1;
    if largest >= MAX_COUNT {
        return decoder.refuse();
    }
    counts.fill(largest);
    if decoder.bits(1) == 0 {
        return;
    }
    let mut asked = Questions::default();
    for count in counts {
        if asked.full.get(decoder) {
            continue;
        }
        if asked.empty.get(decoder) {
            *count = 0;
            continue;
        }
        let top = asked.digits.iter_mut().position(|question| question.get(decoder));
        match top.and_then(|top| largest.checked_sub(1 << top | decoder.bits(top as u32))) {
            Some(left) => *count = left,
            None => return decoder.refuse(),
        }
    }
}

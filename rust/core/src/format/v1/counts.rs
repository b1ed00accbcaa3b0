//! A client's record count for each column: the largest, then how far each falls short of it.
//!
//! A table with no missing cells costs one flag. Otherwise the code learns the shortfalls' law as
//! it goes, so that wide tables pay little more than their entropy.

use crate::coding::question::Question;
use crate::coding::range::{Decoder, Encoder};
use crate::error::Error;

/// Counts stay exact as floats.
pub const MAX_COUNT: u64 = 1 << 53;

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

/// Refuses counts that [`encode`] cannot write.
pub fn check(counts: &[u64]) -> Result<(), Error> {
    match counts.iter().find(|&&count| count >= MAX_COUNT) {
        Some(count) => Err(Error::Setting(format!("a count must be below 2**53, not {count}"))),
        None => Ok(()),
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

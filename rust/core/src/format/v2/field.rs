//! A row of signed integers, in a code that learns their signs and lengths as it goes.

use crate::coding::question::Question;
use crate::coding::range::{Decoder, Encoder};

/// A magnitude's `top` is the place of its highest bit. Those under this are asked for one by one.
const SHORT: u32 = 4;
/// The others take this many questions, so that a first long value is cheap.
const LONG_DIGITS: u32 = 6;

struct Questions {
    zero: Question,
    negative: Question,
    long: Question,
    short: [Question; SHORT as usize - 1],
    /// A binary tree whose root is entry 1.
    digits: [Question; 1 << LONG_DIGITS],
    /// A raw bit here would cost a row of twos a bit each.
    three: Question,
}

impl Questions {
    fn new() -> Self {
        let new = Question::default();
        Self { zero: new, negative: new, long: new, short: [new; _], digits: [new; _], three: new }
    }

    fn put_nonzero(&mut self, encoder: &mut Encoder, value: i64) {
        let magnitude = value.unsigned_abs();
        let top = magnitude.ilog2();
        self.negative.put(encoder, value < 0);
        if self.long.put(encoder, top >= SHORT) {
            let leaf = 1 << LONG_DIGITS | (top - SHORT) as usize;
            for digit in (0..LONG_DIGITS).rev() {
                self.digits[leaf >> (digit + 1)].put(encoder, leaf >> digit & 1 == 1);
            }
        } else {
            for (place, question) in (0..=top).zip(&mut self.short) {
                question.put(encoder, place == top);
            }
        }
        if top == 1 {
            self.three.put(encoder, magnitude == 3);
        } else {
            encoder.put_bits(magnitude, top);
        }
    }

    /// Gives `None` for a value outside `i64`.
    fn get_nonzero(&mut self, decoder: &mut Decoder) -> Option<i64> {
        let negative = self.negative.get(decoder);
        let top = if self.long.get(decoder) {
            let leaf =
                (0..LONG_DIGITS).fold(1, |node, _| node << 1 | usize::from(self.digits[node].get(decoder)));
            leaf as u32 - (1 << LONG_DIGITS) + SHORT
        } else {
            self.short
                .iter_mut()
                .position(|question| question.get(decoder))
                .map_or(SHORT - 1, |top| top as u32)
        };
        let highest = 1u64.checked_shl(top)?;
        let magnitude = highest | if top == 1 { self.three.get(decoder).into() } else { decoder.bits(top) };
        if negative { 0i64.checked_sub_unsigned(magnitude) } else { magnitude.try_into().ok() }
    }
}

pub fn is_zero(row: &[i64]) -> bool {
    row.iter().all(|&value| value == 0)
}

/// Writes a row. An empty one costs nothing, and one of zeros a bit.
pub fn encode(encoder: &mut Encoder, row: &[i64]) {
    if row.is_empty() {
        return;
    }
    let zero = is_zero(row);
    encoder.put_bits((!zero).into(), 1);
    if zero {
        return;
    }
    let (mut asked, mut seen) = (Questions::new(), false);
    for (index, &value) in row.iter().enumerate() {
        let must_be_nonzero = !seen && index + 1 == row.len();
        if must_be_nonzero || !asked.zero.put(encoder, value == 0) {
            asked.put_nonzero(encoder, value);
            seen = true;
        }
    }
}

/// Reads what [`encode`] wrote into a row of zeros, and says whether any value is not zero.
pub fn decode(decoder: &mut Decoder, row: &mut [i64]) -> bool {
    if row.is_empty() || decoder.bits(1) == 0 {
        return false;
    }
    let (mut asked, mut seen, length) = (Questions::new(), false, row.len());
    for (index, place) in row.iter_mut().enumerate() {
        let must_be_nonzero = !seen && index + 1 == length;
        if must_be_nonzero || !asked.zero.get(decoder) {
            let Some(value) = asked.get_nonzero(decoder) else {
                decoder.refuse();
                break;
            };
            (*place, seen) = (value, true);
        }
    }
    true
}

//! An adaptive code for yes-or-no answers. Released formats depend on every number here.

use super::range::{Decoder, Encoder};

const PRECISION: u32 = 24;

/// A yes-or-no question, and how often each answer has come.
#[derive(Clone, Copy, Default)]
pub struct Question([u64; 2]);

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

    pub fn put(&mut self, encoder: &mut Encoder, answer: bool) -> bool {
        let (start, width) = self.share(answer);
        encoder.put(start, width, PRECISION);
        answer
    }

    pub fn get(&mut self, decoder: &mut Decoder) -> bool {
        let answer = decoder.peek(PRECISION) >= self.split();
        let (start, width) = self.share(answer);
        decoder.take(start, width);
        answer
    }
}

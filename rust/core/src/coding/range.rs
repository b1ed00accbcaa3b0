//! A range coder with a prefix-free ending, under nine bits past the ideal length.
//!
//! The window is 64 bits wide and moves by whole bytes, so the range never falls below 2^56.
//! No payload is the start of another: a cut or extended one is always refused.

use crate::error::Damage;

/// The most bits of precision that one step may use.
pub const STEP_BITS: u32 = 40;

/// How far the window moves to bring the range back above 2^56.
#[inline(always)]
fn refill_bits(range: u64) -> u32 {
    range.leading_zeros() & 0b11_1000
}

/// The shortest ending all of whose continuations lie in the interval:
/// its length in bytes, and its distance above `low`.
fn ending(low: u64, range: u64) -> (usize, u64) {
    let gap = |unit: u64| low.wrapping_neg() % unit;
    if gap(1 << 56) + (1 << 56) <= range { (1, gap(1 << 56)) } else { (2, gap(1 << 48)) }
}

/// Writes one payload into a reusable buffer.
pub struct Encoder<'a> {
    /// Eight bytes of padding, then the payload.
    buffer: &'a mut Vec<u8>,
    written: usize,
    /// The window below the last eight bytes written, which absorb nearly every carry.
    low: u128,
    range: u64,
}

impl<'a> Encoder<'a> {
    pub fn new(buffer: &'a mut Vec<u8>) -> Self {
        Self { buffer, written: 0, low: 0, range: u64::MAX }
    }

    /// Narrows the interval to `start..start + width` out of `2^bits`.
    #[inline(always)]
    pub fn put(&mut self, start: u64, width: u64, bits: u32) {
        let unit = self.range >> bits;
        self.advance(unit * start);
        let range = unit * width;
        let shift = refill_bits(range);
        self.range = range << shift;
        self.low <<= shift;
        self.written += shift as usize / 8;
    }

    #[inline(always)]
    fn advance(&mut self, distance: u64) {
        let (low, carried) = self.low.overflowing_add(distance.into());
        self.low = low;
        if carried {
            carry(&mut self.buffer[..self.written]);
        }
        let held = (low >> 64) as u64;
        match self.buffer.get_mut(self.written..self.written + 8) {
            Some(place) => place.copy_from_slice(&held.to_be_bytes()),
            None => grow_and_write(self.buffer, self.written, held),
        }
    }

    /// Writes the low `count` bits of a value, each at a cost of one bit.
    #[inline(always)]
    pub fn put_bits(&mut self, value: u64, count: u32) {
        let low_count = count.min(32);
        if count > 32 {
            self.put(value >> 32 & mask(count - 32), 1, count - 32);
        }
        self.put(value & mask(low_count), 1, low_count);
    }

    /// Writes any positive integer in Elias's gamma code.
    #[inline(always)]
    pub fn put_gamma(&mut self, value: u64) {
        let digits = value.ilog2();
        for digit in 0..=digits {
            self.put(u64::from(digit == digits), 1, 1);
        }
        self.put_bits(value, digits);
    }

    /// Ends the payload and appends it to `out`.
    pub fn finish(mut self, out: &mut Vec<u8>) {
        let (length, gap) = ending(self.low as u64, self.range);
        self.advance(gap);
        out.extend_from_slice(&self.buffer[8..self.written + 8]);
        out.extend_from_slice(&(self.low as u64).to_be_bytes()[..length]);
    }
}

#[cold]
fn carry(bytes: &mut [u8]) {
    for byte in bytes.iter_mut().rev() {
        *byte = byte.wrapping_add(1);
        if *byte != 0 {
            break;
        }
    }
}

#[cold]
fn grow_and_write(buffer: &mut Vec<u8>, position: usize, word: u64) {
    buffer.resize(2 * position + 64, 0);
    buffer[position..position + 8].copy_from_slice(&word.to_be_bytes());
}

/// A word with its low `bits` bits set, for `bits` below 64.
#[inline(always)]
pub fn mask(bits: u32) -> u64 {
    (1 << bits) - 1
}

/// Reads one payload. Damage is reported by [`Decoder::finish`], and never stops a read.
pub struct Decoder<'a> {
    bytes: &'a [u8],
    position: usize,
    /// The window's distance above the interval's start.
    offset: u64,
    range: u64,
    unit: u64,
    damaged: bool,
}

impl<'a> Decoder<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0, offset: window(bytes, 0), range: u64::MAX, unit: 1, damaged: false }
    }

    /// Where the next symbol lies, out of `2^bits`. Follow it with [`Decoder::take`].
    #[inline(always)]
    pub fn peek(&mut self, bits: u32) -> u64 {
        self.unit = self.range >> bits;
        let point = self.offset / self.unit;
        self.damaged |= point >> bits != 0;
        point & mask(bits)
    }

    /// Moves past the symbol `start..start + width`, which holds the point just seen.
    #[inline(always)]
    pub fn take(&mut self, start: u64, width: u64) {
        let range = self.unit * width;
        let shift = refill_bits(range);
        let incoming = window(self.bytes, self.position + 8) >> 1 >> (63 - shift);
        self.offset = (self.offset - self.unit * start) << shift | incoming;
        self.range = range << shift;
        self.position += shift as usize / 8;
    }

    /// Reads one of two symbols that part at `split` out of `2^bits`, without dividing. True is the first.
    #[inline(always)]
    pub fn take_either(&mut self, split: u64, bits: u32) -> bool {
        self.unit = self.range >> bits;
        if self.offset >= self.unit << bits {
            self.refuse();
            self.offset = 0;
        }
        let first = self.offset < self.unit * split;
        let (start, width) = std::hint::select_unpredictable(first, (0, split), (split, (1 << bits) - split));
        self.take(start, width);
        first
    }

    #[inline(always)]
    fn raw(&mut self, count: u32) -> u64 {
        let value = self.peek(count);
        self.take(value, 1);
        value
    }

    /// Reads what [`Encoder::put_bits`] wrote.
    #[inline(always)]
    pub fn bits(&mut self, count: u32) -> u64 {
        let high = if count > 32 { self.raw(count - 32) << 32 } else { 0 };
        high | self.raw(count.min(32))
    }

    /// Reads what [`Encoder::put_gamma`] wrote.
    #[inline(always)]
    pub fn gamma(&mut self) -> u64 {
        for digits in 0..64 {
            if self.raw(1) == 1 {
                return 1 << digits | self.bits(digits);
            }
        }
        self.refuse();
        1
    }

    /// Marks the payload as one that no encoder writes.
    #[inline(always)]
    pub fn refuse(&mut self) {
        self.damaged = true;
    }

    /// Checks the ending, and returns the bytes that follow the payload.
    pub fn rest(self) -> Result<&'a [u8], Damage> {
        let low = window(self.bytes, self.position).wrapping_sub(self.offset);
        let (length, gap) = ending(low, self.range);
        let ends_here = !self.damaged && self.offset.wrapping_sub(gap) >> (64 - 8 * length) == 0;
        self.bytes.get(self.position + length..).filter(|_| ends_here).ok_or(Damage::Payload)
    }

    /// Checks the ending, and that nothing follows it.
    pub fn finish(self) -> Result<(), Damage> {
        if self.rest()?.is_empty() { Ok(()) } else { Err(Damage::Payload) }
    }
}

/// Eight bytes from a position, with zeros past the end.
#[inline(always)]
fn window(bytes: &[u8], position: usize) -> u64 {
    let rest = bytes.get(position..).unwrap_or_default();
    match rest.first_chunk() {
        Some(word) => u64::from_be_bytes(*word),
        None => {
            rest.iter().zip((0..64).step_by(8).rev()).map(|(&byte, shift)| u64::from(byte) << shift).sum()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::words;

    type Symbol = (u64, u64, u32);

    fn symbol(word: u64) -> Symbol {
        let bits = 1 + (word % u64::from(STEP_BITS)) as u32;
        let start = word >> 8 & mask(bits);
        (start, 1 + word.rotate_left(20) % ((1 << bits) - start), bits)
    }

    fn encode(symbols: &[Symbol]) -> Vec<u8> {
        let (mut buffer, mut out) = (Vec::new(), Vec::new());
        let mut encoder = Encoder::new(&mut buffer);
        for &(start, width, bits) in symbols {
            encoder.put(start, width, bits);
        }
        encoder.finish(&mut out);
        out
    }

    fn reads_back(symbols: &[Symbol], bytes: &[u8]) -> bool {
        let mut decoder = Decoder::new(bytes);
        symbols.iter().all(|&(start, width, bits)| {
            let inside = (start..start + width).contains(&decoder.peek(bits));
            if inside {
                decoder.take(start, width);
            }
            inside
        }) && decoder.finish().is_ok()
    }

    #[test]
    fn short_messages_end_within_a_byte_and_are_prefix_free() {
        let symbols: Vec<Symbol> = words(70_000).into_iter().map(symbol).collect();
        let mut total_excess = 0.0;
        for message in symbols.chunks(7) {
            let bytes = encode(message);
            let ideal: f64 =
                message.iter().map(|&(_, width, bits)| f64::from(bits) - (width as f64).log2()).sum();
            let excess = 8.0 * bytes.len() as f64 - ideal;
            assert!((0.0..9.0).contains(&excess));
            total_excess += excess;
            assert!(reads_back(message, &bytes));
            assert!(!reads_back(message, &bytes[..bytes.len() - 1]));
            assert!(!reads_back(message, &[&bytes[..], &[0]].concat()));
        }
        assert!(total_excess / 10_000.0 < 5.2);
    }

    #[test]
    fn a_carry_runs_through_a_long_stretch_of_ones() {
        // Following the bytes 0x80, 0, 0, ... keeps the interval's start at 0x7f, 0xff, 0xff, ...
        let mut target = Decoder::new(&[0x80]);
        let mut follow = |width: u64| {
            let start = target.peek(16).saturating_sub(width / 2).min(65_536 - width);
            target.take(start, width);
            (start, width, 16)
        };
        let mut symbols: Vec<Symbol> = (0..40).map(|_| follow(777)).collect();
        symbols.push((65_535, 1, 16));
        let bytes = encode(&symbols);
        assert_eq!(bytes[..20], [&[0x80][..], &[0; 19]].concat());
        assert!(reads_back(&symbols, &bytes));
    }

    #[test]
    fn gamma_codes_reach_the_largest_word() {
        let values = [1, 2, 3, 1 << 32, (1 << 33) + 5, u64::MAX];
        let (mut buffer, mut out) = (Vec::new(), Vec::new());
        let mut encoder = Encoder::new(&mut buffer);
        for value in values {
            encoder.put_gamma(value);
        }
        encoder.finish(&mut out);
        let mut decoder = Decoder::new(&out);
        assert_eq!(values.map(|_| decoder.gamma()), values);
        assert_eq!(decoder.finish(), Ok(()));
    }
}

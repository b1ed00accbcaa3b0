//! Bit strings in bytes, the first bit highest.

use crate::error::Damage;

/// Appends bits to a buffer. The last byte is padded with zeros.
pub struct BitWriter<'a> {
    bytes: &'a mut Vec<u8>,
    spare: u32,
}

impl<'a> BitWriter<'a> {
    /// Starts at the buffer's next byte.
    pub fn new(bytes: &'a mut Vec<u8>) -> Self {
        Self { bytes, spare: 0 }
    }

    /// Writes the low `count` bits of a value.
    pub fn put(&mut self, value: u128, mut count: u32) {
        while count > 0 {
            if self.spare == 0 {
                self.bytes.push(0);
                self.spare = 8;
            }
            let taken = count.min(self.spare);
            (count, self.spare) = (count - taken, self.spare - taken);
            let last = self.bytes.len() - 1;
            self.bytes[last] |= ((value >> count) as u8 & u8::MAX >> (8 - taken)) << self.spare;
        }
    }

    /// The bits in the buffer, without the padding.
    #[must_use]
    pub fn position(&self) -> usize {
        8 * self.bytes.len() - self.spare as usize
    }
}

/// Reads bits, and never past the end.
pub struct BitReader<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> BitReader<'a> {
    /// Starts at a bit.
    #[must_use]
    pub fn new(bytes: &'a [u8], position: usize) -> Self {
        Self { bytes, position }
    }

    /// # Errors
    /// If fewer than `count` bits are left.
    pub fn get(&mut self, count: u32) -> Result<u128, Damage> {
        let mut value = 0;
        for _ in 0..count {
            let byte = self.bytes.get(self.position / 8).ok_or(Damage::Payload)?;
            value = value << 1 | u128::from(byte >> (7 - self.position % 8) & 1);
            self.position += 1;
        }
        Ok(value)
    }

    /// The next bit to be read.
    #[must_use]
    pub fn position(&self) -> usize {
        self.position
    }

    /// # Errors
    /// Unless only the padding of the last byte is left.
    pub fn finish(mut self) -> Result<(), Damage> {
        let left = 8 * self.bytes.len() - self.position;
        if left < 8 && self.get(left as u32)? == 0 { Ok(()) } else { Err(Damage::Payload) }
    }
}

//! Shared randomness: AES-128 applied to counters, so that any draw can be made alone.
//!
//! No state passes between draws, chunks or messages.

use aes::Aes128Enc;
use aes::cipher::{Array, BlockCipherEncrypt, KeyInit};

/// 128 bits: a counter before [`Coins::toss`], two random words after it.
pub type Draw = [u64; 2];

/// What a draw is for. No two purposes share a counter, so they are independent.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// The frame's check.
    Check = 0,
    /// The layered method's step and dither.
    Layer = 1,
    /// The leading four bits of a folded candidate's coordinates.
    Coarse = 2,
    /// Their other bits, and the candidate's time within its span.
    Fine = 3,
    /// The time at which a span of candidates ends.
    SpanEnd = 4,
    /// The choice among the lattice's copies of a folded candidate.
    Unfold = 5,
    /// The roots of the paper method's trees.
    Tree = 6,
    /// The polar method's first dithers.
    Dither = 7,
    /// The dither that follows a refused one, and the rest of the coin that refuses.
    Retry = 8,
    /// The thresholds of a digit's bits.
    Digit = 9,
    /// The rest of the coin that chooses among the copies of a polar place.
    Copy = 10,
}

/// The seed, ready for use.
#[derive(Clone)]
pub struct Seed(Aes128Enc);

impl Seed {
    pub fn new(seed: u128) -> Self {
        Self(Aes128Enc::new(&seed.to_le_bytes().into()))
    }

    /// The randomness of one chunk of one message.
    pub fn coins(&self, stream: u64, chunk: usize) -> Coins<'_> {
        let mut origin = [[stream, chunk as u64]];
        self.encrypt(&mut origin);
        Coins { seed: self, origin: origin[0] }
    }

    /// A keyed hash: CBC-MAC over the length, then the bytes padded with zeros.
    pub fn digest(&self, bytes: &[u8]) -> u64 {
        let mut state = [[bytes.len() as u64, u64::MAX]];
        self.encrypt(&mut state);
        for block in bytes.chunks(16) {
            for (kept, byte) in bytemuck::bytes_of_mut(&mut state).iter_mut().zip(block) {
                *kept ^= byte;
            }
            self.encrypt(&mut state);
        }
        state[0][0]
    }

    fn encrypt(&self, draws: &mut [Draw]) {
        self.0.encrypt_blocks(Array::cast_slice_from_core_mut(bytemuck::cast_slice_mut(draws)));
    }
}

/// Random draws addressed by purpose, item (such as a block) and position.
#[derive(Clone, Copy)]
pub struct Coins<'a> {
    seed: &'a Seed,
    origin: Draw,
}

impl Coins<'_> {
    /// The counter of one draw.
    #[inline(always)]
    pub fn counter(&self, purpose: Purpose, item: usize, position: u64) -> Draw {
        [self.origin[0] ^ position, self.origin[1] ^ ((purpose as u64) << 56 | item as u64)]
    }

    /// Writes the counters of consecutive positions, from `first` on.
    #[inline(always)]
    pub fn count(&self, purpose: Purpose, item: usize, first: u64, counters: &mut [Draw]) {
        for (offset, counter) in counters.iter_mut().enumerate() {
            *counter = self.counter(purpose, item, first + offset as u64);
        }
    }

    /// Turns counters into random words. It is several times faster on 64 or more at once.
    #[inline]
    pub fn toss(&self, counters: &mut [Draw]) {
        self.seed.encrypt(counters);
    }

    /// Makes the draws of consecutive positions, from `first` on.
    #[inline(always)]
    pub fn fill(&self, purpose: Purpose, first: u64, draws: &mut [Draw]) {
        self.count(purpose, 0, first, draws);
        self.toss(draws);
    }

    /// Makes one draw.
    pub fn draw(&self, purpose: Purpose, item: usize, position: u64) -> Draw {
        let mut draw = [self.counter(purpose, item, position)];
        self.toss(&mut draw);
        draw[0]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cipher_gives_the_example_of_fips_197() {
        let reversed = |value: u128| value.swap_bytes();
        let seed = Seed::new(reversed(0x0001_0203_0405_0607_0809_0a0b_0c0d_0e0f));
        let mut draws = [bytemuck::cast(reversed(0x0011_2233_4455_6677_8899_aabb_ccdd_eeff)); 70];
        seed.encrypt(&mut draws);
        assert_eq!(
            draws,
            [bytemuck::cast::<_, Draw>(reversed(0x69c4_e0d8_6a7b_0430_d8cd_b780_70b4_c55a)); 70]
        );
    }

    #[test]
    fn positions_past_32_bits_do_not_wrap() {
        let seed = Seed::new(1);
        let coins = seed.coins(0, 0);
        let mut draws = [[0; 2]; 2];
        coins.fill(Purpose::Fine, u64::from(u32::MAX), &mut draws);
        assert_eq!(draws[1], coins.draw(Purpose::Fine, 0, 1 << 32));
        assert_ne!(draws[1], coins.draw(Purpose::Fine, 0, 0));
    }
}

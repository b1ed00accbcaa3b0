//! The methods, and the one place where a chunk is handed to them.

use fearless_simd::Simd;

use crate::coding::range::{Decoder, Encoder};
use crate::coins::Coins;
use crate::error::{Damage, Error};
use crate::folded::{self, Folded};
use crate::layered::{self, Quantizers};
use crate::partition::Partition;

/// How the channel is simulated. All are exact; they trade speed for bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// A dithered quantizer with a random step: the fastest.
    Layered,
    /// The Poisson argmin on a torus, in blocks of at most this size: the fewest bits.
    Folded(usize),
}

impl Method {
    /// Reads a method's name and block size, as users give them.
    ///
    /// # Errors
    /// If the name is unknown, or the method has no such block size.
    pub fn parse(name: &str, block: Option<usize>) -> Result<Self, Error> {
        let sized = |most: usize| match block.unwrap_or(8) {
            block if (1..=most).contains(&block) => Ok(block),
            block => Err(Error::Setting(format!(
                "block must be from 1 to {most} for the {name} method, not {block}"
            ))),
        };
        match name {
            "folded" => sized(folded::MAX_BLOCK).map(Self::Folded),
            "layered" if block.is_none() => Ok(Self::Layered),
            "layered" => {
                Err(Error::Setting("block must be None for the layered method, which has no blocks".into()))
            }
            _ => Err(Error::Setting(format!("method must be 'folded' or 'layered', not {name:?}"))),
        }
    }

    /// The method's number in a frame, and its block size or zero.
    pub(crate) fn code(self) -> (u8, usize) {
        match self {
            Self::Layered => (0, 0),
            Self::Folded(block) => (1, block),
        }
    }

    /// How a vector is cut into chunks, which are coded apart so that threads can share it.
    pub(crate) fn chunks(self, dim: usize) -> Partition {
        Partition::new(dim, 16_384)
    }

    /// The method that really runs. Folding has a fixed cost for each block, which small blocks
    /// and weak signals do not earn back. `signal_share` is the mean of `snr / (1 + snr)`.
    pub(crate) fn cheapest(self, dim: usize, signal_share: f64) -> Self {
        match self {
            Self::Folded(block) => {
                let size = Partition::new(self.chunks(dim).largest(), block).largest();
                if size < 5 || signal_share * (size as f64) < 3.3 { Self::Layered } else { self }
            }
            Self::Layered => self,
        }
    }

    /// The mean cost in bits of a typical coordinate, in a chunk of a given length.
    pub(crate) fn expected_bits(self, length: usize, snr: f64) -> f64 {
        match self {
            Self::Layered => layered::expected_bits(snr),
            Self::Folded(block) => folded::expected_bits(snr, length as f64 / length.div_ceil(block) as f64),
        }
    }

    /// Roughly the nanoseconds that encoding a coordinate takes. It only sizes the threads' tasks.
    pub(crate) fn effort(self, length: usize) -> usize {
        match self {
            Self::Layered => 8,
            Self::Folded(block) => {
                16 + (folded::expected_candidates(Partition::new(length, block).largest()) / 64.0) as usize
            }
        }
    }
}

/// The methods' working memory. `x` and `y` are in noise standard deviations from the centre, and
/// `snr` is the signal's variance over the noise's.
#[derive(Default)]
pub struct Coders {
    layered: Quantizers,
    folded: Folded,
    buffer: Vec<u8>,
}

impl Coders {
    /// Appends one chunk's payload to `out`.
    #[inline(always)]
    pub fn encode<S: Simd>(
        &mut self,
        simd: S,
        method: Method,
        coins: &Coins,
        x: &[f64],
        snr: &[f64],
        out: &mut Vec<u8>,
    ) {
        let mut encoder = Encoder::new(&mut self.buffer);
        match method {
            Method::Layered => self.layered.encode(coins, x, snr, &mut encoder),
            Method::Folded(block) => self.folded.encode(simd, coins, block, x, snr, &mut encoder),
        }
        encoder.finish(out);
    }

    #[inline(always)]
    pub fn decode<S: Simd>(
        &mut self,
        simd: S,
        method: Method,
        coins: &Coins,
        y: &mut [f64],
        snr: &[f64],
        payload: &[u8],
    ) -> Result<(), Damage> {
        let mut decoder = Decoder::new(payload);
        match method {
            Method::Layered => self.layered.decode(simd, coins, y, snr, &mut decoder),
            Method::Folded(block) => self.folded.decode(simd, coins, block, y, snr, &mut decoder),
        }
        decoder.finish()
    }
}

//! The methods, and the one place where a chunk is handed to them.

use fearless_simd::Simd;

use crate::coding::range::{Decoder, Encoder};
use crate::coins::Coins;
use crate::error::{Damage, Error};
use crate::folded::{self, Folded};
use crate::layered::{self, Quantizers};
use crate::paper::{self, Paper};
use crate::partition::Partition;
use crate::workers::Watch;

/// How the channel is simulated. All are exact; they trade speed for bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// A dithered quantizer with a random step: the fastest.
    Layered,
    /// The Poisson argmin on a torus, in blocks of at most this size: the fewest bits.
    Folded(usize),
    /// The Poisson argmin as published, in blocks of at most this size, or of one that suits the rate.
    Paper(Option<usize>),
}

/// The method that really runs, with its block size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Layered,
    Folded(usize),
    Paper(usize),
}

impl Method {
    /// Reads a method's name and block size, as users give them.
    ///
    /// # Errors
    /// If the name is unknown, or the method has no such block size.
    pub fn parse(name: &str, block: Option<usize>) -> Result<Self, Error> {
        let method = match (name, block) {
            ("folded", _) => Self::Folded(block.unwrap_or(8)),
            ("paper", _) => Self::Paper(block),
            ("layered", None) => Self::Layered,
            ("layered", _) => {
                return Err(Error::Setting(
                    "block must be None for the layered method, which has no blocks".into(),
                ));
            }
            _ => {
                return Err(Error::Setting(format!(
                    "method must be 'folded', 'layered' or 'paper', not {name:?}"
                )));
            }
        };
        Ok(method)
    }

    /// The method's number in a frame.
    pub(crate) fn number(self) -> u8 {
        match self {
            Self::Layered => 0,
            Self::Folded(_) => 1,
            Self::Paper(_) => 2,
        }
    }

    /// Settles what runs. `signal_share` is the mean of `snr / (1 + snr)`.
    pub(crate) fn codec(self, dim: usize, signal_share: f64, largest_snr: f64) -> Result<Codec, Error> {
        let within = |block: usize, most: usize| {
            if (1..=most).contains(&block) {
                Ok(block)
            } else {
                Err(Error::Setting(format!("block must be from 1 to {most}, not {block}")))
            }
        };
        Ok(match self {
            Self::Layered => Codec::Layered,
            Self::Folded(block) => {
                // Folding has a fixed cost for each block, which small blocks and weak signals do not earn back.
                let codec = Codec::Folded(within(block, folded::MAX_BLOCK)?);
                let size = Partition::new(codec.chunks(dim).largest(), block).largest();
                if size < 5 || signal_share * (size as f64) < 3.3 { Codec::Layered } else { codec }
            }
            Self::Paper(block) => {
                Codec::Paper(within(block.unwrap_or(paper::default_block(largest_snr)), paper::MAX_BLOCK)?)
            }
        })
    }
}

impl Codec {
    /// The largest block allowed, or 0 if there are no blocks.
    pub fn block(self) -> usize {
        match self {
            Self::Layered => 0,
            Self::Folded(block) | Self::Paper(block) => block,
        }
    }

    /// How a vector is cut into chunks, which are coded apart so that threads can share it.
    pub fn chunks(self, dim: usize) -> Partition {
        Partition::new(dim, if matches!(self, Self::Paper(_)) { 2048 } else { 16_384 })
    }

    /// The mean bits that a chunk loses by ending on a byte boundary.
    pub fn ending_bits(self) -> f64 {
        if matches!(self, Self::Paper(_)) { 3.5 } else { 4.5 }
    }

    /// The mean cost in bits of a typical coordinate, in a chunk of a given length.
    pub fn expected_bits(self, length: usize, snr: f64) -> f64 {
        let mean_size = |block: usize| length as f64 / length.div_ceil(block) as f64;
        match self {
            Self::Layered => layered::expected_bits(snr),
            Self::Folded(block) => folded::expected_bits(snr, mean_size(block)),
            Self::Paper(block) => paper::expected_bits(snr, mean_size(block)),
        }
    }

    /// Roughly the nanoseconds that encoding a coordinate takes. It only sizes the threads' tasks.
    pub fn effort(self, length: usize) -> usize {
        let size = |block: usize| Partition::new(length, block).largest();
        match self {
            Self::Layered => 8,
            Self::Folded(block) => 24 + (folded::expected_candidates(size(block)) / 32.0) as usize,
            Self::Paper(block) => 400 << size(block),
        }
    }
}

/// The methods' working memory. `x` and `y` are in noise standard deviations from the centre, and
/// `snr` is the signal's variance over the noise's.
#[derive(Default)]
pub struct Coders {
    layered: Quantizers,
    folded: Folded,
    pub paper: Paper,
    buffer: Vec<u8>,
}

impl Coders {
    /// Appends one chunk's payload to `out`.
    #[inline(always)]
    #[expect(clippy::too_many_arguments)]
    pub fn encode<S: Simd>(
        &mut self,
        simd: S,
        codec: Codec,
        coins: &Coins,
        x: &[f64],
        snr: &[f64],
        watch: &Watch,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let mut encoder = Encoder::new(&mut self.buffer);
        match codec {
            Codec::Layered => self.layered.encode(coins, x, snr, &mut encoder),
            Codec::Folded(block) => self.folded.encode(simd, coins, block, x, snr, &mut encoder),
            Codec::Paper(block) => {
                return simd.vectorize(
                    #[inline(always)]
                    || self.paper.encode(coins, block, x, snr, watch, out),
                );
            }
        }
        encoder.finish(out);
        Ok(())
    }

    #[inline(always)]
    pub fn decode<S: Simd>(
        &mut self,
        simd: S,
        codec: Codec,
        coins: &Coins,
        y: &mut [f64],
        snr: &[f64],
        payload: &[u8],
    ) -> Result<(), Damage> {
        let mut decoder = Decoder::new(payload);
        match codec {
            Codec::Layered => self.layered.decode(simd, coins, y, snr, &mut decoder),
            Codec::Folded(block) => self.folded.decode(simd, coins, block, y, snr, &mut decoder),
            Codec::Paper(block) => {
                self.paper.rebuild(coins, block, &paper::read_indices(block, snr, payload)?, y, snr);
                return Ok(());
            }
        }
        decoder.finish()
    }
}

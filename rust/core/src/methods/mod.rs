//! The methods, and the one place where a chunk is handed to them.

mod folded;
mod layered;
pub mod paper;
mod polar;

use fearless_simd::Simd;

use self::folded::Folded;
use self::layered::Quantizers;
use self::paper::Paper;
use self::polar::Polar;
use crate::coding::range::{Decoder, Encoder};
use crate::error::{Damage, Error};
use crate::format::Frame;
use crate::format::v1::chunks::{LATTICE_CHUNK, PAPER_CHUNK};
use crate::format::v1::{self, Kind};
use crate::format::v2;
use crate::partition::Partition;
use crate::random::coins::Coins;
use crate::workers::Watch;

/// How the channel is simulated. All are exact; they trade speed for bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// A dithered quantizer with a random step: the fastest.
    Layered,
    /// The Poisson argmin on a torus, in blocks of at most this size.
    Folded(usize),
    /// The Poisson argmin as published, in blocks of at most this size, or of one that suits the rate.
    Paper(Option<usize>),
    /// Binary digits of the output, drawn for a whole chunk at once: the fewest bits on long vectors.
    Polar,
}

/// The method that really runs, with its block size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Layered,
    Folded(usize),
    Paper(usize),
    Polar,
}

impl Method {
    /// Reads a method's name and block size, as users give them.
    ///
    /// # Errors
    /// If the name is unknown, or the method has no such block size.
    pub fn parse(name: &str, block: Option<usize>) -> Result<Self, Error> {
        let method = match (name, block) {
            ("folded", _) => Self::Folded(block.unwrap_or(v1::DEFAULT_FOLDED_BLOCK)),
            ("paper", _) => Self::Paper(block),
            ("layered", None) => Self::Layered,
            ("polar", None) => Self::Polar,
            ("layered" | "polar", _) => {
                return Err(Error::Setting(format!(
                    "block must be None for the {name} method, which has no blocks"
                )));
            }
            _ => {
                return Err(Error::Setting(format!(
                    "method must be 'folded', 'layered', 'paper' or 'polar', not {name:?}"
                )));
            }
        };
        Ok(method)
    }

    /// The frame of the method's messages. A method stays in the format that brought it in.
    pub(crate) fn frame(self, dim: usize, codec: Codec, scales: [&[f64]; 3]) -> Frame {
        let fingerprint = v1::fingerprint(dim, codec.block(), scales);
        let in_v1 = |kind| Frame::V1(v1::Frame::new(kind, fingerprint));
        match self {
            Self::Layered => in_v1(Kind::Layered),
            Self::Folded(_) => in_v1(Kind::Folded),
            Self::Paper(_) => in_v1(Kind::Paper),
            Self::Polar => Frame::V2(v1::Frame::with_header(v2::POLAR_HEADER, fingerprint)),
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
            Self::Polar => Codec::Polar,
            Self::Folded(block) => {
                let codec = Codec::Folded(within(block, folded::MAX_BLOCK)?);
                let size = Partition::new(codec.chunks(dim).largest(), block).largest();
                if v1::folding_pays(size, signal_share) { codec } else { Codec::Layered }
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
            Self::Layered | Self::Polar => 0,
            Self::Folded(block) | Self::Paper(block) => block,
        }
    }

    /// How a vector is cut into chunks, which are coded apart so that threads can share it.
    pub fn chunks(self, dim: usize) -> Partition {
        match self {
            Self::Layered | Self::Folded(_) => Partition::new(dim, LATTICE_CHUNK),
            Self::Paper(_) => Partition::new(dim, PAPER_CHUNK),
            Self::Polar => Partition::new(dim, v2::POLAR_CHUNK),
        }
    }

    /// The mean bits that a chunk loses by ending on a byte boundary, unless [`Self::expected_bits`] counts them.
    pub fn ending_bits(self) -> f64 {
        match self {
            Self::Layered | Self::Folded(_) => 4.5,
            Self::Paper(_) => 3.5,
            Self::Polar => 0.0,
        }
    }

    /// The mean cost in bits of a typical coordinate, in a chunk of a given length.
    pub fn expected_bits(self, length: usize, snr: f64) -> f64 {
        let mean_size = |block: usize| length as f64 / length.div_ceil(block) as f64;
        match self {
            Self::Layered => layered::expected_bits(snr),
            Self::Folded(block) => folded::expected_bits(snr, mean_size(block)),
            Self::Paper(block) => paper::expected_bits(snr, mean_size(block)),
            Self::Polar => polar::expected_bits(length, snr),
        }
    }

    /// Roughly the nanoseconds that encoding a coordinate takes. It only sizes the threads' tasks.
    pub fn effort(self, length: usize) -> usize {
        let size = |block: usize| Partition::new(length, block).largest();
        match self {
            Self::Layered => 8,
            Self::Polar => 20,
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
    polar: Polar,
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
            Codec::Polar => simd.vectorize(
                #[inline(always)]
                || self.polar.encode(simd, coins, x, snr, &mut encoder),
            ),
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
            Codec::Polar => self.polar.decode(simd, coins, y, snr, &mut decoder),
            Codec::Paper(block) => {
                self.paper.rebuild(coins, block, &paper::read_indices(block, snr, payload)?, y, snr);
                return Ok(());
            }
        }
        decoder.finish()
    }
}

//! A channel's settings and their limits.

use std::ops::Range;

use crate::error::Error;
use crate::format::{Frame, v1};
use crate::methods::{Codec, Method, paper};
use crate::partition::Partition;

/// The longest vector.
pub const MAX_DIM: usize = 1 << 31;
/// The most noise standard deviations that a value may lie from zero. There, neighbouring floats
/// are a thousandth of the noise apart.
pub const MAX_MAGNITUDE: f64 = (1u64 << 42) as f64;
/// Within this range of the noise, no decoded value overflows or loses precision to underflow.
const NOISE_RANGE: Range<f64> = 1e-250..1e250;

/// A setting that is one number, or one for each coordinate.
#[derive(Clone, Debug, PartialEq)]
pub struct PerCoordinate(Vec<f64>);

impl From<f64> for PerCoordinate {
    fn from(value: f64) -> Self {
        vec![value].into()
    }
}

impl From<Vec<f64>> for PerCoordinate {
    /// Equal settings get one spelling, since the frame's check covers their bits.
    fn from(mut values: Vec<f64>) -> Self {
        if values.windows(2).all(|pair| pair[0] == pair[1]) {
            values.truncate(1);
            values.shrink_to_fit();
        }
        for value in &mut values {
            *value += 0.0;
        }
        Self(values)
    }
}

impl PerCoordinate {
    /// One value if all coordinates share it, else one for each.
    #[must_use]
    pub fn values(&self) -> &[f64] {
        &self.0
    }

    pub(crate) fn at(&self, coordinate: usize) -> f64 {
        self.0[coordinate.min(self.0.len() - 1)]
    }

    /// Updates each of `values` with the setting of its coordinate, counted from `start`.
    #[inline(always)]
    pub(crate) fn apply(&self, start: usize, values: &mut [f64], update: impl Fn(f64, f64) -> f64) {
        if let [setting] = self.0[..] {
            for value in values {
                *value = update(*value, setting);
            }
        } else {
            for (value, &setting) in values.iter_mut().zip(&self.0[start..]) {
                *value = update(*value, setting);
            }
        }
    }

    fn refuse(&self, name: &str, coordinate: usize, problem: &str) -> Error {
        let position = if self.0.len() > 1 { format!("[{coordinate}]") } else { String::new() };
        Error::Setting(format!("{name}{position} {problem}"))
    }
}

/// Everything that sender and receiver must agree on.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The length of a vector.
    pub dim: usize,
    /// The standard deviation of `y - x`.
    pub noise_std: PerCoordinate,
    /// How far `x` usually lies from the centre. A wrong guess costs bits, never accuracy.
    pub signal_std: PerCoordinate,
    /// Where `x` usually lies.
    pub center: PerCoordinate,
    /// The key of the shared randomness.
    pub seed: u128,
    /// How the channel is simulated.
    pub method: Method,
    /// Whether messages carry a header and a check.
    pub framed: bool,
}

impl Settings {
    /// Framed messages by the default method, for a standard normal signal.
    #[must_use]
    pub fn new(dim: usize, noise_std: f64, seed: u128) -> Self {
        Self {
            dim,
            noise_std: noise_std.into(),
            signal_std: 1.0.into(),
            center: 0.0.into(),
            seed,
            method: Method::Folded(v1::DEFAULT_FOLDED_BLOCK),
            framed: true,
        }
    }

    fn named(&self) -> [(&'static str, &PerCoordinate); 3] {
        [("noise_std", &self.noise_std), ("signal_std", &self.signal_std), ("center", &self.center)]
    }

    /// How many coordinates must be looked at to see every combination of settings.
    fn distinct(&self) -> usize {
        self.named().iter().fold(1, |most, (_, setting)| most.max(setting.0.len()))
    }

    fn check(&self) -> Result<(), Error> {
        check_dim(self.dim)?;
        for (name, setting) in self.named() {
            if ![1, self.dim].contains(&setting.0.len()) {
                return Err(Error::Setting(format!(
                    "{name} has {} values, but dim is {}",
                    setting.0.len(),
                    self.dim
                )));
            }
        }
        for coordinate in 0..self.distinct() {
            let noise = self.noise_std.at(coordinate);
            if !NOISE_RANGE.contains(&noise) {
                let problem = format!(
                    "is {noise:?}; it must be positive, from {:?} to {:?}",
                    NOISE_RANGE.start, NOISE_RANGE.end
                );
                return Err(self.noise_std.refuse("noise_std", coordinate, &problem));
            }
            let signal = self.signal_std.at(coordinate);
            if signal < 0.0 {
                return Err(self.signal_std.refuse(
                    "signal_std",
                    coordinate,
                    &format!("is {signal:?}; it must not be negative"),
                ));
            }
            for (name, setting) in &self.named()[1..] {
                if !fits(setting.at(coordinate), noise) {
                    return Err(setting.refuse(name, coordinate, &misfit(setting.at(coordinate), noise)));
                }
            }
        }
        Ok(())
    }

    fn snr(&self, coordinate: usize) -> f64 {
        let ratio = self.signal_std.at(coordinate) / self.noise_std.at(coordinate);
        ratio * ratio
    }

    /// Checks the settings, and settles what runs.
    pub(crate) fn codec(&self) -> Result<Codec, Error> {
        self.check()?;
        let snrs = (0..self.distinct()).map(|coordinate| self.snr(coordinate));
        let (shares, largest) =
            snrs.fold((0.0, 0.0), |(sum, most), snr| (sum + snr / (1.0 + snr), snr.max(most)));
        let codec = self.method.codec(self.dim, shares / self.distinct() as f64, largest)?;
        if let Codec::Paper(block) = codec {
            self.check_paper(codec.chunks(self.dim), block)?;
        }
        Ok(codec)
    }

    /// Refuses settings under which the paper's search could not take even `x = center`.
    fn check_paper(&self, chunks: Partition, block: usize) -> Result<(), Error> {
        if let Some(flat) = (0..self.distinct()).find(|&coordinate| self.snr(coordinate) < 1e-100) {
            let problem = "must be positive for the paper method, whose search otherwise cannot stop; method='folded' allows 0";
            return Err(self.signal_std.refuse("signal_std", flat, problem));
        }
        for chunk in 0..if self.distinct() > 1 { chunks.parts } else { 1 } {
            let blocks = Partition::new(chunks.size(chunk), block);
            for coordinates in (0..blocks.parts).map(|block| blocks.range(block)) {
                let bits: f64 = coordinates
                    .map(|offset| paper::information(self.snr(chunks.start(chunk) + offset)))
                    .sum();
                if bits > paper::MAX_BITS {
                    return Err(Error::Setting(format!(
                        "block={block} holds {bits:.0} bits, so its index could pass 2**127; use a smaller block, or method='folded'"
                    )));
                }
            }
        }
        Ok(())
    }

    /// The frame around each message, unless messages are bare.
    pub(crate) fn frame(&self, codec: Codec) -> Option<Frame> {
        self.framed
            .then(|| self.method.frame(self.dim, codec, self.named().map(|(_, setting)| setting.values())))
    }
}

pub fn check_dim(dim: usize) -> Result<(), Error> {
    if (1..=MAX_DIM).contains(&dim) {
        Ok(())
    } else {
        Err(Error::Setting(format!("dim must be from 1 to {MAX_DIM}, not {dim}")))
    }
}

/// Whether noise of this size can be represented beside a value. It cannot beside NaN.
#[inline(always)]
pub fn fits(value: f64, noise_std: f64) -> bool {
    value.abs() <= MAX_MAGNITUDE * noise_std
}

/// Why a value does not fit, as the rest of a sentence about it.
pub fn misfit(value: f64, noise_std: f64) -> String {
    if value.is_finite() {
        let limit = MAX_MAGNITUDE * noise_std;
        format!(
            "is {value:?}, too large for a noise_std of {noise_std:?} to be represented beside it; the limit is {limit:.3e}"
        )
    } else {
        format!("is {value}; it must be finite")
    }
}

//! The channel: from vectors to messages and back.
//!
//! A piece is one chunk of one row. Pieces are coded apart and numbered row by row, so the same
//! tasks serve a long vector and a batch of short ones, and threads never change the bytes.

mod indices;
pub mod rate;
pub mod settings;

use std::cell::Cell;
use std::ops::Range;

use fearless_simd::{Simd, dispatch};

use self::settings::{Settings, fits, misfit};
use crate::error::{Damage, Error};
use crate::format::Frame;
use crate::format::v1::chunks;
use crate::methods::{Codec, Coders};
use crate::partition::Partition;
use crate::random::coins::Seed;
use crate::simd;
use crate::workers::{Watch, Workers};

/// The work in one task, in the nanoseconds of [`Codec::effort`]: enough to be worth a thread.
const TASK_EFFORT: usize = 150_000;
/// The fixed effort of a piece.
const PIECE_EFFORT: usize = 200;
/// Tasks encoded before their bytes are handed over, which bounds the memory held.
const WAVE: usize = 256;

/// Vectors to encode, in any storage.
pub trait Rows: Sync {
    /// Copies part of a row, from coordinate `start` on.
    fn read(&self, row: usize, start: usize, out: &mut [f64]);
}

/// One vector.
impl Rows for &[f64] {
    fn read(&self, _: usize, start: usize, out: &mut [f64]) {
        out.copy_from_slice(&self[start..][..out.len()]);
    }
}

/// Byte strings, end to end.
#[derive(Default)]
pub struct Encoded {
    /// The bytes. Those past the last end start a string that the next delivery continues.
    pub bytes: Vec<u8>,
    /// Where each string ends.
    pub ends: Vec<usize>,
}

impl Encoded {
    /// The strings that end here.
    pub fn strings(&self) -> impl Iterator<Item = &[u8]> {
        self.ends.iter().scan(0, |start, &end| Some(&self.bytes[std::mem::replace(start, end)..end]))
    }
}

/// A thread's working memory.
#[derive(Default)]
struct Scratch {
    coders: Coders,
    x: Vec<f64>,
    snr: Vec<f64>,
}

/// Lends the thread's scratch, which is kept because a short message costs less than allocating it.
fn with_scratch<R>(work: impl FnOnce(&mut Scratch) -> R) -> R {
    thread_local!(static KEPT: Cell<Option<Box<Scratch>>> = const { Cell::new(None) });
    let mut scratch = KEPT.take().unwrap_or_default();
    let result = work(&mut scratch);
    KEPT.set(Some(scratch));
    result
}

/// An exact Gaussian channel. It holds no state that a message changes.
pub struct Channel {
    settings: Settings,
    seed: Seed,
    codec: Codec,
    chunks: Partition,
    frame: Option<Frame>,
    pieces_per_task: usize,
}

impl Channel {
    /// # Errors
    /// If a setting is out of range.
    pub fn new(settings: Settings) -> Result<Self, Error> {
        let codec = settings.codec()?;
        let chunks = codec.chunks(settings.dim);
        let effort = PIECE_EFFORT + chunks.largest() * codec.effort(chunks.largest());
        Ok(Self {
            seed: Seed::new(settings.seed),
            codec,
            chunks,
            frame: settings.frame(codec),
            pieces_per_task: TASK_EFFORT.div_ceil(effort),
            settings,
        })
    }

    /// The settings that made it.
    #[must_use]
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Encodes one vector on the calling thread.
    ///
    /// # Errors
    /// If `x` has the wrong length, or an entry that cannot be sent.
    pub fn encode_one(&self, x: &[f64], stream: u64) -> Result<Vec<u8>, Error> {
        if x.len() != self.settings.dim {
            return Err(Error::Setting(format!(
                "x has {} values, but dim is {}",
                x.len(),
                self.settings.dim
            )));
        }
        let mut message = Vec::new();
        self.encode(&x, &[stream], &Workers::default(), &mut |part| {
            message.extend(part.bytes);
            Ok(())
        })?;
        Ok(message)
    }

    /// Decodes one message on the calling thread.
    ///
    /// # Errors
    /// If the message cannot be trusted.
    pub fn decode_one(&self, message: &[u8], stream: u64) -> Result<Vec<f64>, Error> {
        let mut y = vec![0.0; self.settings.dim];
        match self.decode(&[message], &[stream], &Workers::default(), &mut y)?.first() {
            Some(&(_, damage)) => Err(damage.into()),
            None => Ok(y),
        }
    }

    /// Encodes one row for each stream, and delivers the messages in order, a few megabytes at a time.
    ///
    /// # Errors
    /// The first entry that cannot be sent, an interruption, or what `deliver` returns.
    pub fn encode(
        &self,
        x: &dyn Rows,
        streams: &[u64],
        workers: &Workers,
        deliver: &mut dyn FnMut(Encoded) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut tasks = self.tasks(streams.len());
        let (mut piece, mut writer) = (0, None);
        while tasks.len() > 0 {
            let coded = workers.map(tasks.by_ref().take(WAVE), |pieces, watch| {
                with_scratch(|scratch| dispatch!(simd::level(), simd => self.encode_pieces(simd, x, streams, pieces, scratch, watch)))
            })?;
            let mut out = Encoded::default();
            out.bytes.reserve(coded.iter().map(|task| task.bytes.len() + 8 * task.ends.len()).sum());
            for payload in coded.iter().flat_map(Encoded::strings) {
                let (row, chunk) = self.locate(piece);
                let last = chunk + 1 == self.chunks.parts;
                if let (Some(frame), 0) = (self.frame, chunk) {
                    writer = Some(frame.begin(&self.seed, streams[row], &mut out.bytes));
                }
                if !last {
                    chunks::put_length(&mut out.bytes, payload.len());
                }
                out.bytes.extend_from_slice(payload);
                if last {
                    if let Some(writer) = writer.take() {
                        writer.finish(&mut out.bytes);
                    }
                    out.ends.push(out.bytes.len());
                }
                piece += 1;
            }
            if let Some(writer) = &mut writer {
                writer.leave_buffer(&out.bytes);
            }
            deliver(out)?;
        }
        Ok(())
    }

    /// Decodes messages into the rows of `y`. Lists those that cannot be trusted, whose rows
    /// then hold nothing of use.
    ///
    /// # Errors
    /// If it is interrupted.
    ///
    /// # Panics
    /// Unless there is one stream and one row of `y` for each message.
    pub fn decode(
        &self,
        messages: &[&[u8]],
        streams: &[u64],
        workers: &Workers,
        mut y: &mut [f64],
    ) -> Result<Vec<(usize, Damage)>, Error> {
        assert_eq!((streams.len(), y.len()), (messages.len(), messages.len() * self.settings.dim));
        let open = |row: usize| self.open(messages[row], streams[row]);
        // A long message is opened once, here. Short ones are opened by the threads.
        let long_rows = if self.chunks.parts > 1 { messages.len() } else { 0 };
        let opened: Vec<_> = (0..long_rows).map(|row| chunks::split(open(row)?, self.chunks.parts)).collect();
        let payload = |row: usize, chunk: usize| match opened.get(row) {
            Some(Ok(chunks)) => Ok(chunks[chunk]),
            Some(Err(damage)) => Err(*damage),
            None => open(row),
        };
        let tasks = self.tasks(messages.len()).map(|pieces| {
            let length = self.offset(pieces.end) - self.offset(pieces.start);
            (pieces, y.split_off_mut(..length).expect("y has room for every piece"))
        });
        let damaged = workers.map(tasks, |(pieces, y), _| {
            Ok(with_scratch(|scratch| dispatch!(simd::level(), simd => self.decode_pieces(simd, &payload, streams, pieces, scratch, y))))
        })?;
        let mut damaged = damaged.concat();
        damaged.dedup_by_key(|(row, _)| *row);
        Ok(damaged)
    }

    fn open<'m>(&self, message: &'m [u8], stream: u64) -> Result<&'m [u8], Damage> {
        self.frame.map_or(Ok(message), |frame| frame.open(&self.seed, stream, message))
    }

    fn tasks(&self, rows: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
        let (pieces, step) = (rows * self.chunks.parts, self.pieces_per_task);
        (0..pieces).step_by(step).map(move |first| first..pieces.min(first + step))
    }

    /// A piece's row and chunk.
    fn locate(&self, piece: usize) -> (usize, usize) {
        (piece / self.chunks.parts, piece % self.chunks.parts)
    }

    /// Where a piece starts among the coordinates of all rows.
    fn offset(&self, piece: usize) -> usize {
        let (row, chunk) = self.locate(piece);
        row * self.settings.dim + self.chunks.start(chunk)
    }

    #[inline(always)]
    fn fill_snr(&self, chunk: usize, snr: &mut Vec<f64>) {
        let (start, Settings { signal_std, noise_std, .. }) = (self.chunks.start(chunk), &self.settings);
        let squared_ratio = |signal: f64, noise: f64| (signal / noise) * (signal / noise);
        snr.resize(self.chunks.size(chunk), 0.0);
        if let ([signal], [noise]) = (signal_std.values(), noise_std.values()) {
            return snr.fill(squared_ratio(*signal, *noise));
        }
        signal_std.apply(start, snr, |_, signal| signal);
        noise_std.apply(start, snr, squared_ratio);
    }

    /// Reads a chunk, checks it, and puts it in noise standard deviations from the centre.
    #[inline(always)]
    fn standardize(
        &self,
        rows: &dyn Rows,
        row: usize,
        chunk: usize,
        Scratch { x, snr: misfits, .. }: &mut Scratch,
    ) -> Result<(), Error> {
        let (start, Settings { center, noise_std, .. }) = (self.chunks.start(chunk), &self.settings);
        x.resize(self.chunks.size(chunk), 0.0);
        rows.read(row, start, x);
        misfits.clone_from(x);
        noise_std.apply(start, misfits, |x, noise| if fits(x, noise) { 0.0 } else { 1.0 });
        if misfits.iter().fold(0, |any, misfit| any | misfit.to_bits()) != 0 {
            let first = misfits.iter().take_while(|&&misfit| misfit == 0.0).count();
            return Err(Error::Input {
                row,
                coordinate: start + first,
                problem: misfit(x[first], noise_std.at(start + first)),
            });
        }
        center.apply(start, x, |x, center| x - center);
        noise_std.apply(start, x, |x, noise| x / noise);
        Ok(())
    }

    /// Undoes [`Self::standardize`].
    #[inline(always)]
    fn restore(&self, chunk: usize, y: &mut [f64]) {
        self.settings.noise_std.apply(self.chunks.start(chunk), y, |y, noise| y * noise);
        self.settings.center.apply(self.chunks.start(chunk), y, |y, center| y + center);
    }

    #[inline(always)]
    fn encode_pieces<S: Simd>(
        &self,
        simd: S,
        x: &dyn Rows,
        streams: &[u64],
        pieces: Range<usize>,
        scratch: &mut Scratch,
        watch: &Watch,
    ) -> Result<Encoded, Error> {
        let mut out = Encoded::default();
        for piece in pieces {
            let (row, chunk) = self.locate(piece);
            self.standardize(x, row, chunk, scratch)?;
            self.fill_snr(chunk, &mut scratch.snr);
            let coins = self.seed.coins(streams[row], chunk);
            let coded = scratch.coders.encode(
                simd,
                self.codec,
                &coins,
                &scratch.x,
                &scratch.snr,
                watch,
                &mut out.bytes,
            );
            coded.map_err(|error| error.located(row, self.chunks.start(chunk)))?;
            out.ends.push(out.bytes.len());
        }
        Ok(out)
    }

    #[inline(always)]
    fn decode_pieces<'m, S: Simd>(
        &self,
        simd: S,
        payload: &impl Fn(usize, usize) -> Result<&'m [u8], Damage>,
        streams: &[u64],
        pieces: Range<usize>,
        scratch: &mut Scratch,
        y: &mut [f64],
    ) -> Vec<(usize, Damage)> {
        let (mut damaged, origin) = (Vec::new(), self.offset(pieces.start));
        for piece in pieces {
            let (row, chunk) = self.locate(piece);
            let y = &mut y[self.offset(piece) - origin..][..self.chunks.size(chunk)];
            let decoded = match payload(row, chunk) {
                Ok(payload) => {
                    self.fill_snr(chunk, &mut scratch.snr);
                    scratch.coders.decode(
                        simd,
                        self.codec,
                        &self.seed.coins(streams[row], chunk),
                        y,
                        &scratch.snr,
                        payload,
                    )
                }
                Err(damage) => Err(damage),
            };
            if let Err(damage) = decoded {
                damaged.push((row, damage));
                continue;
            }
            self.restore(chunk, y);
        }
        damaged
    }
}

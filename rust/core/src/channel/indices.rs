//! The paper method's pieces: the indices in a message, and the candidates that indices name.

use super::{Channel, with_scratch};
use crate::coding::zipf::MAX_VALUE;
use crate::error::Error;
use crate::format::v1::chunks;
use crate::methods::{Codec, paper};

impl Channel {
    fn paper_block(&self) -> Result<usize, Error> {
        match self.codec {
            Codec::Paper(block) => Ok(block),
            _ => Err(Error::Setting("only method='paper' has indices and candidates to show".into())),
        }
    }

    /// The index that the encoder chose for each block.
    ///
    /// # Errors
    /// If the method is another, or the message cannot be trusted.
    pub fn indices(&self, message: &[u8], stream: u64) -> Result<Vec<u128>, Error> {
        let (block, mut indices, mut snr) = (self.paper_block()?, Vec::new(), Vec::new());
        for (chunk, payload) in
            chunks::split(self.open(message, stream)?, self.chunks.parts)?.into_iter().enumerate()
        {
            self.fill_snr(chunk, &mut snr);
            indices.extend(paper::read_indices(block, &snr, payload)?);
        }
        Ok(indices)
    }

    /// The vector whose blocks are the shared candidates with these indices.
    ///
    /// # Errors
    /// If the method is another, or there is not one index in range for each block.
    pub fn candidates(&self, mut indices: &[u128], stream: u64) -> Result<Vec<f64>, Error> {
        let block = self.paper_block()?;
        let blocks = |chunk| self.chunks.size(chunk).div_ceil(block);
        let needed: usize = (0..self.chunks.parts).map(blocks).sum();
        if indices.len() != needed || !indices.iter().all(|index| (1..=MAX_VALUE).contains(index)) {
            return Err(Error::Setting(format!(
                "indices must be {needed} integers from 1 to 2**127 - 1, one for each block"
            )));
        }
        let mut y = vec![0.0; self.settings.dim];
        with_scratch(|scratch| {
            for chunk in 0..self.chunks.parts {
                let (own, y) = (
                    indices.split_off(..blocks(chunk)).unwrap_or_default(),
                    &mut y[self.chunks.range(chunk)],
                );
                self.fill_snr(chunk, &mut scratch.snr);
                scratch.coders.paper.rebuild(&self.seed.coins(stream, chunk), block, own, y, &scratch.snr);
                self.restore(chunk, y);
            }
        });
        Ok(y)
    }
}

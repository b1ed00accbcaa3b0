//! The Zipf prefix code.

use fedshrink_core::{BitReader, BitWriter};
use pyo3::prelude::*;

use crate::running::{DecodeError, to_python};

#[pyclass(frozen, module = "fedshrink._core")]
pub struct Zipf(fedshrink_core::Zipf);

#[pymethods]
impl Zipf {
    #[new]
    fn new(exponent: f64) -> PyResult<Self> {
        fedshrink_core::Zipf::new(exponent).map(Self).map_err(to_python)
    }

    fn encode(&self, values: Vec<u128>) -> PyResult<(Vec<u8>, usize)> {
        let mut bytes = Vec::new();
        let mut writer = BitWriter::new(&mut bytes);
        values.into_iter().try_for_each(|value| self.0.put(&mut writer, value)).map_err(to_python)?;
        let bits = writer.position();
        Ok((bytes, bits))
    }

    fn decode(&self, data: &[u8], count: usize, start: usize) -> PyResult<(Vec<u128>, usize)> {
        let mut reader = BitReader::new(data, start);
        let cut_short =
            |read| DecodeError::new_err(format!("the data ends after {read} of {count} codewords"));
        let values = (0..count)
            .map(|read| self.0.get(&mut reader).map_err(|_| cut_short(read)))
            .collect::<PyResult<_>>()?;
        Ok((values, reader.position() - start))
    }
}

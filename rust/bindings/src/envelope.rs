//! Clients' messages, a batch at a time.
#![expect(clippy::needless_pass_by_value)]

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyBytes;

use crate::running::to_python;

pub type Strings<'py> = Vec<Bound<'py, PyBytes>>;

pub fn check_rows(name: &str, found: usize, rows: usize) -> PyResult<()> {
    if found == rows {
        return Ok(());
    }
    Err(PyValueError::new_err(format!("{name} must have a row for each of {rows} streams, not {found}")))
}

/// Seals and opens the clients' messages of one round.
///
/// `key`, from 0 to 2**128 - 1, must differ between any two rounds or plans. Every array is a
/// `uint64` array in C order, and anything else raises `TypeError`.
#[pyclass(frozen, module = "fedshrink._core")]
pub struct Envelope(fedshrink_core::Envelope);

#[pymethods]
impl Envelope {
    #[new]
    fn new(key: u128) -> Self {
        Self(fedshrink_core::Envelope::new(key))
    }

    /// The stream of each of the names in `clients`, as an array.
    fn streams<'py>(&self, py: Python<'py>, clients: Vec<PyBackedStr>) -> Bound<'py, PyArray1<u64>> {
        PyArray1::from_iter(py, clients.iter().map(|client| self.0.stream(client)))
    }

    /// A message for each of `streams`, which holds its row of `counts` and its entry of `payloads`.
    ///
    /// Raises `ValueError` if a count is 2**53 or more, or the arguments differ in length.
    fn seal<'py>(
        &self,
        streams: PyReadonlyArray1<'py, u64>,
        counts: PyReadonlyArray2<u64>,
        payloads: Strings,
    ) -> PyResult<Strings<'py>> {
        check_rows("counts", counts.shape()[0], streams.len())?;
        check_rows("payloads", payloads.len(), streams.len())?;
        let rows =
            streams.as_slice()?.iter().zip(counts.as_slice()?.chunks(counts.shape()[1])).zip(&payloads);
        rows.map(|((&stream, counts), payload)| {
            Ok(PyBytes::new(
                streams.py(),
                &self.0.seal(stream, counts, payload.as_bytes()).map_err(to_python)?,
            ))
        })
        .collect()
    }

    /// Opens one of `messages` for each of `streams`, and fills its row of `counts`.
    ///
    /// Returns the payloads, and the position and reason of each message that cannot be trusted.
    /// Such a message gets counts of 0 and an empty payload.
    fn open<'py>(
        &self,
        streams: PyReadonlyArray1<'py, u64>,
        messages: Strings,
        mut counts: PyReadwriteArray2<u64>,
    ) -> PyResult<(Strings<'py>, Vec<(usize, String)>)> {
        check_rows("counts", counts.shape()[0], streams.len())?;
        check_rows("messages", messages.len(), streams.len())?;
        let (columns, mut damaged) = (counts.shape()[1], Vec::new());
        let rows = streams.as_slice()?.iter().zip(counts.as_slice_mut()?.chunks_mut(columns)).zip(&messages);
        let payloads = rows.enumerate().map(|(row, ((&stream, counts), message))| {
            let payload = self.0.open(stream, message.as_bytes(), counts).unwrap_or_else(|damage| {
                damaged.push((row, damage.to_string()));
                counts.fill(0);
                &[]
            });
            PyBytes::new(streams.py(), payload)
        });
        Ok((payloads.collect(), damaged))
    }
}

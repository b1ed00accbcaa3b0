//! Clients' messages in format 2, a batch at a time.
#![expect(clippy::needless_pass_by_value)]

use std::ops::Range;

use numpy::{Element, PyArray2, PyArrayMethods, PyReadonlyArray1, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::envelope::{Strings, check_rows};
use crate::running::to_python;

type Matrix<'py, T> = Bound<'py, PyArray2<T>>;
type Opened<'py> = (Strings<'py>, Strings<'py>, Vec<(usize, String)>);

/// The number of columns of a matrix, which must have these rows and be in C order.
fn width<T: Element>(name: &str, matrix: &Matrix<T>, rows: usize) -> PyResult<usize> {
    check_rows(name, matrix.shape()[0], rows)?;
    if !matrix.is_c_contiguous() {
        return Err(PyTypeError::new_err(format!("{name} must be in C order")));
    }
    Ok(matrix.shape()[1])
}

/// Checks the fields, and borrows each that takes room in a message, with its width.
fn borrow_fields<'py, B>(
    fields: &[Matrix<'py, i64>],
    rows: usize,
    borrow: impl Fn(&Matrix<'py, i64>) -> PyResult<B>,
) -> PyResult<Vec<(B, usize)>> {
    let mut borrowed = Vec::new();
    for field in fields {
        let width = width("each field", field, rows)?;
        if !field.is_empty() {
            borrowed.push((borrow(field)?, width));
        }
    }
    Ok(borrowed)
}

fn span(row: usize, width: usize) -> Range<usize> {
    row * width..(row + 1) * width
}

/// Seals and opens the clients' format-2 messages of one round, or of a pilot if `pilot` is true.
///
/// `key`, from 0 to 2**128 - 1, must differ between any two rounds or plans. Streams and counts are
/// `uint64` arrays and fields are `int64` matrices, all in C order; anything else raises `TypeError`.
#[pyclass(frozen, module = "fedshrink._core")]
pub struct Parcel(fedshrink_core::Parcel);

#[pymethods]
impl Parcel {
    #[new]
    fn new(key: u128, pilot: bool) -> Self {
        Self(fedshrink_core::Parcel::new(key, pilot))
    }

    /// A message for each of `streams`, which holds its row of `counts` and of each of `fields`, and its
    /// entries of `notes` and `payloads`. If `notes` is empty, no message has a note.
    ///
    /// Raises `ValueError` if the lengths differ, or a count is 2**53 or more.
    fn seal<'py>(
        &self,
        streams: PyReadonlyArray1<'py, u64>,
        counts: Matrix<'py, u64>,
        fields: Vec<Matrix<'py, i64>>,
        notes: Strings,
        payloads: Strings,
    ) -> PyResult<Strings<'py>> {
        let (py, streams) = (streams.py(), streams.as_slice()?);
        let columns = width("counts", &counts, streams.len())?;
        check_rows("payloads", payloads.len(), streams.len())?;
        if !notes.is_empty() {
            check_rows("notes", notes.len(), streams.len())?;
        }
        let counts = counts.try_readonly()?;
        let counts = counts.as_slice()?;
        let fields = borrow_fields(&fields, streams.len(), |field| Ok(field.try_readonly()?))?;
        let fields = fields
            .iter()
            .map(|(field, width)| Ok((field.as_slice()?, *width)))
            .collect::<PyResult<Vec<_>>>()?;
        let messages = streams.iter().zip(&payloads).enumerate().map(|(row, (&stream, payload))| {
            let fields = fields.iter().map(|&(field, width)| &field[span(row, width)]);
            let note = notes.get(row).map_or(&[][..], PyBytesMethods::as_bytes);
            let message = self.0.seal(stream, &counts[span(row, columns)], fields, note, payload.as_bytes());
            Ok(PyBytes::new(py, &message.map_err(to_python)?))
        });
        messages.collect()
    }

    /// Opens one of `messages` for each of `streams`, and fills its row of `counts` and of each of `fields`.
    ///
    /// Returns the notes, the payloads, and the position and reason of each message that cannot be
    /// trusted. Such a message gets zeros and empty bytes. Raises `ValueError` if the lengths differ.
    fn open<'py>(
        &self,
        streams: PyReadonlyArray1<'py, u64>,
        messages: Strings,
        counts: Matrix<'py, u64>,
        fields: Vec<Matrix<'py, i64>>,
    ) -> PyResult<Opened<'py>> {
        let (py, streams) = (streams.py(), streams.as_slice()?);
        let columns = width("counts", &counts, streams.len())?;
        check_rows("messages", messages.len(), streams.len())?;
        let mut counts = counts.try_readwrite()?;
        let counts = counts.as_slice_mut()?;
        let mut fields = borrow_fields(&fields, streams.len(), |field| Ok(field.try_readwrite()?))?;
        let mut fields = fields
            .iter_mut()
            .map(|(field, width)| Ok((field.as_slice_mut()?, *width)))
            .collect::<PyResult<Vec<_>>>()?;
        let (mut notes, mut payloads, mut damaged) = (Vec::new(), Vec::new(), Vec::new());
        for (row, (&stream, message)) in streams.iter().zip(&messages).enumerate() {
            let counts = &mut counts[span(row, columns)];
            let rows = fields.iter_mut().map(|(field, width)| &mut field[span(row, *width)]);
            let (note, payload) =
                self.0.open(stream, message.as_bytes(), counts, rows).unwrap_or_else(|damage| {
                    damaged.push((row, damage.to_string()));
                    counts.fill(0);
                    for (field, width) in &mut fields {
                        field[span(row, *width)].fill(0);
                    }
                    (&[], &[])
                });
            notes.push(PyBytes::new(py, note));
            payloads.push(PyBytes::new(py, payload));
        }
        Ok((notes, payloads, damaged))
    }
}

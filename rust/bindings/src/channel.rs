//! The channel and its rates.

use fedshrink_core::{Encoded, Error, Method, Settings};
use numpy::{PyArray1, PyReadonlyArray1, PyReadwriteArray1, PyReadwriteArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};

use crate::arrays::with_rows;
use crate::running::{run, to_python};

type Vector<'py> = Bound<'py, PyArray1<f64>>;

#[pyclass(frozen, module = "fedshrink._core")]
pub struct Channel(fedshrink_core::Channel);

/// Gathers deliveries into messages.
#[derive(Default)]
struct Gathered {
    messages: Vec<Py<PyAny>>,
    /// A message that spans deliveries grows in an `io.BytesIO`, which gives up its bytes uncopied.
    unfinished: Option<Py<PyAny>>,
}

impl Gathered {
    fn add(&mut self, py: Python, delivery: &Encoded) -> PyResult<()> {
        for string in delivery.strings() {
            let bytes = PyBytes::new(py, string);
            self.messages.push(match self.unfinished.take() {
                Some(buffer) => buffer
                    .call_method1(py, "write", (bytes,))
                    .and_then(|_| buffer.call_method0(py, "getvalue"))?,
                None => bytes.into_any().unbind(),
            });
        }
        let rest = &delivery.bytes[delivery.ends.last().copied().unwrap_or(0)..];
        if !rest.is_empty() {
            let buffer = self
                .unfinished
                .take()
                .map_or_else(|| py.import("io")?.call_method0("BytesIO").map(Bound::unbind), Ok)?;
            buffer.call_method1(py, "write", (PyBytes::new(py, rest),))?;
            self.unfinished = Some(buffer);
        }
        Ok(())
    }
}

impl Channel {
    fn messages(
        &self,
        x: &Bound<PyAny>,
        streams: &[u64],
        threads: usize,
        entry: impl Fn(usize, usize) -> String,
    ) -> PyResult<Vec<Py<PyAny>>> {
        // Each delivery waits for the next, so that a short job never takes the GIL midway.
        let (mut gathered, mut latest) = (Gathered::default(), None);
        let outcome = with_rows(x, |rows| {
            run(x.py(), threads, |workers, interpreter| {
                self.0.encode(rows, streams, workers, &mut |delivery| {
                    latest
                        .replace(delivery)
                        .map_or(Ok(()), |earlier| interpreter.attach(|py| gathered.add(py, &earlier)))
                })
            })
        })?;
        outcome.map_err(|error| match error {
            Error::Input { row, coordinate, problem } => {
                PyValueError::new_err(format!("{} {problem}", entry(row, coordinate)))
            }
            other => to_python(other),
        })?;
        gathered.add(x.py(), &latest.unwrap_or_default())?;
        Ok(gathered.messages)
    }
}

#[pymethods]
impl Channel {
    #[new]
    fn new(
        dim: usize,
        scales: [PyReadonlyArray1<f64>; 3],
        seed: u128,
        method: &str,
        block: Option<usize>,
        framed: bool,
    ) -> PyResult<Self> {
        let [noise_std, signal_std, center] = scales.map(|values| values.as_array().to_vec().into());
        let method = Method::parse(method, block).map_err(to_python)?;
        let settings = Settings { dim, noise_std, signal_std, center, seed, method, framed };
        fedshrink_core::Channel::new(settings).map(Self).map_err(to_python)
    }

    fn scale<'py>(&self, py: Python<'py>, which: usize) -> Vector<'py> {
        let Settings { noise_std, signal_std, center, .. } = self.0.settings();
        PyArray1::from_slice(py, [noise_std, signal_std, center][which % 3].values())
    }

    fn encode(&self, x: &Bound<PyAny>, stream: u64, threads: usize) -> PyResult<Option<Py<PyAny>>> {
        Ok(self.messages(x, &[stream], threads, |_, coordinate| format!("x[{coordinate}]"))?.pop())
    }

    #[expect(clippy::needless_pass_by_value)]
    fn encode_batch(
        &self,
        x: &Bound<PyAny>,
        streams: PyReadonlyArray1<u64>,
        threads: usize,
    ) -> PyResult<Vec<Py<PyAny>>> {
        self.messages(x, streams.as_slice()?, threads, |row, coordinate| format!("X[{row}, {coordinate}]"))
    }

    fn decode(
        &self,
        py: Python,
        message: &[u8],
        stream: u64,
        threads: usize,
        mut y: PyReadwriteArray1<f64>,
    ) -> PyResult<()> {
        let y = y.as_slice_mut()?;
        let damaged = run(py, threads, |workers, _| self.0.decode(&[message], &[stream], workers, y))?
            .map_err(to_python)?;
        damaged.first().map_or(Ok(()), |&(_, damage)| Err(to_python(damage.into())))
    }

    fn indices(&self, message: &[u8], stream: u64) -> PyResult<Vec<u128>> {
        self.0.indices(message, stream).map_err(to_python)
    }

    #[expect(clippy::needless_pass_by_value)]
    fn candidates<'py>(&self, py: Python<'py>, indices: Vec<u128>, stream: u64) -> PyResult<Vector<'py>> {
        Ok(PyArray1::from_vec(py, py.detach(|| self.0.candidates(&indices, stream)).map_err(to_python)?))
    }

    /// Lists the rows that cannot be trusted, with the reason.
    #[expect(clippy::needless_pass_by_value)]
    fn decode_batch(
        &self,
        messages: &Bound<PyList>,
        streams: PyReadonlyArray1<u64>,
        threads: usize,
        mut y: PyReadwriteArray2<f64>,
    ) -> PyResult<Vec<(usize, String)>> {
        let held: Vec<Bound<PyBytes>> = messages.extract()?;
        let (bytes, streams, y) = (
            held.iter().map(PyBytesMethods::as_bytes).collect::<Vec<_>>(),
            streams.as_slice()?,
            y.as_slice_mut()?,
        );
        let damaged = run(messages.py(), threads, |workers, _| self.0.decode(&bytes, streams, workers, y))?
            .map_err(to_python)?;
        Ok(damaged.into_iter().map(|(row, damage)| (row, damage.to_string())).collect())
    }
}

#[pyfunction]
pub fn expected_bits(method: &str, block: Option<usize>, dim: usize, snr: f64) -> PyResult<f64> {
    Method::parse(method, block)
        .and_then(|method| fedshrink_core::expected_bits(method, dim, snr))
        .map_err(to_python)
}

#[pyfunction]
pub fn snr_for_bits(method: &str, block: Option<usize>, dim: usize, bits: f64) -> PyResult<f64> {
    Method::parse(method, block)
        .and_then(|method| fedshrink_core::snr_for_bits(method, dim, bits))
        .map_err(to_python)
}

//! Runs the core without the GIL, and turns its errors into Python's.

use std::cell::Cell;

use fedshrink_core::{Error, Workers};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pyo3::create_exception!(
    fedshrink,
    DecodeError,
    PyValueError,
    "A message cannot be trusted: it is damaged, cut short, or was made under other settings."
);

pub fn to_python(error: Error) -> PyErr {
    match error {
        Error::Damaged(damage) => DecodeError::new_err(format!("cannot decode the message: {damage}")),
        other => PyValueError::new_err(other.to_string()),
    }
}

/// Holds the Python exception, such as Ctrl-C, that stopped a job.
#[derive(Default)]
pub struct Interpreter(Cell<Option<PyErr>>);

impl Interpreter {
    /// Takes the GIL for a moment. An exception stops the job, and is raised when it ends.
    pub fn attach(&self, work: impl FnOnce(Python) -> PyResult<()>) -> Result<(), Error> {
        Python::attach(work).map_err(|exception| {
            self.0.set(Some(exception));
            Error::Interrupted
        })
    }
}

/// Runs a job that Ctrl-C can stop. The outer result holds a Python exception that stopped it.
pub fn run<R: Send>(
    py: Python,
    threads: usize,
    job: impl FnOnce(&Workers, &Interpreter) -> Result<R, Error> + Send,
) -> PyResult<Result<R, Error>> {
    py.detach(|| {
        let interpreter = Interpreter::default();
        #[expect(
            clippy::redundant_closure_for_method_calls,
            reason = "the method is not generic over the lifetime"
        )]
        let interrupted = || interpreter.attach(|py| py.check_signals()).is_err();
        let result = job(&Workers::new(threads, &interrupted), &interpreter);
        interpreter.0.take().map_or(Ok(result), Err)
    })
}

//! Reads arrays where they lie, whatever their strides, so that a long vector is never copied.

use fedshrink_core::Rows;
use numpy::ndarray::{ArrayView2, ArrayViewMut1, Axis, Ix1};
use numpy::{PyArrayDyn, PyArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

struct Matrix<'a, T, F>(ArrayView2<'a, T>, F);

impl<T: Copy + Sync, F: Fn(T) -> f64 + Sync> Rows for Matrix<'_, T, F> {
    fn read(&self, row: usize, start: usize, out: &mut [f64]) {
        let source = self.0.row(row).slice_axis_move(Axis(0), (start..start + out.len()).into());
        ArrayViewMut1::from(out).zip_mut_with(&source, |out, &value| *out = self.1(value));
    }
}

/// Lends a matrix as rows, or a vector as one row.
pub fn with_rows<R>(array: &Bound<PyAny>, work: impl FnOnce(&dyn Rows) -> PyResult<R>) -> PyResult<R> {
    macro_rules! try_types {
        ($($element:ty),*) => {$(
            if let Ok(array) = array.cast::<PyArrayDyn<$element>>() {
                let array = array.try_readonly()?;
                let view = array.as_array();
                let matrix = match view.view().into_dimensionality::<Ix1>() {
                    Ok(vector) => Ok(vector.insert_axis(Axis(0))),
                    Err(_) => view.view().into_dimensionality(),
                };
                if let Ok(matrix) = matrix {
                    #[allow(clippy::cast_lossless, clippy::unnecessary_cast)]
                    return work(&Matrix(matrix, |value: $element| value as f64));
                }
            }
        )*};
    }
    try_types!(f64, f32, i64, i32, i16, i8, u64, u32, u16, u8);
    Err(PyTypeError::new_err("expected a vector or matrix of native floats or integers"))
}

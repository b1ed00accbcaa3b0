//! The private extension module: convert, release the GIL, call the core, map the error.
//!
//! The Python package checks types and shapes first. Its stub is `python/fedshrink/_core.pyi`.

mod arrays;
mod channel;
mod envelope;
mod parcel;
mod running;
mod zipf;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::channel::{Channel, expected_bits, snr_for_bits};
    #[pymodule_export]
    use crate::envelope::Envelope;
    #[pymodule_export]
    use crate::parcel::Parcel;
    #[pymodule_export]
    use crate::running::DecodeError;
    #[pymodule_export]
    use crate::zipf::Zipf;

    #[pymodule_export]
    const FRAMING_BYTES: usize = fedshrink_core::FRAMING_BYTES;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// The vector instructions in use: "avx512", "avx2", "sse4.2" or "baseline".
    ///
    /// They are the widest that the processor has, unless `FEDSHRINK_SIMD` names narrower ones.
    #[pyfunction]
    fn simd_name() -> &'static str {
        fedshrink_core::simd_name()
    }
}

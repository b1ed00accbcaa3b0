//! Runs the check of `fedshrink_core::fuzzing` that the variable `CHECK` names.
#![no_main]

use std::sync::LazyLock;

use fedshrink_core::fuzzing;

static CHECK: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("CHECK").as_deref() {
    Ok("frame") => fuzzing::frame,
    Ok("parcel") => fuzzing::parcel,
    Ok("range") => fuzzing::range,
    Ok("zipf") => fuzzing::zipf,
    Ok("layered") => fuzzing::layered,
    Ok("folded") => fuzzing::folded,
    Ok("paper") => fuzzing::paper,
    Ok("polar") => fuzzing::polar,
    _ => panic!("set CHECK to frame, parcel, range, zipf, layered, folded, paper or polar"),
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| CHECK(data));

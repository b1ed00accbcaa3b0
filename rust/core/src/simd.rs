//! The choice of vector instructions, made once when first needed.

use std::sync::LazyLock;

use fearless_simd::Level;

static CHOSEN: LazyLock<(&str, Level)> = LazyLock::new(|| {
    let wanted = std::env::var("FEDSHRINK_SIMD").unwrap_or_default();
    let levels = available();
    *levels.iter().find(|(name, _)| *name == wanted).unwrap_or(&levels[0])
});

/// The levels that this processor runs, widest first.
pub fn available() -> Vec<(&'static str, Level)> {
    let mut levels = Vec::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    {
        let widest = Level::new();
        levels.extend(widest.as_avx512().map(|simd| ("avx512", Level::Avx512(simd))));
        levels.extend(widest.as_avx2().map(|simd| ("avx2", Level::Avx2(simd))));
        levels.extend(widest.as_sse4_2().map(|simd| ("sse4.2", Level::Sse4_2(simd))));
    }
    levels.push(("baseline", Level::baseline()));
    levels
}

pub fn level() -> Level {
    CHOSEN.1
}

/// The vector instructions in use: the widest, unless `FEDSHRINK_SIMD` names narrower ones.
#[must_use]
pub fn simd_name() -> &'static str {
    CHOSEN.0
}

//! Randomness that sender and receiver draw alike from their seed.

pub mod coins;
pub mod gamma;

//! Entropy coding: integers to bits and back.

pub mod bits;
pub mod counts;
pub mod index;
pub mod lattice;
pub mod range;
mod table;
pub mod zipf;

//! Entropy coding: integers to bits and back.

pub mod counts;
pub mod index;
pub mod lattice;
pub mod range;
mod table;

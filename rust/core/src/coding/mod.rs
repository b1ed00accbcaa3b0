//! Entropy coding: integers to bits and back.

pub mod bits;
pub mod lattice;
pub mod question;
pub mod range;
pub mod table;
pub mod zipf;

//! Near misses: the Services and workloads that may be the one which is missing.

pub mod names;
mod services;
pub mod workloads;

pub use services::{Likeness, NearMisses};

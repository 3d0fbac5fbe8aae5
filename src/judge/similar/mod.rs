//! The Services and workloads that may be the one which is missing.

pub mod look_alike;
pub mod names;
mod near_miss;

pub use near_miss::{Likeness, NearMisses};

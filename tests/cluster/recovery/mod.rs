//! From a cluster in which no pod can start to one that works, with the real scheduler and controllers.

mod deadlocks;
mod expression;
mod installers;
pub mod scene;
mod undo;
mod whole_cluster;

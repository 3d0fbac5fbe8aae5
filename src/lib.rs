//! The inside of the `undangle` binary. It is a library only so that tests can reach it, and promises no stable API.
//!
//! Each module uses only those listed before it in `docs/architecture.md`.

pub mod allow;
pub mod audit;
pub mod cli;
pub mod cluster;
pub mod index;
pub mod judge;
pub mod manifest;
pub mod metrics;
pub mod objects;
pub mod repair;
pub mod report;
pub mod serve;
pub mod status;
pub mod survey;
pub mod tls;
pub mod webhook;
pub mod why;

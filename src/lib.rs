//! The inside of the `undangle` binary. It is a library only so that tests can reach it, and promises no stable API.
//!
//! `docs/contributing/architecture.md` says what each module may use, and `tests/architecture.rs` holds it to that.

pub mod cli;
pub mod cluster;
pub mod diagnose;
pub mod evidence;
pub mod guard;
pub mod judge;
pub mod render;
pub mod repair;

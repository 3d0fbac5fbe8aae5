//! `undangle fix` and `undangle restore`.

mod choices;
mod relay;
mod safety;
pub mod support;
mod undo;

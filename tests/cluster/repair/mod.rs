//! `undangle fix` and `undangle restore`.

mod choices;
mod json;
mod relay;
mod safety;
pub mod support;
mod undo;

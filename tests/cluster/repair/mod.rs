//! `undangle fix` and `undangle restore`.

mod choices;
mod json;
mod left_unblocked;
mod not_gone;
mod outages;
mod relay;
mod safety;
mod saved_resources;
mod search;
pub mod support;
mod unblock;
mod undo;

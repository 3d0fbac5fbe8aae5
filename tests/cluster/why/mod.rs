//! `undangle why`.

mod errors;
mod objects;

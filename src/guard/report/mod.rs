//! The record of the writes that `enforce` rejected or would have, and what `undangle report` makes of it.

mod outcome;
mod record;
mod recorder;
mod reviews;
mod store;
mod summary;

pub use record::{Outcome, Record, RecordedFinding, RecordedWrite, Writer};
pub use recorder::Recorder;
pub use summary::Report;

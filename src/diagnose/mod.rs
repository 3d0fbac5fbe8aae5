//! One [`Diagnosis`] for each reference, and what each command makes of them. It only reads, and prints nothing.

mod diagnosis;
mod filed_changes;
pub mod impact;
mod listing;
mod readiness;
mod report;
pub mod why;

pub use diagnosis::Diagnosis;
pub use listing::{Listing, Row, Wanted};
pub use readiness::{Readiness, Reasons};
pub use report::{Entry, Report};

//! One [`Diagnosis`] for each reference, and what each command makes of them. It changes nothing, and prints nothing.

mod backing_off;
mod diagnosis;
mod examination;
mod filed_changes;
mod files;
pub mod impact;
mod listing;
mod readiness;
mod report;
pub mod why;

pub use backing_off::{BackingOff, WaitsFor};
pub use diagnosis::{Diagnosis, Proof, State};
pub use examination::{Examination, Unverified};
pub use listing::{Listing, Row, Wanted};
pub use readiness::{Readiness, Reasons};
pub use report::{Report, ReportItem};

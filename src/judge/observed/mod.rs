//! What was seen of a backend: its pods, the answers to calls, and the reads that failed.

mod backing;
mod calls;
mod failure;
mod missing_read;
mod probe;

pub use backing::{Backing, PendingRelease, PodTrouble, Trouble, WorkloadName};
pub use calls::{Callee, Counts, FailedCalls, Namesake, Namesakes, Period, Tally};
pub use failure::{Failure, Reported};
pub use missing_read::{Listed, MissingRead, Permission, RbacRules};
pub use probe::{NoCertificate, NotCalled, PodPort, Presented, Probe, Reply};

//! What was seen of a backend: its pods, the answers to calls, and the reads that failed.

mod backing;
mod blocked_start;
mod calls;
mod causes;
mod failure;
mod history;
mod missing_read;
mod probe;
mod real_call;
mod signs;

pub use backing::{Backing, PendingRelease, PodTrouble, Trouble, WorkloadName};
pub use blocked_start::{Blocker, Deadlocks, ShortOfPods, StartStep};
pub use calls::{Callee, Counts, FailedCalls, Namesake, Namesakes, Period, Tally, Trend};
pub use causes::{Cause, NextStep, SYSTEM_PODS, UNROUTED_CLUSTER_IP};
pub use failure::{Failure, failed_webhook};
pub use history::{History, Upgrade};
pub use missing_read::{Listed, MissingRead, Permission, RbacRules};
pub use probe::{NoCertificate, NotCalled, NotProbed, PodPort, Presented, Probe, Reply, SharedFailure, Way};
pub use real_call::{DryRun, FailedCall, RealCall};

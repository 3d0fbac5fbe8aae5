//! What was seen of a backend: its pods, the answers to calls, and the reads that failed.

mod blocked_start;
mod calls;
mod causes;
mod failure;
mod history;
mod missing_read;
mod probe;
mod real_call;
mod signs;
mod workload_status;

pub use blocked_start::{Blocker, Deadlocks, ShortOfPods, StartStep};
pub use calls::{Callee, Counts, FailedCalls, Period, SameNamedWebhook, SameNamedWebhooks, Tally, Trend};
pub use causes::{Cause, NextStep, SYSTEM_PODS, UNROUTED_CLUSTER_IP};
pub use failure::{Failure, failed_webhook};
pub use history::{History, Upgrade};
pub use missing_read::{Listed, MissingRead, Permission, RbacRules};
pub use probe::{FailureMode, NoCertificate, NotCalled, NotProbed, PodPort, Presented, Probe, Reply, SharedFailure};
pub use real_call::{DryRun, FailedCall, RealCall};
pub use workload_status::{PendingRelease, PodTrouble, Trouble, WorkloadName, WorkloadStatus};

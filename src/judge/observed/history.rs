//! What tells a backend that is starting from one that has gone down.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::judge::model::InstalledBy;

#[derive(Clone, Debug, Default)]
pub struct History {
    /// When its Service was last written, or its workload created. A new pod changes neither.
    pub installed: Option<Timestamp>,
    /// Whether its workload has ever had a ready pod. It is looked for only while no pod is ready.
    pub was_ready: Option<bool>,
    pub upgrade: Option<Upgrade>,
    /// When each pod started, by its name. They are read only if a certificate is at fault.
    pub pod_starts: HashMap<String, Timestamp>,
}

/// The last rollout of a workload that has an earlier revision.
#[derive(Clone, Debug)]
pub struct Upgrade {
    pub by: Option<InstalledBy>,
    pub finished: Option<Timestamp>,
}

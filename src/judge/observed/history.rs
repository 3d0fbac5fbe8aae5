//! What tells a backend that is starting from one that has gone down.

use jiff::Timestamp;

#[derive(Clone, Copy, Debug, Default)]
pub struct History {
    /// When its Service was last written, or its workload created. A new pod changes neither.
    pub installed: Option<Timestamp>,
    /// Whether its workload has ever had a ready pod. It is looked for only while no pod is ready.
    pub was_ready: Option<bool>,
}

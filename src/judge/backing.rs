//! The workload behind a Service in a live cluster, and its state.

use std::fmt;

use super::text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Backing {
    /// A read failed, which proves nothing, or the Service is an ExternalName.
    Unknown,
    /// The Service has no selector, so something else writes its endpoints.
    NoSelector,
    /// Its selector matches no Pod, Deployment, StatefulSet or DaemonSet.
    Gone,
    /// `trouble` is `None` if one of its pods is ready.
    Exists { workload: WorkloadName, trouble: Option<Trouble> },
}

/// A Deployment, StatefulSet or DaemonSet; or a Pod, where none of these matches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkloadName {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

/// Each `message` is Kubernetes' own, made printable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trouble {
    ScaledToZero,
    /// The API server refuses to create its pods, as a dead webhook or a quota makes it do.
    CreationRefused {
        message: String,
    },
    /// It wants pods and has none, for no recorded reason.
    NoPods,
    Pod {
        name: String,
        trouble: PodTrouble,
    },
}

/// Ordered from the one that explains most.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodTrouble {
    CrashLoop {
        container: String,
    },
    ImagePull {
        message: String,
    },
    /// Such as a Secret that it mounts and that is missing.
    CannotStart {
        message: String,
    },
    Unschedulable {
        message: String,
    },
    NotReady,
    Pending,
    Terminating,
    Ended,
}

impl fmt::Display for WorkloadName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, text::name(&self.namespace), text::name(&self.name))
    }
}

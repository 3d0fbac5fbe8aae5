//! The workload behind a Service in a live cluster, and its state.

use std::fmt;

use super::failure::failed_webhook;
use crate::judge::model::{InstalledBy, Workload};
use crate::judge::text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WorkloadStatus {
    /// A read failed, which proves nothing, or the Service is an ExternalName.
    Unknown,
    /// The Service has no selector, so something else writes its endpoints.
    NoSelector,
    /// Its selector matches no pod, and nothing that makes pods.
    SelectsNothing,
    /// The same, but these labels come close: what the selector `wanted`, and what the pods have in its place.
    NearlySelected { workload: WorkloadName, wanted: (String, String), actual: Option<(String, String)> },
    /// The same, but it would select this workload of another namespace, which has no such Service.
    InOtherNamespace(WorkloadName),
    /// The same, but the controller of the Service's owner may bring the pods back.
    Owned(InstalledBy),
    /// The Service is missing, and this may be what it selected.
    LeftBehind(WorkloadName),
    /// The Service is missing, and so is its namespace.
    NoNamespace(String),
    /// The Service or its workload is missing from a namespace that this Velero restore has just made.
    Restoring(String),
    /// The Service or its workload is missing, and Helm may be about to create it.
    PendingRelease(PendingRelease),
    /// Its namespace is being deleted, and so are its last pods.
    DeletedWithNamespace,
    /// `trouble` is `None` if one of its pods is ready.
    Exists { workload: WorkloadName, trouble: Option<Trouble> },
}

/// A Helm release whose install, upgrade or rollback has not finished.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PendingRelease {
    pub namespace: String,
    pub name: String,
    /// Such as `pending-upgrade`.
    pub status: String,
}

/// What makes the pods; or a Pod, where nothing else matches.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadName {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

/// Each `message` is Kubernetes' own, made printable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trouble {
    ScaledToZero,
    Suspended,
    /// The API server refuses to create its pods, as a dead webhook or a quota makes it do.
    CreationRefused {
        message: String,
    },
    /// Its controller could not call a webhook that is no obstacle any more, and has not tried again since.
    BackingOff,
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
    /// Pending, and bound to no node yet.
    Unbound,
    Terminating,
    Ended,
}

impl PodTrouble {
    /// The cause is in the Pod: another one made from the same template fails too.
    pub fn fails_by_itself(&self) -> bool {
        matches!(self, Self::CrashLoop { .. } | Self::ImagePull { .. } | Self::CannotStart { .. })
    }
}

impl Trouble {
    /// The webhook that its controller or the scheduler could not call at the last try.
    pub fn failed_webhook(&self) -> Option<&str> {
        match self {
            Self::CreationRefused { message } | Self::Pod { trouble: PodTrouble::Unschedulable { message }, .. } => {
                failed_webhook(message)
            }
            _ => None,
        }
    }
}

impl WorkloadStatus {
    pub fn workload(&self) -> Option<&WorkloadName> {
        if let Self::Exists { workload, .. } = self { Some(workload) } else { None }
    }

    /// The Service exists, and nothing that it selects will have pods.
    pub fn has_no_workload(&self) -> bool {
        matches!(self, Self::SelectsNothing | Self::DeletedWithNamespace)
    }

    /// All its pods are being deleted or have ended, and no controller is there to replace them.
    pub fn has_only_stopping_pods(&self) -> bool {
        let Self::Exists { workload, trouble: Some(Trouble::Pod { trouble, .. }) } = self else { return false };
        workload.kind == "Pod" && matches!(trouble, PodTrouble::Terminating | PodTrouble::Ended)
    }

    /// It wants pods, and none has reached a node.
    pub fn lacks_pods(&self) -> bool {
        use PodTrouble::*;
        use Trouble::*;
        let Self::Exists { trouble: Some(trouble), .. } = self else { return false };
        matches!(
            trouble,
            CreationRefused { .. } | BackingOff | NoPods | Pod { trouble: Unschedulable { .. } | Unbound, .. }
        )
    }
}

impl From<&Workload> for WorkloadName {
    fn from(Workload { kind, namespace, name, .. }: &Workload) -> Self {
        Self { kind: kind.clone(), namespace: namespace.clone(), name: name.clone() }
    }
}

impl fmt::Display for WorkloadName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, text::name(&self.namespace), text::name(&self.name))
    }
}

//! Pods that cannot start because of a webhook.

use std::collections::{BTreeMap, BTreeSet};

use super::workload_status::WorkloadName;
use crate::judge::model::{Labels, OwnWorkload, ReferrerName, ServiceName, Subject};

/// A write that a backend needs before it has a ready endpoint, in the order in which they are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StartStep {
    ReplicaSet,
    Pod,
    Node,
    Binding,
    Token,
    Status,
    Endpoints,
}

impl StartStep {
    pub fn words(self) -> &'static str {
        match self {
            Self::ReplicaSet => "writing its ReplicaSet",
            Self::Pod => "creating its pods",
            Self::Node => "starting a node for its pods",
            Self::Binding => "scheduling its pods",
            Self::Token => "issuing its pods' service account token",
            Self::Status => "updating its pods' status",
            Self::Endpoints => "writing its EndpointSlices",
        }
    }
}

/// A webhook that fails closed, and that a backend has to pass before it can start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocker {
    pub webhook: Subject,
    pub service: ServiceName,
    pub step: StartStep,
    pub is_certain: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Deadlocks {
    /// The webhooks without a ready endpoint that each backend is waiting for.
    pub blockers: BTreeMap<ServiceName, Vec<Blocker>>,
    /// Of each backend that waits for itself: the configurations that have to change so that it can start.
    pub configurations: BTreeMap<ServiceName, BTreeSet<ReferrerName>>,
    /// The workloads that each webhook has to let through.
    pub to_spare: BTreeMap<Subject, BTreeSet<OwnWorkload>>,
}

/// A controller's object that has fewer pods than it wants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShortOfPods {
    /// A write to this object makes its controller try at once.
    pub object: WorkloadName,
    /// The same, or the Deployment of a ReplicaSet.
    pub workload: WorkloadName,
    pub has: u32,
    pub wants: u32,
    /// Of its pods.
    pub labels: Labels,
    /// The webhook that could not be called at its last try.
    pub failed_at: Option<String>,
}

//! What applying the files would change in a cluster.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::judge::{Evidence, Kind, Location, ReferrerName, ServiceName, Workload, WorkloadKind};

/// A workload's namespace, kind and name.
pub type WorkloadKey = (String, String, String);

/// What applying the files would write, and the cluster as it is before that.
#[derive(Default)]
pub struct FiledChanges {
    /// Of every namespace.
    pub workloads: BTreeMap<WorkloadKey, Workload>,
    /// Where each built-in workload is defined.
    pub locations: HashMap<WorkloadKey, Location>,
    /// Also those that the files leave without a reference.
    pub referrers: HashSet<ReferrerName>,
    pub before: Before,
}

#[derive(Default)]
pub struct Before {
    /// Only of the referring objects that the files do not define.
    pub evidence: Evidence,
    /// For each Service, the pods that it will select: the ready ones, or all if its selector changes.
    pub pods: HashMap<ServiceName, Vec<LivePod>>,
}

pub struct LivePod {
    pub pod: Workload,
    /// Its Deployment, StatefulSet or DaemonSet, or else the pod itself.
    pub owner: WorkloadKey,
}

impl FiledChanges {
    /// Takes note of any whole object in the files.
    pub fn define(&mut self, group: &str, kind: &str, namespace: &str, name: &str, location: &Location) {
        if let Some(kind) = Kind::find(group, kind) {
            self.referrers.insert(ReferrerName { kind, name: name.into() });
        } else if WorkloadKind::named(kind).is_some_and(|kind| kind.group() == group) {
            self.locations.insert((namespace.into(), kind.into(), name.into()), location.clone());
        }
    }
}

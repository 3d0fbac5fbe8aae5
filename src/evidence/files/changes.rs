//! What applying the files would change in a cluster.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::judge::{
    Backend, Evidence, Kind, Location, Presented, Referrer, ReferrerName, ServiceName, ServingPods, Workload,
    WorkloadKind,
};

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
    /// The namespaces in which the files hold a Secret, which may be a backend's new certificate.
    pub with_secrets: HashSet<String>,
    pub before: Before,
}

#[derive(Default)]
pub struct Before {
    /// Only of the referring objects that the files do not define.
    pub evidence: Evidence,
    /// Those that they do define, as they are now.
    pub redefined: Vec<Referrer>,
    pub serving: HashMap<ServiceName, ServingPods>,
    /// Of the backends whose `caBundle` the files replace.
    pub certificates: HashMap<Backend, Presented>,
}

impl Before {
    /// The evidence of every referring object.
    pub fn with_redefined(&self) -> Evidence {
        Evidence { referrers: [&self.evidence.referrers[..], &self.redefined].concat(), ..self.evidence.clone() }
    }
}

impl FiledChanges {
    /// Takes note of any whole object in the files.
    pub fn define(&mut self, group: &str, kind: &str, namespace: &str, name: &str, location: &Location) {
        if let Some(kind) = Kind::find(group, kind) {
            self.referrers.insert(ReferrerName { kind, name: name.into() });
        } else if (group, kind) == ("", "Secret") {
            self.with_secrets.insert(namespace.into());
        } else if WorkloadKind::named(kind).is_some_and(|kind| kind.group() == group) {
            self.locations.insert((namespace.into(), kind.into(), name.into()), location.clone());
        }
    }
}

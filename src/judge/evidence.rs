//! What is known around the references, as data without sentences. Only `crate::evidence` fills it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::search::SearchResult;
use crate::judge::model::{
    Backend, Endpoints, InstalledBy, Known, Labels, Location, NetworkPolicy, NotServed, PodInput, PolicyBinding, Port,
    Reference, Referrer, Service, ServiceName, Subject, Trust, Workloads,
};
use crate::judge::near_miss::NearMisses;
use crate::judge::observed::{
    Deadlocks, FailedCalls, Failure, History, NotProbed, Presented, Probe, RealCall, SharedFailure, ShortOfPods,
    WorkloadStatus,
};

/// What it lacks is unknown: it gives no finding, and no all-clear.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub referrers: Vec<Referrer>,
    pub services: HashMap<ServiceName, Known<Service>>,
    /// `None` for a namespace that does not exist.
    pub namespaces_created: HashMap<String, Option<Timestamp>>,
    /// Only self-repair reads this.
    pub namespaces_being_deleted: HashSet<String>,
    pub namespace_labels: HashMap<String, Labels>,
    /// By namespace.
    pub workloads: HashMap<String, Workloads>,
    /// For the audit, which reads no workloads: the Services that have a selector, and their pods' labels if known.
    pub served_by_pods: HashMap<ServiceName, BTreeSet<Labels>>,
    /// By namespace.
    pub network_policies: HashMap<String, Vec<NetworkPolicy>>,
    pub workload_statuses: HashMap<ServiceName, WorkloadStatus>,
    /// For references to a missing Service.
    pub near_misses: HashMap<Backend, NearMisses>,
    /// Of each Service that was read live.
    pub service_installers: HashMap<ServiceName, InstalledBy>,
    /// For each Service that is missing or selects nothing, if the cluster was searched for its backend.
    pub searches: HashMap<ServiceName, SearchResult>,
    pub histories: HashMap<ServiceName, History>,
    /// Across all webhook configurations, also those that are not among the `referrers`.
    pub deadlocks: Deadlocks,
    /// Of any workload, not only of backends.
    pub short_of_pods: Vec<ShortOfPods>,
    pub probes: HashMap<Subject, Probe>,
    pub not_probed: HashMap<Subject, NotProbed>,
    pub real_calls: HashMap<Subject, RealCall>,
    pub shared_failure: Option<SharedFailure>,
    /// What the pods of a backend that is down need, and does not exist. It is read only if a webhook matches it.
    pub missing_inputs: HashMap<ServiceName, Vec<PodInput>>,
    /// For `lint --cluster`: the CRDs whose `caBundle` in the cluster may no longer be replaced by a placeholder.
    pub established_crds: HashSet<String>,
    /// From the audit's handshakes. A probe holds its own.
    pub certificates: HashMap<Backend, Arc<Vec<Presented>>>,
    /// The backends whose pods have taken the audit's connections before, and all refuse them now.
    pub refusing: HashSet<Backend>,
    /// Whether the API server has ever counted an answer under that webhook's or CRD's name.
    pub has_answered: HashMap<Subject, bool>,
    pub failed_calls: HashMap<Subject, FailedCalls>,
    /// A clause on why those could not be read, and the one reference with which it is reported.
    pub failed_calls_unread: Option<(Subject, String)>,
    pub near_miss_certificates: HashMap<ServiceName, Presented>,
    /// The containers of a Service's pods, injected ones included. They are read only if a call was hung up on.
    pub containers: HashMap<ServiceName, BTreeSet<String>>,
    pub policy_bindings: Vec<PolicyBinding>,
    /// A clause on why those could not be listed.
    pub policies_unread: Option<String>,
    /// Every APIService that has a Service, by name, with the reason if it is not Available.
    pub aggregated_apis: Option<HashMap<String, Option<NotServed>>>,
    /// How a call failed, according to a pasted error or an object's status.
    pub reported: HashMap<Subject, Failure>,
    /// The user says that these references are failing.
    pub is_said_to_fail: bool,
    /// Set if the references come from files.
    pub files: Option<Files>,
}

#[derive(Clone, Debug, Default)]
pub struct Files {
    pub services: BTreeMap<ServiceName, FiledService>,
    pub some_are_unreadable: bool,
    pub has_kustomization: bool,
    /// What the files lack was looked up in a cluster.
    pub with_cluster: bool,
}

#[derive(Clone, Debug)]
pub struct FiledService {
    pub service: Service,
    pub location: Location,
    pub names_namespace: bool,
}

impl Evidence {
    pub fn references(&self) -> impl Iterator<Item = (&Referrer, &Reference)> {
        self.referrers.iter().flat_map(|referrer| referrer.references.iter().map(move |own| (referrer, own)))
    }

    /// In files nothing can be said of a `url` that names no Service, so there it does not count.
    pub fn reference_count(&self) -> usize {
        self.references().filter(|(_, reference)| self.files.is_none() || reference.names_a_service()).count()
    }

    pub fn service(&self, name: &ServiceName) -> &Known<Service> {
        self.services.get(name).unwrap_or(&Known::Unknown)
    }

    /// The referenced port, if it has a ready endpoint whose certificate the API server verifies.
    pub fn verified_port(&self, Reference { backend, trust, .. }: &Reference) -> Option<&Port> {
        let port = self.service(&backend.service).present()?.port(backend.port)?;
        (port.endpoints == Endpoints::Ready && *trust != Trust::Unchecked && !backend.is_api_server()).then_some(port)
    }

    pub fn namespace_created(&self, name: &str) -> Option<Timestamp> {
        self.namespaces_created.get(name).copied()?
    }
}

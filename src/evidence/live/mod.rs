//! Evidence from requests to a live cluster.
//!
//! A read that fails is recorded and leaves its evidence unknown, so a loader always ends with what it could learn.

mod admitted;
mod audited;
mod backend_pods;
mod blocked_starts;
mod calls;
mod counters;
mod details;
mod drain;
mod filed_changes;
mod for_files;
mod gather;
mod maintenance;
mod network_policies;
mod other_backends;
mod owners;
mod ownership;
mod pod_state;
mod policy_bindings;
mod probes;
mod real_calls;
mod referrers;
mod search;
mod self_repair;
mod services;
mod short_of_pods;
mod targets;
mod wire;
mod workloads;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

pub use admitted::{Admitted, AdmittedObject, Opening};
pub use backend_pods::{Pod, Pods};
pub use details::Details;
pub use drain::{Drain, EvictedPod, Replacement};
use futures::StreamExt;
pub use gather::{Calls, Gathering};
pub use maintenance::Maintenance;
pub use owners::{Deleted, Owner};
pub use search::BackendSearch;
pub use self_repair::{BackupsObject, self_repaired};
pub use services::refresh;
pub use short_of_pods::{BackOffSearch, collection as controller_collection};
pub use targets::Target;

use tokio::sync::OnceCell;

use crate::cluster::{Api, Collection, Discovery, Error};
use crate::evidence::objects::Endpoint;
use crate::judge::{
    Evidence, Failure, Kind, MissingRead, ReferenceName, Referrer, ReferrerName, ServiceName, Subject, is_dns_label,
};

/// How many requests are in flight at most.
const CONCURRENCY: usize = 12;

#[derive(Debug, Default)]
pub struct Loader {
    /// Its referring objects are in order of kind and name, whether they hold a reference or not.
    pub evidence: Evidence,
    /// The named objects that do not exist.
    pub absent: Vec<ReferenceName>,
    pub failed: Vec<FailedRead>,
    /// The first list that the search for controllers which back off could not make. It changes no reference's state.
    pub back_offs_unread: Option<FailedRead>,
    /// No names narrowed the lists of referring objects.
    pub has_every_referrer: bool,
    /// Its referring objects are not those that the cluster has now.
    is_from_a_backup: bool,
    /// The whole lists of some kinds, however few objects are examined.
    around: BTreeMap<Kind, Arc<[Referrer]>>,
    /// What takes the place of the referring objects, if one of their backends turns out to lack pods.
    if_pods_are_lacking: Option<Vec<Referrer>>,
    discovery: OnceCell<Arc<Discovery>>,
    has_read_policies: bool,
    /// Of each Service whose EndpointSlices were read.
    endpoints: HashMap<ServiceName, Vec<Endpoint>>,
}

#[derive(Debug)]
pub struct FailedRead {
    /// Such as "list pods in shop".
    pub request: String,
    pub error: Error,
}

impl FailedRead {
    pub fn is_forbidden(&self) -> bool {
        self.error.is_forbidden()
    }

    pub fn missing(&self) -> MissingRead {
        let lacks = self.error.lacked_permission();
        // The API server's own words would only repeat the request.
        let message =
            if lacks.is_some() { format!("cannot {}: it is forbidden", self.request) } else { self.to_string() };
        MissingRead { message: message.into(), lacks: lacks.map(Arc::new) }
    }
}

impl fmt::Display for FailedRead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {}: {}", self.request, self.error)
    }
}

impl Loader {
    /// For an object that is about to be restored.
    pub fn of_backup(referrer: Referrer) -> Self {
        let evidence = Evidence { referrers: vec![referrer], ..Evidence::default() };
        Self { evidence, is_from_a_backup: true, ..Self::default() }
    }

    /// Leaves only the `subjects`, so that nothing is read for the others. If one of their backends lacks pods, the
    /// webhooks that may be keeping those from starting, `for_pods`, come back.
    pub fn narrow_to(&mut self, subjects: &BTreeSet<Subject>, for_pods: &BTreeSet<Subject>) {
        let only = |is_wanted: &dyn Fn(&Subject) -> bool| {
            let narrowed = self.evidence.referrers.iter().map(|referrer| {
                let wanted = referrer.references.iter().filter(|own| is_wanted(&referrer.subject(own)));
                Referrer { references: wanted.cloned().collect(), ..referrer.clone() }
            });
            narrowed.collect()
        };
        self.if_pods_are_lacking = Some(only(&|it| subjects.contains(it) || for_pods.contains(it)));
        self.evidence.referrers = only(&|it| subjects.contains(it));
        self.evidence.policy_bindings.retain(|binding| subjects.contains(&binding.subject()));
    }

    /// Notes how a call failed, according to a pasted error or an object's status.
    pub fn add_error(&mut self, subject: Subject, failure: Failure) {
        self.evidence.reported.insert(subject, failure);
    }

    /// Notes that the user says that its references are failing.
    pub fn add_claim(&mut self) {
        self.evidence.is_said_to_fail = true;
    }

    /// It is read once, and only if it is needed.
    pub async fn discovery(&self, api: &Api) -> Result<Arc<Discovery>, Error> {
        self.discovery.get_or_try_init(async || Discovery::read(api).await.map(Arc::new)).await.cloned()
    }

    pub fn referrer(&self, name: &ReferrerName) -> Option<&Referrer> {
        let all = &self.evidence.referrers;
        all.binary_search_by_key(&(name.kind, &name.name), |one| (one.kind, &one.name)).ok().map(|place| &all[place])
    }

    /// Every referenced Service but the API server's own.
    fn services(&self) -> BTreeSet<ServiceName> {
        let backends = self.evidence.references().filter(|(_, it)| it.names_a_service()).map(|(_, it)| &it.backend);
        backends.filter(|backend| !backend.is_api_server()).map(|backend| backend.service.clone()).collect()
    }

    fn namespaces_with_workloads(&self) -> BTreeSet<String> {
        self.evidence.workloads.keys().filter(|name| is_dns_label(name)).cloned().collect()
    }

    /// For a list that a role may leave out. What depends on it stays unknown.
    fn note_unless_forbidden<T>(&mut self, from: &Collection, answer: Result<T, Error>) -> Option<T> {
        let is_forbidden = answer.as_ref().is_err_and(Error::is_forbidden);
        if is_forbidden { None } else { self.note(|| format!("list {from}"), answer) }
    }

    /// The answer of a read, or `None` with its failure recorded.
    fn note<T>(&mut self, request: impl FnOnce() -> String, answer: Result<T, Error>) -> Option<T> {
        answer.map_err(|error| self.failed.push(FailedRead { request: request(), error })).ok()
    }
}

/// Reads something for each item, a few at a time, and gives the answers in order.
async fn each<I, T>(items: impl IntoIterator<Item = I>, read: impl AsyncFn(&I) -> T) -> Vec<(I, T)> {
    let read = &read;
    let reads = items.into_iter().enumerate().map(|(place, item)| async move {
        let answer = read(&item).await;
        (place, item, answer)
    });
    // Unordered, so that one backend that hangs holds up no other.
    let mut answers: Vec<_> = futures::stream::iter(reads).buffer_unordered(CONCURRENCY).collect().await;
    answers.sort_by_key(|(place, ..)| *place);
    answers.into_iter().map(|(_, item, answer)| (item, answer)).collect()
}

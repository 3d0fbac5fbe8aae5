//! Evidence from requests to a live cluster.
//!
//! A read that fails is recorded and leaves its evidence unknown, so a loader always ends with what it could learn.

mod backend_pods;
mod details;
mod filed_changes;
mod for_files;
mod maintenance;
mod network_policies;
mod owners;
mod ownership;
mod pod_state;
mod policy_bindings;
mod probes;
mod referrers;
mod reports;
mod search;
mod services;
mod targets;
mod wire;
mod workloads;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

pub use backend_pods::{Pod, Pods};
pub use details::Details;
use futures::StreamExt;
pub use maintenance::Maintenance;
pub use owners::{Deleted, Owner};
pub use probes::PROBE_TIME;
pub use search::BackendSearch;
pub use services::refresh;
pub use targets::Target;

use crate::cluster::{Api, Collection, Error};
use crate::evidence::objects::Endpoint;
use crate::judge::{Evidence, MissingRead, Referrer, ReferrerName, ServiceName, Subject, is_dns_label};

/// How many requests are in flight at most.
const CONCURRENCY: usize = 12;

#[derive(Debug, Default)]
pub struct Loader {
    /// Its referring objects are in order of kind and name, whether they hold a reference or not.
    pub evidence: Evidence,
    /// The named objects that do not exist.
    pub absent: Vec<ReferrerName>,
    pub failed: Vec<FailedRead>,
    /// No names narrowed the lists of referring objects.
    has_every_referrer: bool,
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
    /// All that the checks need of the referenced Services, but for probes and the search for a backend.
    pub async fn read_backends(&mut self, api: &Api) {
        self.read_services(api).await;
        self.read_workloads(api).await;
        self.read_selected_namespaces(api).await;
        self.read_network_policies(api).await;
    }

    /// A loader that knows only these references, so that nothing is read for the others.
    pub fn narrowed_to(&self, subjects: &BTreeSet<Subject>) -> Self {
        let mut referrers = self.evidence.referrers.clone();
        for referrer in &mut referrers {
            let all = std::mem::take(&mut referrer.references);
            referrer.references = all.into_iter().filter(|own| subjects.contains(&referrer.subject(own))).collect();
        }
        let evidence = Evidence { referrers, ..Evidence::default() };
        Self { evidence, has_every_referrer: self.has_every_referrer, ..Self::default() }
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

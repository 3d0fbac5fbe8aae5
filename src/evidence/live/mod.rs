//! A look at a live cluster: its references, and what stands behind each.
//!
//! A read that fails is recorded and leaves its facts unknown, so a survey always ends with what it could learn.

mod backing;
mod name;
mod near_misses;
mod origin;
mod probes;
mod readiness;
mod reads;
mod referrers;
mod services;
mod wire;
mod workloads;

use std::collections::{BTreeSet, HashMap};
use std::fmt;

pub use backing::{Backing, PodTrouble, Trouble, WorkloadName};
use futures::StreamExt;
pub use name::{ReferrerName, can_be_name};
pub use near_misses::Candidates;
pub use origin::{Origin, PutBack};
pub use probes::{PROBE_TIME, Unchecked};
pub use readiness::{Interest, Readiness, Reasons};
pub use referrers::{Held, NotServed};

use crate::cluster::{Api, Error};
use crate::judge::checks::{self, Clock, unreachable};
use crate::judge::{Backend, Check, Endpoints, Facts, Finding, Kind, NearMisses, ServiceName, Severity};

/// How many requests are in flight at most.
const CONCURRENCY: usize = 12;

#[derive(Debug, Default)]
pub struct Survey {
    /// By kind and name, whether they hold a reference or not.
    pub referrers: Vec<Held>,
    /// The named referring objects that do not exist.
    pub absent: Vec<ReferrerName>,
    pub failed: Vec<FailedRead>,
    pub unchecked: Vec<Unchecked>,
    known: checks::Evidence,
    backings: HashMap<ServiceName, Backing>,
    near_misses: HashMap<Backend, NearMisses>,
    probed: HashMap<ReferrerName, Vec<Finding>>,
}

#[derive(Debug)]
pub struct FailedRead {
    /// Such as "list pods in shop".
    pub request: String,
    pub error: Error,
}

impl FailedRead {
    pub fn is_forbidden(&self) -> bool {
        self.error.code() == Some(403)
    }
}

impl fmt::Display for FailedRead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {}: {}", self.request, self.error)
    }
}

impl Survey {
    /// The referring objects with these names, or all if none is given, with all that the checks need but probes.
    pub async fn take(api: &Api, names: &[ReferrerName], candidates: Candidates<'_>) -> Self {
        let mut survey = Self::of_referrers(api, names).await;
        survey.read_services(api).await;
        survey.read_workloads(api).await;
        survey.read_namespaces(api).await;
        survey.read_near_misses(api, candidates).await;
        survey
    }

    pub fn facts(&self) -> &Facts {
        &self.known.facts
    }

    pub fn reference_count(&self) -> usize {
        self.referrers.iter().map(|held| held.referrer.references.len()).sum()
    }

    pub fn held(&self, name: &ReferrerName) -> Option<&Held> {
        let place =
            self.referrers.binary_search_by_key(&(name.kind, &name.name), |h| (h.referrer.kind, &h.referrer.name));
        place.ok().map(|place| &self.referrers[place])
    }

    /// Known for each referenced Service that exists.
    pub fn backing(&self, service: &ServiceName) -> &Backing {
        self.backings.get(service).unwrap_or(&Backing::Unknown)
    }

    /// Every referenced Service but the API server's own.
    fn services(&self) -> BTreeSet<ServiceName> {
        let backends = self.referrers.iter().flat_map(|held| &held.referrer.references).map(|r| &r.backend);
        backends.filter(|backend| !backend.is_api_server()).map(|backend| backend.service.clone()).collect()
    }

    /// What every check finds in what was read, less what annotations silence.
    pub fn findings(&self, clock: Clock) -> Vec<Finding> {
        self.referrers.iter().flat_map(|held| self.findings_of(held, clock)).collect()
    }

    pub fn findings_of(&self, held: &Held, clock: Clock) -> Vec<Finding> {
        let referrer = &held.referrer;
        let mut found = self.known.check(referrer, &held.scopes, clock);
        let no_ca: Vec<_> = found.iter().filter(|f| f.check == Check::CaInvalid).map(|f| f.subject.clone()).collect();
        let probed = self.probed.get(&referrer.into()).into_iter().flatten();
        let probed = probed.filter(|finding| finding.check != Check::TlsMismatch || !no_ca.contains(&finding.subject));
        found.extend(probed.cloned().chain(self.unavailable(held, clock)).filter(|f| !referrer.ignore.covers(f.check)));
        found
    }

    /// An APIService that is not Available, although nothing is wrong with its Service.
    fn unavailable(&self, held: &Held, clock: Clock) -> Option<Finding> {
        let not_served = held.not_served.as_ref().filter(|_| held.referrer.kind == Kind::ApiService)?;
        let reference = held.referrer.references.first()?;
        let service = self.facts().service(&reference.backend.service).present()?;
        if !service.external && service.port(reference.backend.port)?.endpoints != Endpoints::Ready {
            return None;
        }
        let mut finding = unreachable::unavailable(&held.referrer, reference, &not_served.reason, not_served.since);
        if not_served.since.is_some_and(|since| clock.within_grace(since)) {
            finding.severity = Severity::Warning;
        }
        Some(finding)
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

//! The one way in which a command gathers the evidence for the checks.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::OptionFuture;
use jiff::SignedDuration;

use super::{BackOffSearch, BackendSearch, FailedRead, Loader};
use crate::cluster::Api;
use crate::judge::{Check, Clock, Known, Need, Stage, WorkloadStatus};

/// What a command asks for.
#[derive(Clone)]
pub struct Gathering<'a> {
    /// Only what these need is read.
    pub checks: Vec<Check>,
    pub grace: SignedDuration,
    pub calls: Calls,
    /// Also call the backends that the annotation `undangle.dev/ignore` leaves out.
    pub overrides_annotation: bool,
    /// No call takes longer than this.
    pub longest_call: Duration,
    /// Whether it is a failure if more than the references, their Services and their endpoints cannot be read.
    pub requires_workloads: bool,
    /// Without a search, no finding has a removal.
    pub search: Option<&'a BackendSearch>,
    /// Where to look for workloads of any kind that a webhook has left without pods.
    pub back_offs: Option<BackOffSearch>,
    /// Is told what is being done.
    pub progress: &'a dyn Fn(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Calls {
    None,
    AsFarAsPermitted,
    /// A backend that may not be probed is a failed read.
    Required,
}

impl Default for Gathering<'_> {
    fn default() -> Self {
        Self {
            checks: Check::of(Stage::Scan).collect(),
            grace: Clock::DEFAULT_GRACE,
            calls: Calls::AsFarAsPermitted,
            overrides_annotation: false,
            // The API server itself ends a write after 34 s.
            longest_call: Duration::from_secs(35),
            requires_workloads: false,
            search: None,
            back_offs: None,
            progress: &|_| {},
        }
    }
}

impl Gathering<'_> {
    pub(super) fn needs(&self, need: Need) -> bool {
        self.checks.iter().any(|check| check.definition().needs.contains(&need))
    }
}

impl Loader {
    /// Adds all that the checks need to know of its references. It changes nothing in the cluster.
    pub async fn gather(&mut self, api: &Api, wanted: &Gathering<'_>) {
        self.read_services(api).await;
        let counted = self.needs_counters(wanted).then(|| api.timed_reading());
        let ((), counted) = tokio::join!(self.read_behind_services(api, wanted), OptionFuture::from(counted));

        if self.evidence.references().any(|(referrer, reference)| self.can_take_a_call(referrer, reference)) {
            self.read_referrers_around(api).await;
        }
        let sent = self.call_backends(api, wanted).await;
        if let Some(before) = counted {
            self.add_counts(api, before, &sent).await;
        }
        self.find_shared_failure(api).await;
        self.find_deadlocks(api).await;
        self.read_missing_inputs(api).await;
        if let Some(search) = &wanted.back_offs {
            self.read_back_offs(api, search).await;
        }
    }

    async fn read_back_offs(&mut self, api: &Api, search: &BackOffSearch) {
        let (mut found, failure) = api.short_of_pods(search).await;
        self.back_offs_unread = failure.map(|(from, error)| FailedRead { request: format!("list {from}"), error });
        found.retain(|controller| controller.failed_at.is_some());
        if !found.is_empty() {
            self.read_referrers_around(api).await;
            let namespaces = found.iter().map(|controller| controller.object.namespace.clone()).collect();
            self.read_namespace_labels_if_permitted(api, namespaces).await;
        }
        self.evidence.short_of_pods = found;
    }

    /// The page of counts is large. It tells nothing of a Service that is missing, and otherwise only serves the grace
    /// as long as nothing can be called.
    fn needs_counters(&self, wanted: &Gathering) -> bool {
        let is_counted = |(referrer, reference)| {
            self.can_take_a_call(referrer, reference)
                || (!wanted.grace.is_zero() && *self.evidence.service(&reference.backend.service) != Known::Missing)
        };
        wanted.needs(Need::Counters) && self.evidence.references().any(is_counted)
    }

    async fn read_behind_services(&mut self, api: &Api, wanted: &Gathering<'_>) {
        let required = self.failed.len();
        if wanted.needs(Need::Workloads) {
            self.read_workloads(api).await;
            let lacks_pods = self.evidence.workload_statuses.values().any(WorkloadStatus::lacks_pods);
            if let Some(wider) = self.if_pods_are_lacking.take().filter(|_| lacks_pods) {
                let known = self.services();
                self.evidence.referrers = wider;
                self.read_named_services(api, BTreeSet::from_iter(self.services().difference(&known).cloned())).await;
                self.read_workloads(api).await;
            }
        }
        if wanted.needs(Need::NamespaceLabels) {
            self.read_selected_namespaces(api).await;
        }
        if wanted.needs(Need::NetworkPolicies) {
            self.read_network_policies(api).await;
        }
        if wanted.needs(Need::PolicyBindings) && self.has_every_referrer {
            self.read_policy_bindings(api).await;
        }
        if let Some(search) = wanted.search {
            self.search_for_backends(api, search).await;
        }
        if !wanted.requires_workloads {
            self.failed.truncate(required);
        }
    }
}

//! The result of `list`: one row for each reference, whether it is sound or not.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::{Diagnosis, Examination, State, Unverified};
use crate::cluster::{Api, CallStats};
use crate::evidence::live::{Details, Gathering, Loader};
use crate::evidence::objects::{Budget, Endpoint};
use crate::judge::checks::breaks_reference::needs_its_backend;
use crate::judge::*;

#[derive(Debug, Default)]
pub struct Listing {
    pub rows: Vec<Row>,
    /// How many of undangle's own webhooks have no row. One that is broken has.
    pub hidden: usize,
    pub unverified: Unverified,
    /// Of the policy bindings, which are no references and have no row.
    pub policy_findings: Vec<Finding>,
    pub self_repaired: Vec<SelfRepaired>,
    /// The reads that failed.
    pub problems: Vec<String>,
    /// When the API server began to count calls, or why its counts are unknown. `None` if they were not asked for.
    pub counted_since: Option<Result<Timestamp, String>>,
}

#[derive(Debug)]
pub struct Row {
    pub subject: Subject,
    pub reference: Reference,
    pub installed_by: Option<InstalledBy>,
    pub timeout: Option<Duration>,
    /// The API groups of a webhook's first rule.
    pub groups: Vec<String>,
    /// `None` if they are not known.
    pub endpoints: Option<Vec<Endpoint>>,
    pub has_stale_endpoints: bool,
    pub single_point: Option<SinglePoint>,
    /// The first fault that a call meets, or else a risk.
    pub finding: Option<Finding>,
    pub unverified: Option<Unchecked>,
    pub ca_expires: Option<Timestamp>,
    /// `None` if they are not known.
    pub budgets: Option<Vec<Budget>>,
    /// `None` if they are not known or not counted.
    pub calls: Option<CallStats>,
}

/// The one thing whose loss makes requests fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SinglePoint {
    Pod,
    Node,
}

#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub own_webhooks: bool,
    /// The disruption budgets and the counts of calls.
    pub details: bool,
}

impl Listing {
    pub async fn read(api: &Api, wanted: Wanted, gathering: &Gathering<'_>) -> anyhow::Result<Self> {
        let mut examination = Examination::of_objects(api, &[], gathering).await?;
        let details = if wanted.details { Some(Details::read(api, &mut examination.loader).await) } else { None };
        let (loader, shown) = (&examination.loader, |(_, reference, diagnosis): &(_, &Reference, &Diagnosis)| {
            wanted.own_webhooks || !reference.is_undangles_own() || diagnosis.root_cause().is_some()
        });
        let rows = examination.references().filter(shown);
        let rows: Vec<_> =
            rows.map(|(of, it, diagnosis)| Row::new(loader, details.as_ref(), of, it, diagnosis)).collect();
        Ok(Self {
            hidden: loader.evidence.reference_count() - rows.len(),
            rows,
            unverified: examination.unverified(),
            self_repaired: crate::evidence::live::self_repaired(api, &loader.evidence.referrers, None).await,
            policy_findings: examination.policy_bindings().filter_map(Diagnosis::root_cause).cloned().collect(),
            problems: loader.failed.iter().map(ToString::to_string).collect(),
            counted_since: details.map(|it| it.counters.map(|it| it.started).map_err(|read| read.to_string())),
        })
    }

    pub fn references(&self) -> usize {
        self.rows.len() + self.hidden
    }
}

impl Row {
    fn new(
        loader: &Loader,
        details: Option<&Details>,
        referrer: &Referrer,
        reference: &Reference,
        diagnosis: &Diagnosis,
    ) -> Self {
        let endpoints = loader.endpoints_of(&reference.backend);
        let risks = diagnosis.findings.iter().filter(|it| it.part != Part::Scope && !it.silenced);
        let finding = match diagnosis.state() {
            State::Broken(cause) => Some(cause),
            State::Works(_) | State::Unverified(_) => risks.min_by_key(|finding| finding.part),
        };
        let subject = diagnosis.subject.clone();
        let certificates = match &reference.trust {
            Trust::Bundle(bundle) => bundle::certificates(bundle).unwrap_or_default(),
            Trust::Empty | Trust::Unchecked => Vec::new(),
        };
        let counters = details.and_then(|it| it.counters.as_ref().ok()).filter(|_| Callee::of(&subject).is_some());
        let scope = referrer.scope(reference);
        Self {
            reference: reference.clone(),
            installed_by: diagnosis.installed_by.clone(),
            timeout: scope.map(|scope| scope.timeout),
            groups: scope.and_then(|scope| scope.rules.first()).map(|rule| rule.groups.clone()).unwrap_or_default(),
            single_point: endpoints
                .as_deref()
                .filter(|_| needs_its_backend(referrer, reference))
                .and_then(single_point),
            endpoints: endpoints.map(|all| all.into_iter().cloned().collect()),
            has_stale_endpoints: diagnosis.findings.iter().any(|it| it.check == Check::StaleEndpoints),
            finding: finding.cloned(),
            unverified: diagnosis.unverified().cloned(),
            ca_expires: certificates.iter().map(|validity| validity.until).max(),
            budgets: details.and_then(|details| details.budgets_of(loader, &reference.backend)),
            calls: counters.map(|counters| counters.of(&subject).cloned().unwrap_or_default()),
            subject,
        }
    }

    /// A check's id, `ready` or `unchecked`.
    pub fn state(&self) -> &'static str {
        match &self.finding {
            Some(finding) => finding.check.id(),
            None if self.unverified.is_some() => "unchecked",
            None => "ready",
        }
    }

    pub fn ready(&self) -> impl Iterator<Item = &Endpoint> {
        self.endpoints.iter().flatten().filter(|endpoint| endpoint.ready)
    }

    /// Those of its ready pods.
    pub fn nodes(&self) -> BTreeSet<&str> {
        self.ready().filter_map(|endpoint| endpoint.node.as_deref()).collect()
    }
}

/// An endpoint that names neither a pod nor a node may be a load balancer with many servers behind it.
fn single_point(endpoints: &[&Endpoint]) -> Option<SinglePoint> {
    match &Vec::from_iter(endpoints.iter().filter(|endpoint| endpoint.ready))[..] {
        [only] if only.is_pod => Some(SinglePoint::Pod),
        [first, others @ ..] if first.node.is_some() => {
            others.iter().all(|other| other.node == first.node).then_some(SinglePoint::Node)
        }
        _ => None,
    }
}

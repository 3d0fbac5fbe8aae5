//! `undangle report`: whether `enforce` would have been safe.

use std::collections::BTreeSet;

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::RecordedWrite;
use super::store::Stored;
use crate::cluster::Api;
use crate::guard::serve::{Gates, LeaderStatus};
use crate::guard::{Install, OwnObject, is_held};
use crate::judge::{Mode, ServicePattern};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The start of the time that it covers.
    pub since: Timestamp,
    /// `None` if the Lease cannot be read, or nothing is installed in the write path.
    pub mode: Option<Mode>,
    pub entries: Vec<RecordedWrite>,
    pub verdict: EnforceSummary,
    /// The record is too new to show that `enforce` is safe.
    pub too_short: bool,
    /// `None` if there is no policy gate, a part of it is missing, or the API server's metrics cannot be read.
    pub rejected_configurations: Option<RejectedConfigurations>,
}

/// The writes of webhook configurations that the policy gate rejected. They never reach undangle, so the record lacks
/// them, and only the API server counts them.
#[derive(Serialize)]
pub struct RejectedConfigurations {
    pub count: u64,
    /// When the API server that answered started.
    pub since: Timestamp,
}

impl RejectedConfigurations {
    async fn read(api: &Api, install: &Install) -> Option<Self> {
        let counters = api.timed_reading().await.counters.ok()?;
        // Canaries run all the time, so without their count the metric is switched off or has another form.
        counters.failed_validations.get(&install.name)?;
        // Without one of these, the count stands still, or holds writes that were admitted.
        let bindings = [install.name.clone(), install.count_binding()].map(OwnObject::policy_binding);
        let needed = bindings.into_iter().chain([OwnObject::policy(install.name.clone())]);
        if OwnObject::first_missing(api, needed).await.is_some() {
            return None;
        }
        let count = counters.failed_validations.get(&install.count_binding()).copied().unwrap_or_default();
        Some(Self { count, since: counters.started })
    }
}

/// The numbers count writes.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EnforceSummary {
    pub would_reject: u64,
    /// Of those, the ones that were rejected.
    pub rejected: u64,
    pub unconfirmed: u64,
    /// Unconfirmed writes of any age that are in none of these numbers, because the record keeps only the latest.
    pub dropped: u64,
    /// Of the confirmed ones.
    pub healthy: u64,
    /// For the chart's `exemptions`, without those that it has already.
    pub exemptions: Vec<Suggestion>,
    /// Phrases that follow "It can miss".
    pub can_miss: Vec<&'static str>,
}

#[derive(Serialize)]
pub struct Suggestion {
    pub service: ServicePattern,
    pub reason: &'static str,
}

impl Report {
    pub const SHORTEST: SignedDuration = SignedDuration::from_hours(1);

    /// Whether `enforce` rejected or would have rejected a write in the time that was asked about.
    pub fn has_rejections(&self, asked_since: Option<Timestamp>) -> bool {
        let counted = self.rejected_configurations.as_ref();
        !self.entries.is_empty() || counted.is_some_and(|it| it.count > 0 && Some(it.since) >= asked_since)
    }

    pub async fn read(api: &Api, install: &Install, since: Option<Timestamp>) -> anyhow::Result<Self> {
        let (stored, lease, rejected_configurations) =
            tokio::join!(Stored::read(api, install), install.lease(api), RejectedConfigurations::read(api, install));
        let record =
            stored?.record.context("the record is empty. A running undangle begins it within a minute; `undangle status` shows whether one runs.")?;
        let lease = lease.ok().flatten();
        let server = lease.as_ref().and_then(LeaderStatus::of);
        let entries: Vec<_> = record.entries.into_iter().filter(|entry| Some(entry.last) >= since).collect();

        let writes = |counts: fn(&RecordedWrite) -> bool| {
            entries.iter().filter(|entry| counts(entry)).fold(0, |sum: u64, entry| sum.saturating_add(entry.count))
        };
        let is_healthy = |entry: &RecordedWrite| entry.outcome.is_healthy();
        let services = entries.iter().filter(|entry| is_healthy(entry)).flat_map(|entry| &entry.faults);
        let is_exempt = |service: &_| server.iter().flat_map(|it| &it.exemptions).any(|it| it.service.covers(service));
        let services = services.map(|fault| fault.service_name()).filter(|it| it.is_possible() && !is_exempt(it));
        let reason = "its installer sends the reference before the Service is ready";
        let suggestion = |service| Suggestion { service: ServicePattern::covering(&service), reason };
        let verdict = EnforceSummary {
            would_reject: writes(|_| true),
            rejected: writes(|entry| entry.rejected),
            unconfirmed: writes(|entry| !entry.confirmed),
            dropped: record.dropped,
            healthy: writes(is_healthy),
            exemptions: BTreeSet::from_iter(services).into_iter().map(suggestion).collect(),
            can_miss: can_miss(
                server.as_ref(),
                rejected_configurations.is_some(),
                lease.is_some_and(|lease| !is_held(&lease)),
            ),
        };
        let too_short = api.now().duration_since(record.complete_since) < Self::SHORTEST;
        let since = since.map_or(record.complete_since, |since| since.max(record.complete_since));
        Ok(Self {
            since,
            mode: server.filter(|it| it.gates.webhook()).map(|it| it.mode),
            entries,
            verdict,
            too_short,
            rejected_configurations,
        })
    }
}

fn can_miss(server: Option<&LeaderStatus>, has_counts: bool, is_down: bool) -> Vec<&'static str> {
    let has_policy = server.is_none_or(|server| server.gates == Gates::Both);
    let all = [
        (
            has_policy && has_counts,
            "the names of rejected webhook configurations, and those that another API server rejected: the audit log \
             has them",
        ),
        (
            has_policy && !has_counts,
            "webhook configurations that were rejected: counting them needs `get` on /metrics and undangle's policy with \
             its bindings; the audit log has their names",
        ),
        (is_down, "everything since undangle stopped: no replica is running now"),
        (true, "writes while undangle was down, and installs that did not happen in this time"),
        (true, "the last rejections of a replica that was killed"),
        (true, "a webhook configuration that came just before its Service got the port or a ready pod"),
        (true, "dry runs, what only strict rejects, and rejections by service-in-use or breaks-reference"),
    ];
    all.into_iter().filter_map(|(holds, phrase)| holds.then_some(phrase)).collect()
}

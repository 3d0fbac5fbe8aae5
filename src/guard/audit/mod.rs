//! The continuous audit: what dangles for longer than the grace, and what was written that `enforce` would reject.

mod events;
mod options;
mod tracker;
mod writes;

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use self::events::{Event, Reason};
pub use self::options::Options;
use self::tracker::{DueEvent, Tracker};
pub use self::writes::{Writes, record};
use crate::cluster::{Api, Health};
use crate::diagnose::Diagnosis;
use crate::evidence::cache::Cache;
use crate::guard::Leadership;
use crate::guard::metrics::Metrics;
use crate::judge::{Clock, Finding, Stage};

const TICK: Duration = Duration::from_secs(1);
/// Certificates expire with no change in the cluster.
const RECHECK: Duration = Duration::from_secs(10);
/// A dead Service behind hundreds of CRDs must not become a burst of writes.
const EVENTS_A_TICK: usize = 10;

pub struct Audit {
    pub api: Api,
    pub cache: Arc<Cache>,
    pub leadership: Leadership,
    pub metrics: Arc<Metrics>,
    pub grace: SignedDuration,
    pub options: Options,
}

impl Audit {
    /// Every replica tracks the findings, so that a new leader knows how long each finding has lasted. Only the leader
    /// reports.
    pub async fn run(self) {
        let (mut tracker, mut changes, mut checked) = (Tracker::default(), self.cache.changes(), Instant::now());
        loop {
            tokio::time::sleep(TICK).await;
            let clock = Clock { now: Timestamp::now(), grace: self.grace };
            let due = changes.has_changed().unwrap_or_default() || checked.elapsed() >= RECHECK;
            if due && self.cache.view().health() == Health::Current {
                changes.mark_unchanged();
                checked = Instant::now();
                tracker.update(self.findings(clock), clock);
            }
            tracker.apply_grace(clock);
            let leads = self.leadership.leads();
            self.metrics.dangling(tracker.lasting().filter(|_| leads));
            if !leads {
                tracker.forget_reports();
                continue;
            }
            for event in tracker.due_events(clock, EVENTS_A_TICK) {
                self.report(event).await;
            }
        }
    }

    /// Each with the uid of its referring object.
    fn findings(&self, clock: Clock) -> Vec<(String, Finding)> {
        let evidence = &self.cache.view().all_evidence();
        let found = evidence.referrers.iter().flat_map(|referrer| {
            let findings = Diagnosis::of(referrer, evidence, Stage::Audit, clock).flat_map(|one| one.findings);
            findings.filter(|finding| !finding.silenced).map(|finding| (referrer.uid.clone(), finding))
        });
        found.collect()
    }

    async fn report(&self, event: DueEvent) {
        let DueEvent { uid, finding, reason, again } = event;
        let (check, subject, service) = (finding.check.id(), &finding.subject, &finding.backend.service);
        let (kind, name, webhook) = (subject.kind.name(), &subject.name, subject.webhook.as_deref());
        let message = match reason {
            Reason::Repaired => format!("{check}: {subject}: no longer holds."),
            _ => finding.to_string(),
        };
        match reason {
            _ if again => {}
            Reason::Repaired => tracing::info!(event = "repaired", check, kind, name, webhook, %service, "{message}"),
            _ => tracing::warn!(event = "dangling", check, kind, name, webhook, %service, "{message}"),
        }
        Event { uid: &uid, finding: &finding, reason, message }.send(&self.api).await;
    }
}

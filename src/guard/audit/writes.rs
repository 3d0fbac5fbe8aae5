//! The record of writes. The server never hears what the policy gate decides, so it judges what it sees change.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc;

use super::events::{Event, Events, Reason};
use crate::evidence::cache::{Cached, Rewritten};
use crate::guard::Leadership;
use crate::guard::metrics::Metrics;
use crate::guard::report::{RecordedWrite, Recorder, Writer};
use crate::guard::webhook::Gate;
use crate::judge::{Action, Allowance, Finding, Origin, Verdict, Write, text};

const WRITER_UNKNOWN: &str = " undangle does not know the user, so the allowance self-registration may apply.";
/// Of one write's verdicts, so many are logged.
const LOGGED: usize = 20;
/// How long the replica that reviewed a write has to record it, before another does so without the user's name.
const WAIT_FOR_THE_REVIEWER: Duration = Duration::from_secs(10);

/// Logs and counts the verdicts on one write of a `kind`. A watch names no `user`.
pub fn record(metrics: &Metrics, kind: &'static str, user: Option<&str>, dry_run: bool, verdicts: &[Verdict]) {
    let admitted = verdicts.iter().all(|verdict| verdict.action != Action::Deny);
    if admitted && verdicts.iter().any(|verdict| verdict.would_reject) {
        metrics.would_reject(kind);
    }
    verdicts.iter().for_each(|verdict| metrics.finding(verdict));
    for verdict @ Verdict { finding, would_reject, .. } in verdicts.iter().take(LOGGED) {
        tracing::warn!(
            event = "finding",
            check = finding.check.id(),
            kind = finding.subject.kind.name(),
            name = finding.subject.name,
            webhook = finding.subject.webhook,
            service = %finding.backend.service,
            action = verdict.action.id(),
            allowance = verdict.allowance.map(Allowance::id),
            shown = verdict.shown.id(),
            would_reject,
            dry_run,
            user = user.map(text::name),
            "{}{}",
            verdict.message(),
            if user.is_none() && *would_reject { WRITER_UNKNOWN } else { "" },
        );
    }
}

pub struct Writes {
    /// With a budget of its own, so that judging stored writes takes no live read away from admission.
    pub gate: Gate,
    pub leadership: Leadership,
    pub metrics: Arc<Metrics>,
    pub recorder: Arc<Recorder>,
    pub events: Arc<Events>,
    pub has_webhook_gate: bool,
    pub has_policy_gate: bool,
}

impl Writes {
    /// Events come from the watch alone: a forged request must not be able to cause one. Every replica judges each
    /// write, so that none is lost with a replica that dies.
    pub async fn run(self, mut changes: mpsc::Receiver<Rewritten>) {
        while let Some(Rewritten { before, after }) = changes.recv().await {
            let Some(after) = after else { continue };
            let (referrer, before) = (&after.referrer, before.as_ref());
            if before.is_some_and(|before| before.referrer.references == referrer.references) {
                continue;
            }
            if !self.has_webhook_gate || referrer.kind.has_webhooks() {
                self.report(&after, self.judge(before, &after).await);
            } else if let Some(review) = self.recorder.reviews.confirm(referrer) {
                // Only the replica that the API server asked knows the user.
                if let Some((finding, entry)) = &review.rejection {
                    self.would_reject(&referrer.uid, finding, entry);
                }
                self.recorder.watched(&after.meta, review.rejection.map(|(_, entry)| entry), Duration::ZERO);
            } else if let Some(entry) = entry_of(&after, &self.judge(before, &after).await) {
                self.recorder.watched(&after.meta, Some(entry), WAIT_FOR_THE_REVIEWER);
            }
        }
    }

    async fn judge(&self, before: Option<&Cached>, after: &Cached) -> Vec<Verdict> {
        let Cached { referrer, meta } = after;
        let gated = if referrer.kind.has_webhooks() { self.has_policy_gate } else { self.has_webhook_gate };
        let origin = if gated { Origin::WatchBehindGate } else { Origin::WatchWithoutGate };
        let write = Write {
            manager: meta.manager(),
            creates: before.is_none() && meta.generation <= 1,
            by_velero: meta.restored_by_velero(before.map(|before| &before.meta)),
            before: before.map(|before| &before.referrer),
            ..Write::new(origin, Timestamp::now())
        };
        self.gate.stored_referrer(after, write).await
    }

    /// An Event has the same name on every replica, so only the log and the metrics are left to the leader.
    fn report(&self, stored: &Cached, verdicts: Vec<Verdict>) {
        let uid = &stored.referrer.uid;
        if self.leadership.reports() {
            record(&self.metrics, stored.referrer.kind.name(), None, false, &verdicts);
        }
        for verdict in verdicts.iter().filter(|verdict| verdict.is_only_a_warning()).take(LOGGED) {
            let (finding, message) = (&verdict.finding, verdict.message());
            self.events.add(Event { uid, about: finding.into(), reason: Reason::AdmissionWarning, message });
        }
        if let Some((entry, verdict)) = entry_of(stored, &verdicts).zip(verdicts.iter().find(|it| it.would_reject)) {
            self.would_reject(uid, &verdict.finding, &entry);
            self.recorder.watched(&stored.meta, Some(entry), Duration::ZERO);
        }
    }

    fn would_reject(&self, uid: &str, finding: &Finding, entry: &RecordedWrite) {
        let doubt = if matches!(entry.writer, Writer::User(_)) { "" } else { WRITER_UNKNOWN };
        let message = format!("{finding} It was written by {}.{doubt}", entry.writer);
        self.events.add(Event { uid, about: finding.into(), reason: Reason::WouldReject, message });
    }
}

fn entry_of(stored: &Cached, verdicts: &[Verdict]) -> Option<RecordedWrite> {
    RecordedWrite::of(verdicts, Writer::FieldManager(stored.meta.manager().into()), true, Timestamp::now())
}

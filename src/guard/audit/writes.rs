//! The record of writes. The server never hears what the policy gate decides, so it judges what it sees change.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::mpsc;

use super::events::{Event, Reason};
use crate::evidence::cache::{Cached, Rewritten};
use crate::guard::Leadership;
use crate::guard::metrics::Metrics;
use crate::guard::webhook::Gate;
use crate::judge::{Action, Allowance, Origin, Verdict, Write, text};

const WRITER_UNKNOWN: &str = " A watch does not name the writer, so self-registration may apply.";
/// Of one write's verdicts, so many are logged.
const LOGGED: usize = 20;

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
    pub gate: Arc<Gate>,
    pub leadership: Leadership,
    pub metrics: Arc<Metrics>,
    pub has_webhook_gate: bool,
    pub has_policy_gate: bool,
}

impl Writes {
    pub async fn run(self, mut changes: mpsc::Receiver<Rewritten>) {
        while let Some(Rewritten { before, after }) = changes.recv().await {
            if let Some(after) = after.filter(|_| self.leadership.leads()) {
                self.judge(before.as_ref(), &after).await;
            }
        }
    }

    async fn judge(&self, before: Option<&Cached>, Cached { referrer, meta }: &Cached) {
        if before.is_some_and(|before| before.referrer.references == referrer.references) {
            return;
        }
        let gated = if referrer.kind.has_webhooks() { self.has_policy_gate } else { self.has_webhook_gate };
        let origin = if gated { Origin::WatchBehindGate } else { Origin::WatchWithoutGate };
        let write = Write {
            manager: meta.manager(),
            creates: before.is_none() && meta.generation <= 1,
            by_velero: meta.restored_by_velero(before.map(|before| &before.meta)),
            before: before.map(|before| &before.referrer),
            ..Write::new(origin, Timestamp::now())
        };
        let verdicts = self.gate.referrer(referrer, write).await;
        // The webhook gate records what it judges itself.
        if referrer.kind.has_webhooks() || !gated {
            record(&self.metrics, referrer.kind.name(), None, false, &verdicts);
        }
        // Events come from the watch alone: a forged request must not be able to cause one.
        if let Some(verdict) = verdicts.iter().find(|verdict| verdict.would_reject) {
            let message = format!("{}{WRITER_UNKNOWN}", verdict.finding);
            let event = Event { uid: &referrer.uid, finding: &verdict.finding, reason: Reason::WouldReject, message };
            event.send(&self.gate.api).await;
        }
    }
}

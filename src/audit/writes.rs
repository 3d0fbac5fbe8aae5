//! The record of writes. The server never hears what the policy gate decides, so it judges what it sees change.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::mpsc;

use super::events::{Event, Reason};
use crate::cluster::{Held, Leadership, Rewritten};
use crate::judge::{Action, Allowance, Verdict, Write, text};
use crate::metrics::Metrics;
use crate::webhook::Gate;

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
    pub leadership: Arc<Leadership>,
    pub metrics: Arc<Metrics>,
    /// Whether the webhook records the writes of CRDs and APIServices.
    pub webhook_records: bool,
}

impl Writes {
    pub async fn run(self, mut changes: mpsc::Receiver<Rewritten>) {
        while let Some(Rewritten { before, after }) = changes.recv().await {
            if let Some(after) = after.filter(|_| self.leadership.leads()) {
                self.judge(before.as_ref(), &after).await;
            }
        }
    }

    async fn judge(&self, before: Option<&Held>, Held { holder, meta }: &Held) {
        if before.is_some_and(|before| before.holder.references == holder.references) {
            return;
        }
        let write = Write {
            user: "",
            manager: meta.manager(),
            dry_run: false,
            by_velero: meta.restored_by_velero(before.map(|before| &before.meta)),
            before: before.map(|before| &before.holder),
            confirmed: false,
            at: Timestamp::now(),
        };
        let mut verdicts = self.gate.holder(holder, write).await;
        // It did get in, so something that a watch cannot show allowed it.
        for verdict in verdicts.iter_mut().filter(|verdict| verdict.action == Action::Deny) {
            (verdict.action, verdict.would_reject) = (Action::Warn, false);
        }
        if holder.kind.has_webhooks() || !self.webhook_records {
            record(&self.metrics, holder.kind.name(), None, false, &verdicts);
        }
        // Events come from the watch alone: a made-up review must not be able to cause one.
        if let Some(verdict) = verdicts.iter().find(|verdict| verdict.would_reject) {
            let message = format!("{}{WRITER_UNKNOWN}", verdict.finding);
            let event = Event { uid: &holder.uid, finding: &verdict.finding, reason: Reason::WouldReject, message };
            event.send(&self.gate.api).await;
        }
    }
}

//! The continuous audit: what has broken, what has not come up within the grace, and what was written that `enforce` would reject.

mod call_history;
mod calls;
mod certificates;
mod events;
mod flapping;
mod inherited;
mod options;
mod state;
#[cfg(test)]
mod state_tests;
mod tracker;
mod warnings;
mod writes;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::{mpsc, watch};

use self::certificates::{Plan, Seen};
pub use self::events::{About, Event, Events, Reason};
pub use self::options::Options;
use self::state::AuditState;
use self::tracker::DueEvent;
pub use self::warnings::Warnings;
pub use self::writes::{Writes, record};
use crate::cluster::{Api, CallCounters, Health};
use crate::evidence::cache::Cache;
use crate::guard::Leadership;
use crate::guard::metrics::Metrics;
use crate::guard::webhook::ServingPodsCache;
use crate::judge::{Backend, Check, Clock, Evidence};

const TICK: Duration = Duration::from_secs(1);
/// Certificates expire with no change in the cluster.
const RECHECK: Duration = Duration::from_secs(10);
/// As many as [`Events`] writes in that time.
const EVENTS_A_TICK: usize = 10;
/// The audit goes on without the earlier Events, and asks again at its next check.
const LIST_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Audit {
    pub api: Api,
    pub cache: Arc<Cache>,
    pub backends: Arc<ServingPodsCache>,
    pub leadership: Leadership,
    pub metrics: Arc<Metrics>,
    pub events: Arc<Events>,
    pub grace: SignedDuration,
    pub options: Options,
}

/// What the leader learns besides the watches.
enum Observation {
    Counters(CallCounters),
    Certificates(Backend, Seen),
}

impl Audit {
    pub async fn run(self) {
        let ((observe, observations), (plan, planned)) = (mpsc::channel(4), watch::channel(Plan::new()));
        let calls = self.options.audit_calls.then(|| self.read_counters(observe.clone()));
        let certificates = self.options.audit_certificates.then(|| self.shake_hands(planned, observe));
        tokio::join!(self.track(observations, plan), OptionFuture::from(calls), OptionFuture::from(certificates));
    }

    /// Every replica tracks what its watches show, so that a new leader knows how long those findings have lasted.
    /// Only the leader reports, or every replica while none can lead.
    async fn track(&self, mut observations: mpsc::Receiver<Observation>, plan: watch::Sender<Plan>) {
        let (mut state, mut changes) = (AuditState::new(self.options.audit_interval), self.cache.changes());
        let (mut checked, mut has_reported, mut has_inherited) = (Instant::now(), false, false);
        loop {
            tokio::time::sleep(TICK).await;
            let (clock, reports) = (Clock { now: Timestamp::now(), grace: self.grace }, self.leadership.reports());
            let mut due = changes.has_changed().unwrap_or_default() || checked.elapsed() >= RECHECK;
            due |= std::mem::replace(&mut has_reported, reports) != reports;
            while let Ok(observation) = observations.try_recv() {
                state.observe(observation, clock);
                due = true;
            }
            if due && self.cache.view().health() == Health::Current {
                changes.mark_unchanged();
                checked = Instant::now();
                let mut evidence = self.cache.view().all_evidence();
                for known in self.backends.all().unwrap_or_default().values() {
                    evidence.add_pod_labels(&known.serving);
                }
                has_inherited = reports && (has_inherited || self.inherit(&mut state, &evidence, clock).await);
                state.check(&mut evidence, clock);
                for (earlier, works) in state.take_not_found_again(clock.now).iter().filter(|_| reports) {
                    self.events.end(&earlier.uid, &earlier.about());
                    if *works {
                        self.report_repair(&earlier.uid, earlier.about());
                    }
                }
                let shakes_hands = reports && self.options.audit_certificates;
                plan.send_replace(if shakes_hands { state.plan(&evidence, clock.now) } else { Plan::new() });
                state
                    .certificates
                    .keep_only(|backend| reports && evidence.service(&backend.service).present().is_some());
                self.metrics.backends.certificates(shakes_hands.then(|| state.certificates.summary(&plan.borrow())));
            }
            let tracker = &mut state.tracker;
            tracker.apply_grace(clock);
            self.metrics.dangling(tracker.lasting().filter(|_| reports));
            if !reports {
                tracker.forget_reports();
                continue;
            }
            tracker.take_ended().iter().for_each(|(uid, finding)| self.events.end(uid, &finding.into()));
            for event in tracker.due_events(clock, EVENTS_A_TICK) {
                self.report(event);
            }
        }
    }

    /// False if the Events cannot be listed.
    async fn inherit(&self, state: &mut AuditState, evidence: &Evidence, clock: Clock) -> bool {
        let open = inherited::open_events(&self.api.with_timeout(LIST_TIMEOUT)).await;
        let Ok(open) = open.inspect_err(|error| tracing::debug!(%error, "cannot list undangle's Events")) else {
            return false;
        };
        let (findings, outdated) = inherited::resolve(open, evidence, clock.now);
        outdated.iter().for_each(|name| self.events.end_named(name));
        state.inherit(findings, clock.now);
        true
    }

    fn report(&self, DueEvent { uid, finding, reason, again }: DueEvent) {
        if reason == Reason::Repaired {
            return self.report_repair(&uid, (&finding).into());
        }
        let (check, subject, service) = (finding.check.id(), &finding.subject, &finding.backend.service);
        let (kind, name, webhook) = (subject.kind.name(), &subject.name, subject.webhook.as_deref());
        if !again {
            tracing::warn!(event = "dangling", check, kind, name, webhook, %service, "{finding}");
        }
        self.events.add(Event { uid: &uid, about: (&finding).into(), reason, message: finding.to_string() });
    }

    fn report_repair(&self, uid: &str, about: About) {
        let (check, subject, service) = (about.check.id(), about.subject, about.service);
        let message = match about.check {
            Check::TlsMismatch | Check::CertExpiring => {
                format!("{check}: {subject}: no pod that undangle can check has this problem any more.")
            }
            _ => format!("{check}: {subject}: this problem is no longer found."),
        };
        let (kind, name, webhook) = (subject.kind.name(), &subject.name, subject.webhook.as_deref());
        tracing::info!(event = "repaired", check, kind, name, webhook, %service, "{message}");
        self.events.add(Event { uid, about, reason: Reason::Repaired, message });
    }
}

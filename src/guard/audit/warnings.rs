//! The webhook gate's warnings, on their way to becoming Events.
//!
//! Any pod can send a forged request. So a warning waits until a watch shows that its reference does dangle.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::events::{Event, Events, Reason};
use crate::evidence::cache::{Cache, View};
use crate::judge::checks::resolve;
use crate::judge::{Finding, Verdict};

const TICK: Duration = Duration::from_millis(250);
/// A pod that is being replaced or deleted can stay an endpoint for a while.
const WAIT: Duration = Duration::from_secs(120);
const MOST_WAITING: usize = 256;

#[derive(Default)]
pub struct Warnings(Mutex<VecDeque<(Instant, Finding, String)>>);

impl Warnings {
    /// For a request that is no dry run.
    pub fn add(&self, verdicts: &[Verdict]) {
        for verdict in verdicts.iter().filter(|verdict| verdict.is_only_a_warning()).take(MOST_WAITING) {
            let (mut waiting, finding) = (self.0.lock(), &verdict.finding);
            waiting.retain(|(_, known, _)| (known.check, &known.subject) != (finding.check, &finding.subject));
            waiting.truncate(MOST_WAITING - 1);
            waiting.push_front((Instant::now(), finding.clone(), verdict.message()));
        }
    }

    pub async fn run(self: Arc<Self>, cache: Arc<Cache>, events: Arc<Events>) {
        loop {
            tokio::time::sleep(TICK).await;
            self.0.lock().retain(|(since, finding, message)| {
                let uid = dangling_object(&cache.view(), finding);
                let Some(uid) = uid else { return since.elapsed() < WAIT };
                events.add(Event {
                    uid: &uid,
                    about: finding.into(),
                    reason: Reason::AdmissionWarning,
                    message: message.clone(),
                });
                false
            });
        }
    }
}

/// The uid of the finding's object, if its reference to that backend does not resolve.
fn dangling_object(view: &View, Finding { subject, backend, .. }: &Finding) -> Option<String> {
    let referrer = view.referrer(subject.kind, &subject.name)?;
    let reference = referrer.reference(subject.webhook.as_deref()).filter(|it| it.backend == *backend)?;
    resolve(referrer, reference, &view.evidence(referrer)).map(|_| referrer.uid.clone())
}

//! The API server's counts of its calls, for a command that runs once.
//!
//! They are totals since that API server started. Only a second reading shows whether calls fail now, and what became
//! of undangle's own real calls where no error tells.

use std::time::Duration;

use tokio::time::sleep_until;

use super::Loader;
use super::real_calls::Sent;
use crate::cluster::{Api, CallCounters, Error, Reading};
use crate::judge::*;

/// The least time between the two readings, in which the calls of others can show a fault.
const GAP: Duration = Duration::from_secs(1);
/// A call that times out is counted only then, so the second reading waits for it, but not for longer than this.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(10);

/// A reference whose calls the API server counts, and could make now.
struct Counted {
    subject: Subject,
    callee: Callee,
    backend: Backend,
    scope: Option<Scope>,
}

impl Loader {
    /// The `first` reading is from before the requests that were `sent`.
    pub(super) async fn add_counts(&mut self, api: &Api, first: Reading, sent: &Sent) {
        let mut counted = self.counted_references();
        let before = match first.counters {
            Ok(counters) => counters,
            Err(error) => {
                self.evidence.failed_calls_unread = counted.into_iter().next().map(|one| (one.subject, unread(&error)));
                return;
            }
        };
        self.add_answers(&before);
        counted.retain(|it| {
            let is_unsettled = sent.subjects.contains(&it.subject) && !self.has_answered_a_real_call(&it.subject);
            is_unsettled || before.tally(&it.callee).counts.failed > 0
        });
        let Some(gap) = counted.iter().map(|it| self.gap(it, &before.tally(&it.callee))).max() else { return };
        sleep_until(first.at + gap).await;
        // Another API server's counts cannot be compared.
        let after = api.timed_reading().await.counters.ok().filter(|after| after.started == before.started);
        let length = first.at.elapsed().try_into().unwrap_or_default();

        let same_named = SameNamedWebhooks::among(self.all_configurations());
        for Counted { subject, callee, backend, scope } in counted {
            let (total, same_named) = (after.as_ref().unwrap_or(&before).tally(&callee), same_named.of(&subject));
            let recent = total.since(&before.tally(&callee));
            let made_up =
                scope.filter(|_| recent.counts.failed > 0).map_or(0, |scope| sent.made_up_objects_for(&scope));
            let real_call = self.evidence.real_calls.get(&subject);
            let is_alone = same_named.iter().all(|other| other.backend == backend);
            let (tally, period) = match Trend::of(&recent, made_up) {
                Trend::Failing => (recent, Period::Recent { length, failing_since: None }),
                _ if real_call.is_some_and(|it| *it == RealCall::Answered || it.failed().is_some()) => continue,
                Trend::Answering if sent.subjects.contains(&subject) && is_alone => {
                    self.evidence.real_calls.insert(subject, RealCall::Answered);
                    continue;
                }
                Trend::Answering => continue,
                Trend::FailingOnMadeUpObjects => {
                    let call =
                        FailedCall::new("a dry run with a made-up object", "the API server counted a failed call");
                    self.evidence.real_calls.insert(subject, RealCall::FailedOnMadeUpObject(call));
                    continue;
                }
                Trend::Unknown if total.counts.failed == 0 => continue,
                Trend::Unknown => (total, Period::SinceStart(before.started)),
            };
            self.evidence.failed_calls.insert(subject, FailedCalls { tally, period, same_named });
        }
    }

    fn add_answers(&mut self, counters: &CallCounters) {
        let subjects = self.evidence.references().map(|(referrer, reference)| referrer.subject(reference));
        let answers = subjects.filter_map(|subject| {
            let has_answered = counters.tally(&Callee::of(&subject)?).counts.answered > 0;
            Some((subject, has_answered))
        });
        self.evidence.has_answered = answers.collect();
    }

    fn has_answered_a_real_call(&self, subject: &Subject) -> bool {
        self.evidence.real_calls.get(subject) == Some(&RealCall::Answered)
    }

    /// How long after the first reading the second one can tell whether these earlier failures go on.
    fn gap(&self, Counted { subject, scope, .. }: &Counted, earlier: &Tally) -> Duration {
        let real_call = self.evidence.real_calls.get(subject);
        let is_settled = matches!(real_call, Some(RealCall::Answered | RealCall::Failed(_)));
        if earlier.counts.failed == 0 {
            Duration::ZERO
        } else if !is_settled && earlier.counts.answered > 0 && earlier.mostly_times_out() && earlier.fails_often() {
            GAP + scope.as_ref().map_or(LONGEST_TIMEOUT, |scope| scope.timeout.min(LONGEST_TIMEOUT))
        } else {
            GAP
        }
    }

    fn counted_references(&self) -> Vec<Counted> {
        let wanted = self.evidence.references().filter(|(referrer, reference)| {
            !referrer.ignore.covers(Check::CallsFailing) && self.can_take_a_call(referrer, reference)
        });
        let counted = wanted.filter_map(|(referrer, reference)| {
            let (subject, scope) = (referrer.subject(reference), referrer.scope(reference).cloned());
            Some(Counted { callee: Callee::of(&subject)?, subject, backend: reference.backend.clone(), scope })
        });
        counted.collect()
    }
}

fn unread(error: &Error) -> String {
    let reason = if error.is_forbidden() { "that needs `get` on /metrics".into() } else { error.to_string() };
    format!("the API server's counts of failed calls cannot be read, for this or any other backend ({reason})")
}

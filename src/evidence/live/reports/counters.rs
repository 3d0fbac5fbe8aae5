//! The API server's counts of failed calls, for a command that runs once.
//!
//! They are totals since that API server started. Only a second reading shows whether calls fail now.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep_until;

use crate::cluster::{Api, CallCounters, Error, Reading};
use crate::evidence::live::{BackendSearch, Loader};
use crate::judge::*;

/// The least time between the two readings of `scan`.
const SCAN_GAP: Duration = Duration::from_secs(1);
/// A call that times out is counted only then, so the second reading waits for it, but not for longer than this.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Beside successes, fewer failures than this between two readings may be chance.
const REPEATED: u64 = 3;

impl Loader {
    /// The referring objects with these names, or all if none is given, with all that the checks need but probes.
    pub async fn load_with_calls(api: &Api, names: &[ReferrerName]) -> Self {
        let load = async {
            let mut loader = Self::of_referrers(api, names).await;
            loader.read_backends(api).await;
            loader.search_for_backends(api, &BackendSearch::default()).await;
            loader
        };
        let (mut loader, first) = tokio::join!(load, api.timed_reading());
        loader.add_failed_calls(api, first, SCAN_GAP).await;
        loader
    }

    /// Reads the counts again, `gap` after the `first` reading, but only if a ready backend has had a failed call.
    pub async fn add_failed_calls(&mut self, api: &Api, first: Reading, gap: Duration) {
        let mut subjects = self.counted_references();
        let before = match first.counters {
            Ok(counters) => counters,
            Err(error) => {
                self.evidence.failed_calls_unread = subjects.into_iter().next().map(|one| (one, unread(&error)));
                return;
            }
        };
        subjects.retain(|subject| before.of(subject).is_some_and(|stats| stats.counts.failed > 0));
        if subjects.is_empty() {
            return;
        }
        let gap = self.timeout_to_outlast(&subjects, &before).map_or(gap, |timeout| gap.max(timeout + SCAN_GAP));
        let again = async {
            sleep_until(first.at + gap).await;
            // Another API server's counts cannot be compared.
            api.timed_reading().await.counters.ok().filter(|after| after.started == before.started)
        };
        let (after, namesakes) = tokio::join!(again, self.namesakes(api));
        let length = first.at.elapsed().try_into().unwrap_or_default();
        for subject in subjects {
            let Some(callee) = Callee::of(&subject) else { continue };
            let total = after.as_ref().unwrap_or(&before).tally(&callee);
            let recent = total.since(&before.tally(&callee));
            let (tally, period) = match recent.counts {
                Counts { failed: 0, answered: 1.., .. } => continue,
                Counts { failed, answered, .. } if recent.is_failing() && (answered == 0 || failed >= REPEATED) => {
                    (recent, Period::Recent { length, failing_since: None })
                }
                _ => (total, Period::SinceStart(before.started)),
            };
            let calls = FailedCalls { tally, period, namesakes: namesakes.of(&subject) };
            self.evidence.failed_calls.insert(subject, calls);
        }
    }

    /// The longest timeout among those that have worked before, and whose calls often time out.
    fn timeout_to_outlast(&self, subjects: &[Subject], counters: &CallCounters) -> Option<Duration> {
        let timeouts = self.evidence.references().filter_map(|(referrer, reference)| {
            let subject = Some(referrer.subject(reference)).filter(|subject| subjects.contains(subject))?;
            let tally = counters.tally(&Callee::of(&subject)?);
            let scope = referrer.scope(reference);
            (tally.counts.answered > 0 && tally.mostly_times_out() && tally.fails_often())
                .then(|| scope.map_or(LONGEST_TIMEOUT, |scope| scope.timeout.min(LONGEST_TIMEOUT)))
        });
        timeouts.max()
    }

    /// Those whose calls the API server counts, that could succeed, and that no annotation leaves out.
    fn counted_references(&self) -> Vec<Subject> {
        let is_ready = |reference: &Reference| {
            self.evidence.service(&reference.backend.service).present().is_some_and(|service| {
                service.external
                    || service.port(reference.backend.port).is_some_and(|it| it.endpoints == Endpoints::Ready)
            })
        };
        let is_wanted = |of: &Referrer| of.kind != Kind::ApiService && !of.ignore.covers(Check::CallsFailing);
        let ready = self.evidence.references().filter(|(of, it)| is_wanted(of) && is_ready(it));
        ready.map(|(referrer, reference)| referrer.subject(reference)).collect()
    }

    /// This loader may hold only some of the configurations, so they are listed anew where that is allowed.
    async fn namesakes(&self, api: &Api) -> Namesakes {
        let of_kind = async |kind| match api.referrers(kind).await {
            Ok(all) => all,
            Err(_) => self.evidence.referrers.iter().filter(|referrer| referrer.kind == kind).cloned().collect(),
        };
        Namesakes::among(join_all([Kind::Validating, Kind::Mutating].map(of_kind)).await.iter().flatten())
    }
}

fn unread(error: &Error) -> String {
    let reason = if error.is_forbidden() { "that needs `get` on /metrics".into() } else { error.to_string() };
    format!("the API server's counts of failed calls cannot be read, for this or any other backend ({reason})")
}

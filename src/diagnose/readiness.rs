//! Whether referring objects really answer, for `wait`.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, sleep, timeout_at};

use super::Diagnosis;
use crate::cluster::Api;
use crate::evidence::live::{FailedRead, Loader, PROBE_TIME};
use crate::judge::checks::{self, unreachable};
use crate::judge::{Check, Clock, Evidence, Gap, Ignore, Part, Probe, Referrer, ReferrerName, Stage, Unchecked};

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// What a request gets, however short the wait.
const SHORTEST_REQUEST: Duration = Duration::from_secs(3);

/// Printable clauses, each with the objects of which it is true.
pub type Reasons = BTreeMap<String, Vec<ReferrerName>>;

#[derive(Debug, Default)]
pub struct Readiness {
    /// The objects that were looked at, and how many references each has.
    pub seen: Vec<(ReferrerName, usize)>,
    /// What time may cure.
    pub pending: Reasons,
    /// Where no probe can tell, however long it waits.
    pub unknowable: Reasons,
    /// What may be wrong with a backend that answers.
    pub doubts: Reasons,
    pub failed: Vec<FailedRead>,
}

impl Readiness {
    /// Ends with a look at everything in which nothing is pending, or else with the last look before the `limit`.
    pub async fn wait(
        api: &Api,
        names: &[ReferrerName],
        limit: Duration,
        mut still_waiting: impl FnMut(&Self),
    ) -> anyhow::Result<Self> {
        let (start, api) = (Instant::now(), api.with_timeout(limit.clamp(SHORTEST_REQUEST, PROBE_TIME)));
        let named = !names.is_empty();
        let mut last = Self::look(&api, names, named).await;
        while !last.is_over() {
            if let Some(refused) = last.failed.iter().find(|read| matches!(read.error.code(), Some(401 | 403))) {
                anyhow::bail!("{refused}");
            }
            if start.elapsed() >= limit {
                break;
            }
            still_waiting(&last);
            let next = async {
                sleep((start.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
                // Asking only about what is pending spares the API server a list of every CRD each time.
                let pending: Vec<_> = last.pending.values().flatten().cloned().collect();
                if last.failed.is_empty() {
                    let again = Self::look(&api, &pending, named).await;
                    if !again.is_over() {
                        return again;
                    }
                }
                Self::look(&api, names, named).await
            };
            let Ok(next) = timeout_at(start + limit, next).await else { break };
            last = next;
        }
        Ok(last)
    }

    fn is_over(&self) -> bool {
        self.pending.is_empty() && self.failed.is_empty()
    }

    /// A `named` object must come to exist, and no annotation excuses it.
    async fn look(api: &Api, names: &[ReferrerName], named: bool) -> Self {
        let mut loader = Loader::of_referrers(api, names).await;
        loader.read_services(api).await;
        match named {
            false => loader.probe(api).await,
            true => loader.probe_only(api, |_| true).await,
        }
        let mut readiness = Self { failed: std::mem::take(&mut loader.failed), ..Self::default() };
        let unresolved = |(referrer, reference)| checks::resolve(referrer, reference, &loader.evidence);
        let lacks_endpoints =
            loader.evidence.references().filter_map(unresolved).any(|it| it.check == Check::NoEndpoints);
        if lacks_endpoints || !loader.evidence.probes.values().all(Probe::all_answered) {
            // Mostly to say why, so these reads may fail.
            loader.read_workloads(api).await;
            loader.read_network_policies(api).await;
        }
        for name in loader.absent.iter().filter(|_| named) {
            add(&mut readiness.pending, "it does not exist yet".into(), name);
        }
        for referrer in &loader.evidence.referrers {
            if named || !referrer.references.is_empty() {
                readiness.judge(referrer, &loader.evidence, named);
            }
        }
        readiness
    }

    fn judge(&mut self, referrer: &Referrer, evidence: &Evidence, named: bool) {
        let (name, counts) = (&ReferrerName::from(referrer), |silenced: bool| !silenced || named);
        self.seen.push((name.clone(), referrer.references.iter().filter(|it| it.url.is_none()).count()));
        let clock = Clock { now: Timestamp::now(), grace: SignedDuration::ZERO };
        let mut explained = !counts(referrer.ignore != Ignore::default());
        for Diagnosis { findings, unchecked, .. } in Diagnosis::of(referrer, evidence, Stage::Scan, clock) {
            for finding in
                findings.iter().filter(|finding| counts(finding.silenced) && finding.part <= Part::Certificate)
            {
                explained |= finding.calls_fail;
                let reasons = if finding.calls_fail { &mut self.pending } else { &mut self.doubts };
                add(reasons, finding.explained_cause(), name);
            }
            for Unchecked { check, backend, url, reason, gap, .. } in unchecked.iter().filter(|it| counts(it.silenced))
            {
                let service = &backend.service;
                let (reasons, reason) = match (gap, check.definition().part) {
                    (_, Part::Certificate) => (
                        &mut self.doubts,
                        format!("the certificate of Service {service} could not be checked: {reason}"),
                    ),
                    (Gap::CannotCall, _) if url.is_some() => (&mut self.unknowable, reason.clone()),
                    (Gap::CannotCall, _) => {
                        (&mut self.unknowable, format!("Service {service} cannot be called: {reason}"))
                    }
                    (Gap::NotYet, _) => (&mut self.pending, format!("Service {service} cannot be called: {reason}")),
                    (Gap::Partly, _) => {
                        (&mut self.doubts, format!("could not check the route to Service {service}: {reason}"))
                    }
                    (Gap::Minor, _) => continue,
                };
                add(reasons, reason, name);
            }
        }
        if let Some(reason) = referrer.live.not_served.as_ref().filter(|_| !explained).map(unreachable::reason) {
            add(&mut self.pending, format!("the API server does not serve it yet ({reason})"), name);
        }
    }
}

/// The findings of one object come together, so a repeat is always of the last.
fn add(reasons: &mut Reasons, reason: String, name: &ReferrerName) {
    let names = reasons.entry(reason).or_default();
    if names.last() != Some(name) {
        names.push(name.clone());
    }
}

//! Whether referring objects really answer, for `wait`.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::SignedDuration;
use tokio::time::{Instant, sleep, timeout_at};

use super::{Diagnosis, Examination, State, Unverified};
use crate::cluster::Api;
use crate::evidence::live::{FailedRead, Gathering, Loader};
use crate::judge::checks::unreachable;
use crate::judge::{Check, Gap, Ignore, Part, ReferenceName, ReferrerName, Stage, Unchecked};

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// What a request gets, however short the wait.
const SHORTEST_REQUEST: Duration = Duration::from_secs(3);
const LONGEST_READ: Duration = Duration::from_secs(10);

/// Printable clauses, each with the objects of which it is true.
pub type Reasons = BTreeMap<String, Vec<ReferenceName>>;

#[derive(Debug, Default)]
pub struct Readiness {
    /// The objects that were looked at, and how many references each has.
    pub seen: Vec<(ReferrerName, usize)>,
    /// What time may cure.
    pub pending: Reasons,
    /// Where no call can tell, however long it waits.
    pub unverified: Unverified,
    /// What may be wrong with a backend that answers.
    pub doubts: Reasons,
    pub failed: Vec<FailedRead>,
    ambiguity: Option<String>,
}

impl Readiness {
    /// Ends with a look at everything in which nothing is pending, or else with the last look before the `limit`.
    pub async fn wait(
        api: &Api,
        names: &[ReferenceName],
        limit: Duration,
        mut still_waiting: impl FnMut(&Self),
    ) -> anyhow::Result<Self> {
        let (start, api) = (Instant::now(), api.with_timeout(limit.clamp(SHORTEST_REQUEST, LONGEST_READ)));
        let usual = Gathering::default();
        let is_of_backend =
            |check: &Check| check.definition().part <= Part::Certificate && *check != Check::ParameterMissing;
        let wanted = &Gathering {
            checks: Check::of(Stage::Scan).filter(is_of_backend).collect(),
            grace: SignedDuration::ZERO,
            overrides_annotation: !names.is_empty(),
            longest_call: limit.clamp(SHORTEST_REQUEST, usual.longest_call),
            ..usual
        };
        let mut last = Self::look(&api, names, wanted).await;
        if let Some(reason) = &last.ambiguity {
            anyhow::bail!("{reason}");
        }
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
                if last.failed.is_empty() && names.iter().all(|name| name.object().is_some()) {
                    let again = Self::look(&api, &pending, wanted).await;
                    if !again.is_over() {
                        return again;
                    }
                }
                Self::look(&api, names, wanted).await
            };
            let Ok(next) = timeout_at(start + limit, next).await else { break };
            last = next;
        }
        Ok(last)
    }

    fn is_over(&self) -> bool {
        self.pending.is_empty() && self.failed.is_empty()
    }

    /// Why the wait has not done its job, although nothing is pending.
    pub fn unanswered(&self, named: bool) -> Option<String> {
        // A healthy backend can give an ambiguous sign, and must not stop an install.
        let open = self.unverified.0.iter().filter(|it| it.gap != Gap::Ambiguous).cloned();
        let (forbidden, others): (Vec<_>, _) = open.partition(|it| it.gap == Gap::Forbidden);
        Unverified(forbidden).unanswered(true).or(Unverified(others).unanswered(named))
    }

    /// An object that the user named must come to exist, and no annotation excuses it.
    async fn look(api: &Api, names: &[ReferenceName], wanted: &Gathering<'_>) -> Self {
        let Examination { loader, diagnoses } =
            Examination::of(api, Loader::of_references(api, names).await, wanted).await;
        let (named, mut diagnoses) = (wanted.overrides_annotation, diagnoses.into_iter());
        let mut readiness = Self { ambiguity: loader.ambiguity(names), failed: loader.failed, ..Self::default() };
        for name in loader.absent.iter().filter(|_| named) {
            readiness.pending.entry("it does not exist yet".into()).or_default().push(name.clone());
        }
        for referrer in loader.evidence.referrers.iter().filter(|it| named || !it.references.is_empty()) {
            let (name, own) = (ReferrerName::from(referrer), diagnoses.by_ref().take(referrer.references.len()));
            let mut is_explained = !named && referrer.ignore != Ignore::default();
            for diagnosis in own {
                is_explained |= diagnosis.root_cause().is_some();
                readiness.add_reference(&name, &diagnosis, named);
            }
            if let Some(reason) = referrer.live.not_served.as_ref().filter(|_| !is_explained).map(unreachable::reason) {
                add(&mut readiness.pending, format!("the API server does not serve it yet ({reason})"), &name);
            }
            readiness.seen.push((name, referrer.references.len()));
        }
        readiness
    }

    fn add_reference(&mut self, name: &ReferrerName, diagnosis: &Diagnosis, named: bool) {
        match diagnosis.state() {
            State::Broken(cause) if cause.silenced && !named => {}
            // Only a call can end this, so no waiting would.
            State::Broken(cause) if cause.is_undated => self.unverified.0.push(Unchecked::counted_as_failing(cause)),
            State::Broken(cause) => add(&mut self.pending, cause.explained_cause(), name),
            State::Unverified(why) if matches!(why.gap, Gap::NotYet | Gap::Slow) => {
                add(&mut self.pending, why.reason.clone(), name)
            }
            State::Unverified(why) => self.unverified.0.push(why.clone()),
            State::Works(_) => {}
        }
        let risks = diagnosis.findings.iter().filter(|it| !it.calls_fail && it.part <= Part::Answer);
        for risk in risks.filter(|it| named || !it.silenced) {
            add(&mut self.doubts, risk.explained_cause(), name);
        }
    }
}

/// The findings of one object come together, so a repeat is always of the last.
fn add(reasons: &mut Reasons, reason: String, name: &ReferrerName) {
    let names = reasons.entry(reason).or_default();
    if names.last().and_then(ReferenceName::object) != Some(name) {
        names.push(name.clone().into());
    }
}

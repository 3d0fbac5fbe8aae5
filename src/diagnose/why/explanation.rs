//! Diagnoses the suspects, and keeps the chains from each symptom to its cause.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{Clue, Step, Suspect, Symptom, Target, clues, steps};
use crate::cluster::{Api, Reading};
use crate::diagnose::Diagnosis;
use crate::evidence::live::{BackendSearch, FailedRead, Loader, PROBE_TIME};
use crate::judge::checks::self_deadlock;
use crate::judge::*;

/// The least time between the two readings of the API server's counts, which are made if a suspect has had failures.
const WATCH_CALLS: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub struct Explanation {
    /// Their only suspects are those that are blamed.
    pub symptoms: Vec<Symptom>,
    pub culprits: BTreeMap<Subject, Culprit>,
    /// Each command once, and those of one purpose together.
    pub steps: Vec<Step>,
    /// What keeps it from giving an all-clear.
    pub unchecked: Vec<Unchecked>,
    pub unknown: BTreeSet<String>,
    pub failed: Vec<FailedRead>,
    /// Printable clauses on what is wrong, and does no harm here.
    pub warnings: BTreeSet<String>,
    /// The API server has counted failed calls to a suspect, but nothing tells whether they have stopped.
    pub may_still_fail: bool,
}

/// A broken reference.
#[derive(Debug)]
pub struct Culprit {
    pub diagnosis: Diagnosis,
    pub cause: Finding,
}

impl Explanation {
    pub(super) async fn find(
        api: &Api,
        mut symptoms: Vec<Symptom>,
        grace: SignedDuration,
        all: Loader,
        counted: Reading,
    ) -> Self {
        let suspects: Vec<_> = symptoms.iter().flat_map(Symptom::all_suspects).collect();
        let subjects: BTreeSet<_> = suspects.iter().filter_map(|suspect| suspect.subject()).cloned().collect();
        let mut loader = examine(api, &all, &subjects, &suspects).await;
        loader.add_failed_calls(api, counted, WATCH_CALLS).await;
        let (Loader { evidence, failed, .. }, clock) = (loader, Clock { now: Timestamp::now(), grace });
        let mut diagnoses: BTreeMap<_, _> =
            Diagnosis::all(&evidence, Stage::Scan, clock).map(|one| (one.subject.clone(), one)).collect();
        let mut found = Self { failed: all.failed.into_iter().chain(failed).collect(), ..Self::default() };

        let must_be_checked: BTreeSet<_> =
            suspects.iter().filter(|it| !it.is_remote).filter_map(|it| it.subject()).collect();
        let (mut queue, mut warnings) = (Vec::from_iter(subjects), BTreeSet::new());
        while let Some(subject) = queue.pop() {
            let Some(diagnosis) = diagnoses.remove(&subject) else { continue };
            if let Some(cause) = diagnosis.root_cause().filter(|cause| cause.does_harm()).cloned() {
                queue.extend_from_slice(&diagnosis.pods_need);
                found.culprits.insert(subject, Culprit { diagnosis, cause });
            } else {
                let counts = |it: &Unchecked| it.gap != Gap::Minor && must_be_checked.contains(&subject);
                found.unchecked.extend(diagnosis.unchecked.into_iter().filter(counts));
                found.may_still_fail |= diagnosis.undated_failures.is_some();
                warnings.extend(diagnosis.undated_failures.map(|it| format!("{subject} may still be failing: {it}")));
                let of_backend = diagnosis.findings.iter().filter(|it| it.part != Part::Scope && it.is_reported());
                let cause = |it: &Finding| {
                    if it.check == Check::CallsFailing { it.explained_cause() } else { it.cause.clone() }
                };
                warnings
                    .extend(of_backend.map(|it| format!("{}: {subject}: {}, so {}", it.check, cause(it), it.effect)));
            }
        }
        found.unchecked.reverse();
        found.steps = steps::for_culprits(found.culprits.values());
        symptoms.iter_mut().for_each(|symptom| _ = found.settle(symptom));
        found.steps = steps::grouped(found.steps);
        found.symptoms = symptoms;
        if !found.blames() {
            found.warnings = warnings;
        }
        found.warnings.extend(found.culprits.values().filter_map(|it| it.diagnosis.incomplete_search(&it.cause)));
        found.warnings.extend(evidence.failed_calls_unread.map(|(_, reason)| reason));
        found
    }

    pub fn blames(&self) -> bool {
        self.symptoms.iter().any(|symptom| !symptom.all_suspects().is_empty())
    }

    /// Printable clauses on what could not be checked.
    pub fn gaps(&self) -> Vec<String> {
        let unchecked =
            self.unchecked.iter().map(|it| format!("could not check {} ({}): {}", it.subject, it.check, it.reason));
        self.failed.iter().map(ToString::to_string).chain(self.unknown.iter().cloned()).chain(unchecked).collect()
    }

    /// Why it cannot give an all-clear, although it blames nothing.
    pub fn incomplete(&self) -> Option<String> {
        self.gaps().into_iter().next().filter(|_| !self.blames())
    }

    /// Drops what is not to blame. Tells whether a culprit surely explains the symptom, or a part of it.
    fn settle(&mut self, symptom: &mut Symptom) -> bool {
        let mut is_open = !self.failed.is_empty();
        symptom.suspects.retain(|Suspect { target, unsure, .. }| match target {
            Target::Reference(subject) => {
                is_open |= self.unchecked.iter().any(|one| one.subject == *subject);
                self.culprits.contains_key(subject)
            }
            Target::Broken { step, .. } => {
                self.steps.push(step.clone());
                true
            }
            Target::Unknown(reason) => {
                is_open = true;
                self.unknown.extend(unsure.is_none().then(|| reason.clone()));
                false
            }
        });
        // A webhook that fails open only holds a request up, so there may be another cause for its failure.
        let stalls = |it: &Suspect| it.subject().is_some_and(|subject| self.culprits[subject].cause.fails_open);
        let mut explained = symptom.suspects.iter().any(|suspect| suspect.unsure.is_none() && !stalls(suspect));
        symptom.parts.iter_mut().for_each(|part| explained |= self.settle(part));
        if explained || (symptom.claims_recovery && (is_open || !symptom.suspects.is_empty())) {
            // Beside a culprit, a part with no cause of its own is only waiting its turn.
            symptom.parts.retain(|part| !(part.suspects.is_empty() && part.parts.is_empty() && part.notes.is_empty()));
            symptom.notes.clear();
        } else {
            self.steps.append(&mut symptom.steps);
        }
        explained
    }
}

/// If a backend lacks pods, the webhooks that may be keeping them from starting are examined too.
async fn examine(api: &Api, all: &Loader, subjects: &BTreeSet<Subject>, suspects: &[&Suspect]) -> Loader {
    let (mut loader, search) = (all.narrowed_to(subjects), BackendSearch::default());
    loader.read_backends(api).await;
    loader.search_for_backends(api, &search).await;
    if loader.evidence.backings.values().any(Backing::lacks_pods) {
        let for_pods =
            self_deadlock::candidates(&all.evidence).map(|(referrer, reference, _)| referrer.subject(reference));
        loader = all.narrowed_to(&for_pods.chain(subjects.iter().cloned()).collect());
        loader.read_backends(api).await;
        loader.search_for_backends(api, &search).await;
    }
    for (subject, failure) in suspects.iter().filter_map(|suspect| suspect.subject().zip(suspect.failure)) {
        loader.add_error(subject.clone(), failure);
    }
    loader.probe_only(&api.with_timeout(PROBE_TIME), |_| true).await;
    loader
}

impl Culprit {
    /// The workload whose pods this very webhook is refusing, although they would serve it.
    pub fn locked_out(&self) -> Option<&WorkloadName> {
        let Backing::Exists { workload, trouble: Some(Trouble::CreationRefused { message }) } = &self.diagnosis.backing
        else {
            return None;
        };
        let own = self.cause.subject.webhook.as_ref()?;
        clues(message).iter().any(|clue| matches!(clue, Clue::Webhook { name, .. } if name == own)).then_some(workload)
    }
}

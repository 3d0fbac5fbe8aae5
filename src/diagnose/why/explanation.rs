//! Diagnoses the suspects, and keeps the chains from each symptom to its cause.

use std::collections::{BTreeMap, BTreeSet};

use super::{Step, Suspect, Symptom, Target, steps};
use crate::cluster::Api;
use crate::diagnose::{BackingOff, Diagnosis, Examination, Proof, State, WaitsFor};
use crate::evidence::live::{BackOffSearch, FailedRead, Gathering, Loader};
use crate::judge::checks::self_deadlock;
use crate::judge::*;

#[derive(Debug, Default)]
pub struct Explanation {
    /// Their only suspects are those that are blamed.
    pub symptoms: Vec<Symptom>,
    pub culprits: BTreeMap<Subject, Culprit>,
    /// Each command once, and those of one purpose together.
    pub steps: Vec<Step>,
    /// The suspects that are unverified.
    pub unchecked: Vec<Unchecked>,
    /// The workloads whose controllers have failed at one of the suspects.
    pub backing_off: Vec<BackingOff>,
    pub unknown: BTreeSet<String>,
    pub failed: Vec<FailedRead>,
    /// Printable clauses on what is wrong, and does no harm here.
    pub warnings: BTreeSet<String>,
}

/// A broken reference.
#[derive(Debug)]
pub struct Culprit {
    pub diagnosis: Diagnosis,
    pub cause: Finding,
    /// The webhook configurations that fail closed on the same Service.
    pub siblings: Vec<ReferrerName>,
}

impl Explanation {
    pub(super) async fn find(
        api: &Api,
        mut symptoms: Vec<Symptom>,
        mut loader: Loader,
        wanted: &Gathering<'_>,
        has_no_error: bool,
    ) -> Self {
        let suspects: Vec<_> = symptoms.iter().flat_map(Symptom::all_suspects).collect();
        let subjects: BTreeSet<_> = suspects.iter().filter_map(|suspect| suspect.subject()).cloned().collect();
        let named: BTreeSet<_> = suspects.iter().filter(|it| it.is_named).filter_map(|it| it.subject()).collect();
        let mut suspects_of = BTreeMap::<_, Vec<_>>::new();
        for (subject, suspect) in suspects.iter().filter_map(|it| Some((it.subject()?, it))) {
            suspects_of.entry(subject).or_default().push(suspect);
        }
        let for_pods = self_deadlock::candidates(&loader.evidence).map(|(of, it, _)| of.subject(it)).collect();
        let mut callers = BTreeMap::<_, Vec<ReferrerName>>::new();
        for (of, it) in loader.evidence.references().filter(|(of, it)| of.kind.has_webhooks() && !it.fails_open) {
            callers.entry(it.backend.service.clone()).or_default().push(of.into());
        }
        loader.narrow_to(&subjects, &for_pods);
        let reported = suspects.iter().filter(|suspect| !suspect.needs_that_failure);
        for (subject, failure) in reported.filter_map(|suspect| suspect.subject().zip(suspect.failure)) {
            loader.add_error(subject.clone(), failure);
        }
        let workload = symptoms.first().and_then(|symptom| symptom.workload.as_ref());
        let search = workload.map_or(BackOffSearch::ByEvents, |it| BackOffSearch::InNamespace(it.namespace.clone()));
        let examination = Examination::of(api, loader, &Gathering { back_offs: Some(search), ..wanted.clone() }).await;
        let mut backing_off = examination.backing_off();
        backing_off.retain(|BackingOff { controller: it, .. }| match workload {
            Some(asked) => [&it.workload, &it.object].contains(&asked),
            None => (!has_no_error && subjects.is_empty()) || subjects.iter().any(|of| of.webhook == it.failed_at),
        });
        let Examination { loader: Loader { evidence, failed, .. }, diagnoses } = examination;
        let mut diagnoses: BTreeMap<_, _> = diagnoses.into_iter().map(|one| (one.subject.clone(), one)).collect();

        let (mut found, mut rests_on_probes) = (Self { failed, backing_off, ..Self::default() }, false);
        let mut queue = Vec::from_iter(subjects.iter().cloned());
        while let Some(subject) = queue.pop() {
            let Some(diagnosis) = diagnoses.remove(&subject) else { continue };
            let own = suspects_of.get(&subject).map_or(&[][..], Vec::as_slice);
            match diagnosis.state() {
                State::Broken(cause) if !own.is_empty() && !own.iter().any(|it| it.is_explained_by(cause)) => continue,
                // A webhook that fails open at once holds no request up. It is to blame only for itself.
                State::Broken(cause) if cause.does_harm() || (named.contains(&subject) && !cause.unused) => {
                    queue.extend(diagnosis.pods_need.iter().map(|blocker| blocker.webhook.clone()));
                    let siblings = callers.get(&cause.backend.service).filter(|_| cause.non_service.is_none());
                    let siblings = siblings.cloned().unwrap_or_default();
                    found.culprits.insert(subject, Culprit { cause: cause.clone(), diagnosis, siblings });
                    continue;
                }
                State::Unverified(why) if subjects.contains(&subject) => found.unchecked.push(why.clone()),
                State::Works(Proof::Probes) => rests_on_probes |= subject.kind != Kind::ApiService,
                State::Broken(_) | State::Unverified(_) | State::Works(_) => {}
            }
            found.warnings.extend(warnings(&diagnosis));
        }
        found.unchecked.reverse();
        found.steps = steps::for_culprits(found.culprits.values().filter(|culprit| !found.is_a_victim(culprit)));
        if found.backing_off.iter().any(|workload| workload.waits_for == WaitsFor::NextTry) {
            let purpose = "To make those controllers try now (fix shows its plan, and asks first)";
            found.steps.push(Step { purpose, command: Command::Fix(Vec::new(), Vec::new()) });
        }
        symptoms.iter_mut().for_each(|symptom| _ = found.settle(symptom));
        found.steps = steps::grouped(found.steps);
        found.symptoms = symptoms;
        if found.blames() {
            found.warnings.clear();
        } else if has_no_error && rests_on_probes && found.backing_off.is_empty() && found.incomplete().is_none() {
            let purpose = "No real call was possible, and a probe cannot show a handler that is slow or fails. If a \
                           request still fails, pipe its error into";
            found.steps.push(Step { purpose, command: Program::Undangle.with(&["why", "-"]) });
        }
        found.warnings.extend(found.culprits.values().filter_map(|it| it.diagnosis.incomplete_search(&it.cause)));
        found.warnings.extend(evidence.failed_calls_unread.map(|(_, reason)| reason));
        found.warnings.extend(evidence.policies_unread);
        found
    }

    /// Its backend only waits for another culprit.
    pub fn is_a_victim(&self, culprit: &Culprit) -> bool {
        culprit.diagnosis.root.as_ref().is_some_and(|root| self.culprits.contains_key(root))
    }

    pub fn blames(&self) -> bool {
        self.symptoms.iter().any(|symptom| symptom.blames_the_request || !symptom.all_suspects().is_empty())
    }

    /// Printable clauses on what could not be checked.
    pub fn gaps(&self) -> Vec<String> {
        let unchecked = self.unchecked.iter().map(ToString::to_string);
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
            Target::Unknown(reason) => {
                is_open = true;
                self.unknown.extend(unsure.is_none().then(|| reason.clone()));
                false
            }
        });
        self.unknown.extend(symptom.unplaced.take().filter(|_| symptom.suspects.is_empty()));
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

/// Printable clauses on what is wrong with a reference that is not to blame.
fn warnings(diagnosis: &Diagnosis) -> Vec<String> {
    let subject = &diagnosis.subject;
    let of_backend = diagnosis.findings.iter().filter(|it| it.part != Part::Scope && !it.silenced);
    let cause = |it: &Finding| if it.check == Check::CallsFailing { it.explained_cause() } else { it.cause.clone() };
    let found = of_backend.map(|it| format!("{}: {subject}: {}, so {}", it.check, cause(it), it.effect));
    let undated = diagnosis.undated_failures.iter().filter(|_| diagnosis.unverified().is_none());
    found.chain(undated.map(|clause| format!("{subject} may still be failing: {clause}"))).collect()
}

//! Diagnoses the suspects, and keeps the chains from each symptom to its cause.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::{Clue, Step, Symptom, clues};
use crate::cluster::{Api, IGNORE_ANNOTATION};
use crate::diagnose::Diagnosis;
use crate::evidence::live::{Candidates, FailedRead, Loader, PROBE_TIME};
use crate::judge::*;

#[derive(Debug, Default)]
pub struct Explanation {
    /// Their only suspects are culprits.
    pub symptoms: Vec<Symptom>,
    pub culprits: BTreeMap<Subject, Culprit>,
    /// Each command once, and those of one purpose together.
    pub steps: Vec<Step>,
    pub unchecked: Vec<Unchecked>,
    pub failed: Vec<FailedRead>,
    /// The error was about a certificate that could not be seen.
    certificate_unseen: bool,
}

/// A broken suspect.
#[derive(Debug)]
pub struct Culprit {
    pub diagnosis: Diagnosis,
    pub cause: Finding,
}

impl Explanation {
    pub(super) async fn find(api: &Api, mut symptoms: Vec<Symptom>, grace: SignedDuration, mut loader: Loader) -> Self {
        let suspects = symptoms.iter().flat_map(Symptom::all_suspects);
        let suspects: BTreeSet<_> = suspects.map(|suspect| suspect.subject.clone()).collect();
        loader.narrow_to(&suspects);
        loader.read_backends(api, Candidates::All).await;
        loader.probe_only(&api.with_timeout(PROBE_TIME), |_, _| true).await;

        let mut found = Self { failed: loader.failed, ..Self::default() };
        for diagnosis in Diagnosis::all(&loader.evidence, Stage::Scan, Clock { now: Timestamp::now(), grace }) {
            found.unchecked.extend_from_slice(&diagnosis.unchecked);
            if let Some(cause) = diagnosis.root_cause().cloned() {
                found.culprits.insert(cause.subject.clone(), Culprit { diagnosis, cause });
            }
        }
        found.unchecked.retain(|_| found.culprits.is_empty());
        let is_about = |one: &Unchecked| symptoms.iter().any(|it| it.of_certificate && it.is_sure_of(&one.subject));
        found.certificate_unseen = found.unchecked.iter().any(is_about);
        found.add_repairs();
        symptoms.iter_mut().for_each(|symptom| _ = found.settle(symptom));
        let purposes: Vec<_> = found.steps.iter().map(|step| step.purpose).collect();
        found.steps.sort_by_key(|step| purposes.iter().position(|purpose| *purpose == step.purpose));
        let mut seen = BTreeSet::new();
        found.steps.retain(|step| seen.insert(step.command.clone()));
        Self { symptoms, ..found }
    }

    /// Why it cannot give an all-clear, although it blames nothing.
    pub fn incomplete(&self) -> Option<String> {
        let unseen = self.certificate_unseen.then(|| "the certificate went unchecked".into());
        self.failed.first().map(ToString::to_string).or(unseen).filter(|_| self.culprits.is_empty())
    }

    /// Drops what is not to blame. Tells whether a culprit surely explains the symptom, or a part of it.
    fn settle(&mut self, symptom: &mut Symptom) -> bool {
        symptom.suspects.retain(|suspect| self.culprits.contains_key(&suspect.subject));
        let mut explained = symptom.suspects.iter().any(|suspect| suspect.unsure.is_none());
        symptom.parts.iter_mut().for_each(|part| explained |= self.settle(part));
        if explained || (symptom.claims_recovery && !symptom.suspects.is_empty()) {
            // Beside a culprit, a part with no cause of its own is only waiting its turn.
            symptom.parts.retain(|part| !(part.suspects.is_empty() && part.parts.is_empty() && part.notes.is_empty()));
            symptom.notes.clear();
        } else {
            self.steps.append(&mut symptom.steps);
        }
        explained
    }

    /// The safe steps first, and one `fix` for all the objects that need the same flags.
    fn add_repairs(&mut self) {
        let mut fixes = BTreeMap::<_, BTreeSet<_>>::new();
        let mut step = |purpose, command| self.steps.push(Step { purpose, command });
        for culprit @ Culprit { diagnosis, cause } in self.culprits.values() {
            let (object, needs) = (ReferrerName::from(&cause.subject), cause.repair.as_ref().map(|it| it.needs));
            if matches!(needs, None | Some(Some(FixFlag::Unblock))) && culprit.locked_out().is_none() {
                step("To get at the cause", cause.next_command.clone());
            }
            let has_pod = matches!(diagnosis.backing, Backing::Exists { trouble: Some(Trouble::Pod { .. }), .. });
            if has_pod && cause.severity() == Severity::Warning {
                let wait = Program::Undangle.with(&["wait", &object.argument()]);
                step("It may only be starting. To wait until it answers", wait);
            }
            let Some(repair) = &cause.repair else { continue };
            if cause.silenced {
                let command =
                    Program::Kubectl.with(&["annotate", &object.argument(), &format!("{IGNORE_ANNOTATION}-")]);
                step("To let fix see it, which its annotation prevents", command);
            }
            let purpose = match (repair.needs, &repair.edit) {
                (None, _) if cause.grace.is_some() => "To repair it, if no install is under way (fix asks first)",
                (None, _) => "To repair it (fix shows its plan, and asks first)",
                (_, Edit::Retarget(_)) => "To point it at that Service (fix states the risk, and asks first)",
                _ if object.kind == Kind::Crd => {
                    "Reinstall what served the conversion. If that cannot be, at the risk of losing fields (fix asks first)"
                }
                _ => "To get past it meanwhile (fix states the risk, and asks first)",
            };
            fixes.entry((repair.needs, purpose, diagnosis.fix_flags(cause))).or_default().insert(object);
        }
        for ((_, purpose, flags), objects) in fixes {
            let mut objects = Vec::from_iter(objects);
            objects.sort_by_key(ReferrerName::argument);
            step(purpose, Command::Fix(objects, flags));
        }
    }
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

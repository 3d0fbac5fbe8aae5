//! Examines the suspects, and words the chain from each symptom to its cause.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::{SignedDuration, Timestamp};

use super::suspect::{Step, Suspect, Symptom};
use super::{Clue, clues};
use crate::cluster::{Api, IGNORE_ANNOTATION};
use crate::evidence::live::{Backing, Candidates, FailedRead, Origin, PROBE_TIME, ReferrerName, Survey, Trouble};
use crate::judge::checks::Clock;
use crate::judge::{Check, Kind, Severity, Subject};
use crate::render::style::{self, paint};
use crate::repair::{Case, Consent, Edit};

#[derive(Debug)]
pub struct Answer {
    chains: Vec<Link>,
    steps: Vec<Step>,
    /// Printable clauses.
    doubts: BTreeSet<String>,
    pub blames: bool,
    pub failed: Vec<FailedRead>,
    /// The error was about a certificate that could not be seen.
    pub certificate_unseen: bool,
}

#[derive(Debug)]
struct Link {
    text: String,
    causes: Vec<Link>,
}

impl Link {
    fn last(text: String) -> Self {
        Self { text, causes: Vec::new() }
    }
}

/// A broken suspect.
struct Culprit {
    case: Case,
    origin: Option<Origin>,
    /// Its annotation hides it from `fix`, though not from the API server.
    ignored: bool,
}

struct Trial {
    culprits: BTreeMap<Subject, Culprit>,
    named: HashSet<Subject>,
    steps: Vec<Step>,
}

impl Answer {
    pub(super) async fn find(
        api: &Api,
        symptoms: &[Symptom],
        grace: SignedDuration,
        mut failed: Vec<FailedRead>,
    ) -> Self {
        let suspects: BTreeSet<_> = symptoms.iter().flat_map(Symptom::all_suspects).map(|one| &one.subject).collect();
        let names: Vec<_> = suspects.iter().map(|&subject| ReferrerName::from(subject)).collect();
        let mut survey =
            if names.is_empty() { Survey::default() } else { Survey::take(api, &names, Candidates::All).await };
        let mut silenced = Vec::new();
        for held in &mut survey.referrers {
            let blank = held.referrer.clone();
            held.referrer.references.retain(|reference| suspects.contains(&blank.subject(reference)));
            silenced.push(std::mem::take(&mut held.referrer.ignore));
        }
        survey.probe(&api.with_timeout(PROBE_TIME), Timestamp::now()).await;

        let clock = Clock { now: Timestamp::now(), grace };
        let mut trial = Trial { culprits: BTreeMap::new(), named: HashSet::new(), steps: Vec::new() };
        for (held, ignore) in survey.referrers.iter().zip(silenced) {
            // An injector may yet fill in the bundle, but until then the calls fail.
            let untrusted = Case::all(&survey, held, Clock { grace: SignedDuration::ZERO, ..clock });
            let untrusted = untrusted.into_iter().filter(|case| case.finding.check == Check::CaInvalid);
            for case in untrusted.chain(Case::all(&survey, held, clock)) {
                let (origin, ignored) = (held.origin.clone(), ignore.covers(case.finding.check));
                trial.culprits.insert(case.finding.subject.clone(), Culprit { case, origin, ignored });
            }
        }
        let chains = symptoms.iter().map(|symptom| trial.chain(symptom).0).collect();
        let blames = !trial.culprits.is_empty();
        let unchecked = survey.unchecked.iter().filter(|_| !blames);
        let certificate_unseen = unchecked
            .clone()
            .any(|one| symptoms.iter().any(|symptom| symptom.of_certificate && symptom.is_sure_of(&one.subject)));
        let doubts =
            unchecked.map(|one| format!("{} of {} went unchecked: {}", one.check, one.backend.service, one.reason));
        let doubts = doubts.collect();
        failed.append(&mut survey.failed);
        let mut steps = trial.repairs();
        steps.append(&mut trial.steps);
        Self { chains, steps, doubts, blames, failed, certificate_unseen }
    }

    /// `aim` makes a suggested command reach the same cluster.
    pub fn view(&self, aim: impl Fn(&str) -> String) -> String {
        let mut view = String::new();
        for chain in &self.chains {
            view += &format!("{}\n", paint(style::STRONG, &chain.text));
            draw(&chain.causes, "", &mut view);
            view.push('\n');
        }
        for doubt in self.failed.iter().map(ToString::to_string).chain(self.doubts.iter().cloned()) {
            view += &format!("{} {doubt}\n", paint(style::WARNING, "warning:"));
        }
        if !self.blames && self.failed.is_empty() && !self.certificate_unseen {
            view += &format!("{}\n", paint(style::GOOD, "No dangling reference is to blame."));
        }
        let mut purposes: Vec<_> = self.steps.iter().map(|step| step.purpose).collect();
        let mut seen = HashSet::new();
        purposes.retain(|purpose| seen.insert(*purpose));
        for purpose in purposes {
            view += &format!("{purpose}:\n");
            for step in self.steps.iter().filter(|step| step.purpose == purpose && seen.insert(&step.command)) {
                view += &format!("  {}\n", paint(style::STRONG, aim(&step.command)));
            }
        }
        view
    }
}

fn draw(links: &[Link], indent: &str, view: &mut String) {
    for (place, link) in links.iter().enumerate() {
        let (branch, below) = if place + 1 == links.len() { ("└─", "   ") } else { ("├─", "│  ") };
        *view += &format!("{} {}\n", paint(style::FAINT, format!("{indent}{branch}")), link.text);
        draw(&link.causes, &format!("{indent}{below}"), view);
    }
}

impl Trial {
    /// With whether a culprit surely explains it, or a part of it.
    fn chain(&mut self, symptom: &Symptom) -> (Link, bool) {
        let guilty: Vec<_> = symptom.suspects.iter().filter(|one| self.culprits.contains_key(&one.subject)).collect();
        let mut explained = guilty.iter().any(|suspect| suspect.unsure.is_none());
        let mut causes: Vec<_> = guilty.into_iter().map(|suspect| self.accuse(suspect)).collect();
        let parts: Vec<_> = symptom.parts.iter().map(|part| self.chain(part)).collect();
        explained |= parts.iter().any(|(_, explained)| *explained);
        // Beside a culprit, a part with no cause of its own is only waiting its turn.
        causes.extend(parts.into_iter().map(|(link, _)| link).filter(|link| !explained || !link.causes.is_empty()));
        if !explained {
            causes.extend(symptom.otherwise.iter().cloned().map(Link::last));
            self.steps.extend_from_slice(&symptom.steps);
        }
        (Link { text: symptom.text.clone(), causes }, explained)
    }

    fn accuse(&mut self, Suspect { subject, lead, unsure }: &Suspect) -> Link {
        let Culprit { case, origin, .. } = &self.culprits[subject];
        let mut text = format!("{lead} {}", paint(style::STRONG, subject));
        if let Some(what) = unsure {
            text += &format!(" (unsure: it depends on {what})");
        }
        if !self.named.insert(subject.clone()) {
            return Link::last(text + ", as above");
        }
        if let Some(origin) = origin.as_ref().filter(|origin| !matches!(origin, Origin::Writer(_))) {
            text += &format!(", from {origin}");
        }
        let behind = deadlock(case).or_else(|| case.trouble()).or_else(|| case.near_miss.clone());
        let behind = behind.into_iter().chain(case.repair.is_none().then(|| case.finding.advice.clone()));
        let cause = format!("{}: {}", paint(style::ERROR, case.finding.check), case.finding.cause);
        Link { text, causes: vec![Link { text: cause, causes: behind.map(Link::last).collect() }] }
    }

    /// The safe steps first, and one `fix` for all the objects that need the same flags.
    fn repairs(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        let mut fixes = BTreeMap::<_, BTreeSet<_>>::new();
        for Culprit { case, ignored, .. } in self.culprits.values() {
            let needs = case.repair.as_ref().map(|repair| repair.needs);
            if matches!(needs, None | Some(Some(Consent::Unblock))) && deadlock(case).is_none() {
                steps.push(Step { purpose: "To get at the cause", command: case.by_hand() });
            }
            let referrer = case.referrer().argument();
            let has_pod = matches!(case.backing, Backing::Exists { trouble: Some(Trouble::Pod { .. }), .. });
            if has_pod && case.finding.severity == Severity::Warning {
                let purpose = "It may only be starting. To wait until it answers";
                steps.push(Step { purpose, command: format!("undangle wait {referrer}") });
            }
            let Some(repair) = &case.repair else { continue };
            if *ignored {
                let command = format!("kubectl annotate {referrer} {IGNORE_ANNOTATION}-");
                steps.push(Step { purpose: "To let fix see it, which its annotation prevents", command });
            }
            let purpose = match (repair.needs, &repair.edit) {
                (None, _) if case.too_early.is_some() => "To repair it, if no install is under way (fix asks first)",
                (None, _) => "To repair it (fix shows its plan, and asks first)",
                (_, Edit::Retarget(_)) => "To point it at that Service (fix states the risk, and asks first)",
                _ if case.finding.subject.kind == Kind::Crd => {
                    "Reinstall what served the conversion. If that cannot be, at the risk of losing fields (fix asks first)"
                }
                _ => "To get past it meanwhile (fix states the risk, and asks first)",
            };
            fixes.entry((repair.needs, purpose, case.flags())).or_default().insert(referrer);
        }
        steps.extend(fixes.into_iter().map(|((_, purpose, flags), referrers)| Step {
            purpose,
            command: format!("undangle fix {}{flags}", Vec::from_iter(referrers).join(" ")),
        }));
        steps
    }
}

/// The words for a webhook that is refusing the very pods that would serve it.
fn deadlock(case: &Case) -> Option<String> {
    let Backing::Exists { workload, trouble: Some(Trouble::CreationRefused { message }) } = &case.backing else {
        return None;
    };
    let own =
        |clue: &Clue| matches!(clue, Clue::Webhook { name, .. } if case.finding.subject.webhook.as_ref() == Some(name));
    let words = format!("{workload} cannot create its pods, because that calls this same webhook: a deadlock");
    clues(message).iter().any(own).then_some(words)
}

//! The result of `scan` and `lint`.

use std::collections::{BTreeMap, BTreeSet};

use super::{BackingOff, Diagnosis, Examination, Unverified};
use crate::evidence::files::{Baseline, Counts, Problem};
use crate::judge::self_repair::Remedies;
use crate::judge::{
    Check, Clock, Command, Finding, FindingKey, Gap, InstalledBy, Part, ReferrerName, ReportLabel, SelfRepairKind,
    SelfRepaired, Severity, Stage, Subject, Unchecked, WorkloadName,
};

#[derive(Clone, Debug)]
pub struct ReportItem {
    pub finding: Finding,
    /// Files have none.
    pub command: Option<Command>,
    pub installed_by: Option<InstalledBy>,
    /// The broken reference that keeps its backend from starting.
    pub root: Option<Subject>,
    pub workload: Option<WorkloadName>,
    /// The kind of self-repair that ends this finding, if that is on.
    pub self_repair: Option<SelfRepairKind>,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    /// Set if the user asked for several reports.
    pub label: Option<ReportLabel>,
    pub entries: Vec<ReportItem>,
    pub problems: Vec<Problem>,
    /// It changes no exit code.
    pub unchecked: Vec<Unchecked>,
    /// Only of a cluster. If the user asked about these references, they do change the exit code.
    pub unverified: Unverified,
    pub backing_off: Vec<BackingOff>,
    pub self_repaired: Vec<SelfRepaired>,
    /// How many references were checked.
    pub references: usize,
    /// The checks of the findings that an annotation hides.
    pub silenced: Vec<Check>,
    /// How many findings the baseline hides.
    pub baselined: usize,
    /// What the user should know about the input. It changes no exit code.
    pub notes: Vec<Problem>,
    /// Only `lint` has them.
    pub files: Option<Counts>,
}

impl Report {
    /// The `diagnoses` of one object come together.
    pub(super) fn new(diagnoses: impl IntoIterator<Item = Diagnosis>, stage: Stage) -> Self {
        let mut report = Self::default();
        for diagnosis in diagnoses {
            report.silenced.extend(diagnosis.findings.iter().filter(|it| it.silenced).map(|it| it.check));
            let diagnosis = diagnosis.reported();
            // That a new `caBundle` is still awaited is normal, as long as the backend is not up either.
            let is_awaited = |it: &Finding| it.check == Check::CaInvalid && it.is_starting();
            let shown = diagnosis.findings.iter().filter(|it| !is_awaited(it) || diagnosis.root_cause() == Some(it));
            report.entries.extend(shown.map(|finding| ReportItem {
                finding: with_incomplete_search(finding, &diagnosis),
                command: (stage == Stage::Scan).then(|| diagnosis.next_command(finding)),
                installed_by: diagnosis.installed_by.clone(),
                root: diagnosis.root.clone().filter(|_| diagnosis.root_cause() == Some(finding)),
                workload: diagnosis.workload_status.workload().cloned(),
                self_repair: None,
            }));
            // The last line says once that no backend was called.
            report.unchecked.extend(diagnosis.unchecked.into_iter().filter(|it| it.gap != Gap::NotCalled));
        }
        cover_each_service(&mut report.entries);
        let object = |entry: &ReportItem| ReferrerName::from(&entry.finding.subject);
        for entries in report.entries.chunk_by_mut(|one, other| object(one) == object(other)) {
            entries.sort_by_key(|ReportItem { finding, .. }| {
                let line = finding.location.as_ref().map(|location| location.line);
                (line, finding.check.definition().part != Part::Service)
            });
        }
        report
    }

    pub fn of_cluster(examination: Examination, clock: Clock) -> Self {
        let (unverified, backing_off) = (examination.unverified(), examination.backing_off());
        let Examination { loader, diagnoses } = examination;
        let absent = loader.absent.iter().map(|name| format!("{name} does not exist"));
        let problems = loader.failed.iter().map(ToString::to_string).chain(absent);
        let policies = loader.evidence.policies_unread.iter().filter(|_| loader.failed.is_empty());
        let (mut report, remedies) = (Self::new(diagnoses, Stage::Scan), Remedies::new(&loader.evidence, clock));
        for entry in &mut report.entries {
            entry.self_repair = remedies.of(&entry.finding);
        }
        Self {
            problems: problems.map(|message| Problem { message, location: None }).collect(),
            notes: policies
                .map(|why| Problem::new(&format!("{} was not checked: {why}", Check::ParameterMissing)))
                .collect(),
            references: loader.evidence.reference_count(),
            unverified,
            backing_off,
            ..report
        }
    }

    /// Of a cluster that could not be read at all.
    pub fn of_failure(error: &anyhow::Error) -> Self {
        Self { problems: vec![Problem::new(&format!("{error:#}"))], ..Self::default() }
    }

    /// With the label, if there is one, before each line that is not empty.
    pub fn labelled(&self, text: &str) -> String {
        let Some(label) = &self.label else { return text.into() };
        text.split_inclusive('\n')
            .map(|line| if line == "\n" { line.into() } else { format!("[{label}] {line}") })
            .collect()
    }

    pub fn skip(&mut self, checks: &[Check]) {
        self.entries.retain(|entry| !checks.contains(&entry.finding.check));
        self.silenced.retain(|check| !checks.contains(check));
        self.unchecked.retain(|unchecked| !checks.contains(&unchecked.check));
    }

    /// Each finding as a baseline stores it.
    pub fn keys(&self) -> impl Iterator<Item = (FindingKey, Severity)> {
        self.entries.iter().map(|it| (FindingKey::new(&it.finding, self.label.as_ref()), it.finding.severity()))
    }

    /// Drops the findings that the baseline lists, and notes those of its entries that no longer come up.
    pub fn hide_known(&mut self, baseline: &mut Baseline, skipped: &[Check]) {
        // Errors first, so that no warning uses up the entry of one.
        for severity in [Severity::Error, Severity::Warning] {
            let is_known = |ReportItem { finding, .. }: &mut ReportItem| {
                finding.severity() == severity
                    && baseline.take(&FindingKey::new(finding, self.label.as_ref()), severity)
            };
            self.baselined += self.entries.extract_if(.., is_known).count();
        }
        let was_sought = |key: &FindingKey| key.label == self.label && !skipped.iter().any(|it| it.id() == key.check);
        let gone = baseline.findings().filter(|(key, _)| was_sought(key)).count();
        if gone > 0 && self.problems.is_empty() {
            let advice = match self.files.is_some_and(|it| it.unrendered.total() > 0) {
                true => {
                    "They may be in what was not rendered: if the baseline was written with --build, pass it here too."
                }
                false => "Run --write-baseline again, so that they fail the check if they come back.",
            };
            self.notes
                .push(Problem::new(&format!("this run did not find {gone} of the baseline's findings. {advice}")));
        }
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.entries.iter().filter(|entry| entry.finding.severity() == severity).count()
    }
}

/// One `fix` names all the objects that point at a Service, since requests fail until the last is repaired. A victim
/// gets the command of its root cause.
fn cover_each_service(entries: &mut [ReportItem]) {
    const MOST_NAMED: usize = 5;
    let key = |ReportItem { finding, command, .. }: &ReportItem| match command {
        Some(Command::Fix(objects, flags)) if !objects.is_empty() => {
            Some((finding.backend.service.clone(), flags.clone()))
        }
        _ => None,
    };
    let mut objects = BTreeMap::<_, BTreeSet<_>>::new();
    for entry in entries.iter() {
        if let (Some(key), Some(Command::Fix(named, _))) = (key(entry), &entry.command) {
            objects.entry(key).or_default().extend(named.iter().cloned());
        }
    }
    for entry in entries.iter_mut() {
        if let Some((all, key)) = key(entry).map(|key| (&objects[&key], key)).filter(|(all, _)| all.len() <= MOST_NAMED)
        {
            entry.command = Some(Command::Fix(all.iter().cloned().collect(), key.1));
        }
    }
    let failing = entries.iter().rev().filter(|entry| entry.finding.calls_fail && entry.root.is_none());
    let commands = BTreeMap::from_iter(failing.map(|entry| (entry.finding.subject.clone(), entry.command.clone())));
    for entry in entries {
        if let Some(command) = entry.root.as_ref().and_then(|root| commands.get(root)) {
            entry.command = command.clone();
        }
    }
}

/// Says why `fix` is not suggested.
fn with_incomplete_search(finding: &Finding, diagnosis: &Diagnosis) -> Finding {
    let mut finding = finding.clone();
    if let Some(clause) = diagnosis.incomplete_search(&finding) {
        finding.advice += &format!(" `undangle fix` would remove nothing, because {clause}.");
    }
    finding
}

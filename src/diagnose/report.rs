//! The result of `scan` and `lint`.

use super::Diagnosis;
use crate::evidence::files::Problem;
use crate::evidence::live::Loader;
use crate::judge::{Check, Clock, Command, Evidence, Finding, InstalledBy, Part, Severity, Stage, Unchecked};

#[derive(Clone, Debug)]
pub struct Entry {
    pub finding: Finding,
    /// Files have none.
    pub command: Option<Command>,
    pub installed_by: Option<InstalledBy>,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub entries: Vec<Entry>,
    pub problems: Vec<Problem>,
    /// It changes no exit code.
    pub unchecked: Vec<Unchecked>,
    /// How many references were checked.
    pub references: usize,
    /// The checks of the findings that an annotation hides.
    pub silenced: Vec<Check>,
}

impl Report {
    pub fn new(evidence: &Evidence, stage: Stage, clock: Clock, problems: Vec<Problem>) -> Self {
        let mut report = Self { problems, references: evidence.reference_count(), ..Self::default() };
        for referrer in &evidence.referrers {
            let first = report.entries.len();
            for diagnosis in Diagnosis::of(referrer, evidence, stage, clock) {
                report.silenced.extend(diagnosis.findings.iter().filter(|it| it.silenced).map(|it| it.check));
                let diagnosis = diagnosis.reported();
                report.entries.extend(diagnosis.findings.iter().map(|finding| Entry {
                    finding: finding.clone(),
                    command: (stage == Stage::Scan).then(|| diagnosis.next_command(finding)),
                    installed_by: diagnosis.installed_by.clone(),
                }));
                report.unchecked.extend(diagnosis.unchecked);
            }
            report.entries[first..].sort_by_key(|Entry { finding, .. }| {
                let line = finding.location.as_ref().map(|location| location.line);
                (line, finding.check.definition().part != Part::Service, finding.probed)
            });
        }
        report
    }

    pub fn of_cluster(loader: &Loader, clock: Clock) -> Self {
        let absent = loader.absent.iter().map(|name| format!("{name} does not exist"));
        let problems = loader.failed.iter().map(ToString::to_string).chain(absent);
        let problems = problems.map(|message| Problem { message, location: None }).collect();
        Self::new(&loader.evidence, Stage::Scan, clock, problems)
    }

    pub fn skip(&mut self, checks: &[Check]) {
        self.entries.retain(|entry| !checks.contains(&entry.finding.check));
        self.silenced.retain(|check| !checks.contains(check));
        self.unchecked.retain(|unchecked| !checks.contains(&unchecked.check));
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.entries.iter().filter(|entry| entry.finding.severity() == severity).count()
    }
}

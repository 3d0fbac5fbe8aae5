//! The report of `lint`.

use super::{Diagnosis, Report, ReportItem};
use crate::evidence::files::{Inventory, Problem, Secrets};
use crate::judge::{Backend, Check, Clock, Detail, Finding, Location, NonService, Severity, Stage, Subject, text};

impl Report {
    pub fn of_files(inventory: Inventory, clock: Clock) -> Self {
        let mut report = Self::of_evidence(&inventory, clock);
        for apart in &inventory.apart {
            let own = Self::of_evidence(apart, clock);
            if apart.is_repeat {
                let is_new = |entry: &ReportItem| report.entries.iter().all(|known| known.finding != entry.finding);
                report.entries.extend(Vec::from_iter(own.entries.into_iter().filter(is_new)));
            } else {
                report.entries.extend(own.entries);
                report.unchecked.extend(own.unchecked);
                report.silenced.extend(own.silenced);
                report.references += own.references;
            }
        }
        if inventory.evidence.files.is_some() {
            report.add_changes(&inventory.changes, &inventory.evidence, clock.now);
            report.soften_doubtful(&inventory);
        }
        report.notes.splice(0..0, inventory.notes);
        (report.problems, report.files) = (inventory.problems, Some(inventory.counts));
        if report.references == 0
            && inventory.counts.unread + inventory.counts.unreadable > 0
            && report.problems.is_empty()
        {
            report.problems.push(Problem::new("no reference was checked, and what was not rendered may hold some"));
        }
        report.hide(&inventory.secrets);
        report
    }

    fn of_evidence(inventory: &Inventory, clock: Clock) -> Self {
        let mut report = Self::new(Diagnosis::all(&inventory.evidence, Stage::Lint, clock), Stage::Lint);
        report.soften_doubtful(inventory);
        Self { references: inventory.evidence.reference_count(), ..report }
    }

    /// An error becomes a warning if the cluster may get other objects than were rendered.
    fn soften_doubtful(&mut self, inventory: &Inventory) {
        for ReportItem { finding, .. } in self.entries.iter_mut().filter(|it| it.finding.severity() == Severity::Error)
        {
            if let Some(reason) = caveat(finding, inventory).map(text::printable) {
                finding.advice += &format!(" This is only a warning, because {reason}.");
                finding.calls_fail = false;
            }
        }
    }

    /// A template can make a name or a URL of any value.
    fn hide(&mut self, secrets: &Secrets) {
        let mut texts = Vec::new();
        for ReportItem { finding, .. } in &mut self.entries {
            let Finding { subject, backend, non_service, location, cause, detail, effect, hint, advice, .. } = finding;
            texts.extend(names(subject, backend, non_service).chain(of_location(location)).chain(hint));
            texts.extend(detail.as_mut().map(|(Detail::Explains(text) | Detail::Observed(text))| text));
            texts.extend([cause, effect, advice]);
        }
        for it in &mut self.unchecked {
            texts.extend(names(&mut it.subject, &mut it.backend, &mut it.non_service).chain([&mut it.reason]));
        }
        for Problem { message, location } in self.problems.iter_mut().chain(&mut self.notes) {
            texts.extend(of_location(location).chain([message]));
        }
        texts.into_iter().for_each(|text| secrets.hide(text));
    }
}

fn caveat<'a>(finding: &'a Finding, inventory: &'a Inventory) -> Option<&'a str> {
    let (name, own) = (&finding.backend.service, finding.location.as_ref()?);
    let service = inventory.evidence.files.as_ref().and_then(|files| files.services.get(name));
    // A chart brings the Services of its own webhooks. Any other webhook may need one that a release left out.
    let is_of_chart = own.source.as_ref().is_some_and(|source| source.contains("templates/"));
    let incomplete =
        inventory.incomplete.get(&name.namespace).filter(|_| finding.check == Check::ServiceMissing && !is_of_chart);
    own.caveat.as_ref().or(service.and_then(|it| it.location.caveat.as_ref())).or(incomplete).map(String::as_str)
}

fn names<'a>(
    subject: &'a mut Subject,
    backend: &'a mut Backend,
    non_service: &'a mut Option<NonService>,
) -> impl Iterator<Item = &'a mut String> {
    let other = non_service.as_mut().map(|(NonService::Url(text) | NonService::Parameter(text))| text);
    [&mut subject.name, &mut backend.service.namespace, &mut backend.service.name]
        .into_iter()
        .chain(&mut subject.webhook)
        .chain(other)
}

fn of_location(location: &mut Option<Location>) -> impl Iterator<Item = &mut String> {
    location.iter_mut().flat_map(|it| it.rendered_by.iter_mut())
}

//! The sentences that several formats of a report share.

use std::collections::HashMap;

use strum::VariantArray;

use super::style::{self, counted, paint};
use super::{Shell, unverified, wrap};
use crate::diagnose::{Report, ReportItem, WaitsFor};
use crate::evidence::files::Renderable;
use crate::judge::{Check, Severity};

/// For a format that has one field for all the words.
pub(super) fn message(ReportItem { finding, command, .. }: &ReportItem, shell: &Shell) -> String {
    let source = finding.location.as_ref().and_then(|location| location.rendered_from());
    let fix = command.as_ref().map(|command| format!(" Fix: {}", shell.line(command)));
    format!(
        "{finding}{}{}",
        source.map(|source| format!(" The object is {source}.")).unwrap_or_default(),
        fix.unwrap_or_default()
    )
}

/// "1 error, 2 warnings" or "no findings", in colour, and what that leaves out.
pub(super) fn tally(reports: &[&Report]) -> String {
    let sum = |count: fn(&Report) -> usize| reports.iter().map(|report| count(report)).sum::<usize>();
    let unverified = unverified::count(reports.iter().map(|report| &report.unverified));
    let found = match findings(reports) {
        Some(found) => found,
        None if unverified.is_some() => "no fault found".into(),
        None if sum(|it| if it.files.is_none() { it.problems.len() } else { 0 }) > 0 => {
            "no fault found in what could be read".into()
        }
        None if sum(|it| it.problems.len()) > 0 => "no findings in what could be read".into(),
        None if sum(|it| it.files.map_or(0, |files| files.unrendered.total())) > 0 => {
            format!("no {}findings in what was checked", if sum(|it| it.baselined) > 0 { "new " } else { "" })
        }
        None if sum(|it| it.baselined) > 0 => paint(style::GOOD, "no new findings"),
        None => paint(style::GOOD, "no findings"),
    };
    let left_out = [
        (sum(waiting_workloads), "workload", "waiting for a controller's next try"),
        (sum(urls_in_files), "URL", "unchecked"),
        (sum(doubts_in_files), "check", "unverified"),
        (sum(|it| it.silenced.len()), "finding", "silenced by an annotation"),
        (sum(|it| it.baselined), "finding", "in the baseline"),
    ];
    let files = || reports.iter().filter_map(|report| report.files);
    let unrendered = |kind: &Renderable| (files().map(|it| it.unrendered.of(*kind)).sum(), kind.noun(), "not rendered");
    let unchecked = (files().map(|it| it.unchecked_files).sum(), "file", "not checked");
    let left_out = left_out
        .into_iter()
        .chain(Renderable::VARIANTS.iter().map(unrendered))
        .chain([unchecked])
        .filter(|(count, ..)| *count > 0);
    let left_out = left_out.map(|(count, noun, why)| format!("{} {why}", counted(count, noun)));
    Vec::from_iter([found].into_iter().chain(unverified).chain(left_out)).join("; ")
}

fn waiting_workloads(report: &Report) -> usize {
    report.backing_off.iter().filter(|workload| workload.waits_for == WaitsFor::NextTry).count()
}

fn urls_in_files(report: &Report) -> usize {
    report.unchecked.iter().filter(|unchecked| report.files.is_some() && unchecked.non_service.is_some()).count()
}

fn doubts_in_files(report: &Report) -> usize {
    report.unchecked.iter().filter(|unchecked| report.files.is_some() && unchecked.non_service.is_none()).count()
}

/// In files, a missing Service is one mistake however many references it has. It counts as the worst of them.
fn findings(reports: &[&Report]) -> Option<String> {
    let (mut severities, mut missing) = (Vec::new(), HashMap::new());
    for (place, report) in reports.iter().enumerate() {
        for ReportItem { finding, .. } in &report.entries {
            if report.files.is_some() && finding.check == Check::ServiceMissing {
                let (worst, references) =
                    missing.entry((place, &finding.backend.service)).or_insert((Severity::Warning, 0));
                *worst = finding.severity().max(*worst);
                *references += 1;
            } else {
                severities.push(finding.severity());
            }
        }
    }
    let part = |severity: Severity| {
        let services = Vec::from_iter(missing.values().filter(|(worst, _)| *worst == severity));
        let references: usize = services.iter().map(|(_, references)| references).sum();
        let count = severities.iter().filter(|own| **own == severity).count() + services.len();
        let mut text = paint(style::of(severity), counted(count, severity.id()));
        if references > services.len() {
            let some = if count > services.len() { "including " } else { "" };
            text += &format!(" ({some}{} with {references} references)", counted(services.len(), "missing Service"));
        }
        (count > 0).then_some(text)
    };
    let text = Vec::from_iter([Severity::Error, Severity::Warning].into_iter().filter_map(part)).join(", ");
    (!text.is_empty()).then_some(text)
}

/// The last line of one report. `checked` is such as "3 references".
pub(super) fn last_line(report: &Report, checked: &str) -> String {
    // What was not rendered is always counted.
    let has_unrendered = report.files.is_some_and(|files| files.unread > 0);
    match report.label.is_some() && report.references == 0 && !report.problems.is_empty() && !has_unrendered {
        true => report.labelled(&format!("{}\n", paint(style::ERROR, "Could not be checked"))),
        false => report.labelled(&wrap::sentence(&format!("Checked {checked}: {}", super::tally(&[report])))),
    }
}

/// The line that sums up the reports of several contexts or paths. A report with no label needs none.
pub fn total(reports: &[(Report, Shell)]) -> String {
    let reports = Vec::from_iter(reports.iter().map(|(report, _)| report));
    let Some(label) = reports.first().and_then(|report| report.label.as_ref()) else { return String::new() };
    let references = counted(reports.iter().map(|report| report.references).sum(), "reference");
    let incomplete = reports.iter().filter(|report| !report.problems.is_empty());
    let incomplete = Vec::from_iter(incomplete.filter_map(|report| Some(report.label.as_ref()?.to_string())));
    let incomplete = (!incomplete.is_empty()).then(|| format!("; not fully checked: {}", incomplete.join(", ")));
    let places = counted(reports.len(), label.noun());
    format!("Checked {references} in {places}: {}{}\n", tally(&reports), incomplete.unwrap_or_default())
}

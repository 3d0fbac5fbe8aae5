//! The sentences that several formats of a report share.

use super::{Shell, style};
use crate::diagnose::{Entry, Report};
use crate::judge::Severity;

/// For a format that has one field for all the words.
pub(super) fn message(Entry { finding, command, .. }: &Entry, shell: &Shell) -> String {
    command.as_ref().map_or_else(|| finding.to_string(), |command| format!("{finding} Fix: {}", shell.line(command)))
}

/// "1 error, 2 warnings" or "no findings", in colour, and what that leaves out.
pub(super) fn tally(report: &Report) -> String {
    let counts = [Severity::Error, Severity::Warning].map(|severity| (severity, report.count(severity)));
    let part = |(severity, count)| style::paint(style::of(severity), style::counted(count, severity.id()));
    let parts: Vec<_> = counts.into_iter().filter(|(_, count)| *count > 0).map(part).collect();
    let found = match parts.is_empty() {
        true if report.problems.is_empty() => style::paint(style::GOOD, "no findings"),
        true => "no findings in what could be read".into(),
        false => parts.join(", "),
    };
    let urls = report.unchecked.iter().filter(|unchecked| unchecked.url.is_some()).count();
    let urls = (urls > 0).then(|| format!("; {} unchecked", style::counted(urls, "URL")));
    let silenced = report.silenced.len();
    let silenced =
        (silenced > 0).then(|| format!("; {} silenced by an annotation", style::counted(silenced, "finding")));
    found + &String::from_iter(urls.into_iter().chain(silenced))
}

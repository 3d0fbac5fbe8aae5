//! `-o github`: workflow commands, which GitHub Actions shows as annotations.

use super::{Shell, message, style, tally};
use crate::diagnose::Report;
use crate::judge::{Location, text};

pub fn render(report: &Report, shell: &Shell) -> String {
    let problems = report.problems.iter().map(|one| command("error", "undangle", &one.location, &one.message));
    let findings = report.entries.iter().map(|entry| {
        let title = format!("undangle {}", entry.finding.check);
        command(entry.finding.severity().id(), &title, &entry.finding.location, &message(entry, shell))
    });
    let summary = format!("Checked {}: {}\n", style::counted(report.references, "reference"), tally(report));
    problems.chain(findings).chain([summary]).collect()
}

fn command(level: &str, title: &str, location: &Option<Location>, message: &str) -> String {
    let place = location.as_ref().map(|Location { file, line, column, .. }| {
        let file = escape(file).replace(':', "%3A").replace(',', "%2C");
        format!("file={file},line={line},col={column},")
    });
    format!("::{level} {}title={title}::{}\n", place.unwrap_or_default(), escape(message))
}

fn escape(text: &str) -> String {
    text::printable(&text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A"))
}

//! `-o github`: workflow commands, which GitHub Actions shows as annotations.

use super::summary::{last_line, total};
use super::{Shell, message, style};
use crate::diagnose::Report;
use crate::evidence::files::Problem;
use crate::judge::{Location, text};

pub fn render(reports: &[(Report, Shell)]) -> String {
    reports.iter().map(|(report, shell)| one(report, shell)).chain([total(reports)]).collect()
}

fn one(report: &Report, shell: &Shell) -> String {
    let remark = |level, one: &Problem| command(level, "undangle", &one.location, &report.labelled(&one.message));
    let problems = report.problems.iter().map(|problem| remark("error", problem));
    let findings = report.entries.iter().map(|entry| {
        let title = format!("undangle {}", entry.finding.check);
        command(
            entry.finding.severity().id(),
            &title,
            &entry.finding.location,
            &report.labelled(&message(entry, shell)),
        )
    });
    let notes = report.notes.iter().map(|note| remark("notice", note));
    let summary = last_line(report, &style::counted(report.references, "reference"));
    problems.chain(findings).chain(notes).chain([summary]).collect()
}

fn command(level: &str, title: &str, location: &Option<Location>, message: &str) -> String {
    let place = location.as_ref().map(|location| {
        let (file, line, column) = location.in_repository();
        let file = escape(file).replace(':', "%3A").replace(',', "%2C");
        format!("file={file},line={line},col={column},")
    });
    format!("::{level} {}title={title}::{}\n", place.unwrap_or_default(), escape(message))
}

fn escape(text: &str) -> String {
    text::printable(&text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A"))
}

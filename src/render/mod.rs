//! Results as people and programs read them: layout, colour and shell quoting.

pub mod by_service;
pub mod github;
pub mod json;
pub mod repair;
pub mod sarif;
mod shell;
pub mod snippet;
pub mod status;
pub mod style;
pub mod wait;
pub mod why;

use std::io::{self, ErrorKind, Write};

pub use shell::Shell;

use crate::diagnose::{Entry, Report};
use crate::judge::Severity;

/// For a format that has one field for all the words.
fn message(Entry { finding, command, .. }: &Entry, shell: &Shell) -> String {
    command.as_ref().map_or_else(|| finding.to_string(), |command| format!("{finding} Fix: {}", shell.line(command)))
}

/// "1 error, 2 warnings" or "no findings", in colour, and what that leaves out.
fn tally(report: &Report) -> String {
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

/// Writes to the standard output, with colour only where it is wanted. A reader that has left changes no exit code.
pub fn print(text: &str) -> io::Result<()> {
    let mut out = anstream::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

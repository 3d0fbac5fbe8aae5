//! Findings as people and programs read them.

mod by_service;
mod github;
mod json;
mod sarif;
pub mod snippet;
pub mod style;
mod surveyed;

use std::io::{self, ErrorKind, Write};

pub use by_service::by_service;
pub use surveyed::of_survey;

pub use crate::evidence::files::{Location, Problem};
use crate::evidence::live::Unchecked;
use crate::judge::{Check, Finding, Severity};

/// A finding, and what a report says beside it. All its text is printable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub finding: Finding,
    /// A command that repairs it, or else what to do in words.
    pub fix: String,
    pub location: Option<Location>,
    /// Who installed the object: "Helm release shop/hooks".
    pub installer: Option<String>,
}

impl Entry {
    /// For a format that has one field for all the words.
    fn message(&self) -> String {
        let Self { finding, fix, .. } = self;
        if finding.advice.contains(fix) { finding.to_string() } else { format!("{finding} Fix: {fix}") }
    }
}

impl From<Finding> for Entry {
    fn from(finding: Finding) -> Self {
        Self { fix: finding.advice.clone(), finding, location: None, installer: None }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub entries: Vec<Entry>,
    pub problems: Vec<Problem>,
    /// What a probe could not check. It changes no exit code.
    pub unchecked: Vec<Unchecked>,
    /// How many references were checked.
    pub references: usize,
}

impl Report {
    pub fn count(&self, severity: Severity) -> usize {
        self.entries.iter().filter(|entry| entry.finding.severity == severity).count()
    }

    /// "1 error, 2 warnings" or "no findings", in colour.
    pub fn tally(&self) -> String {
        let part = |severity: Severity| match self.count(severity) {
            0 => None,
            count => Some(style::paint(style::of(severity), style::counted(count, severity.id()))),
        };
        let parts: Vec<_> = [Severity::Error, Severity::Warning].into_iter().filter_map(part).collect();
        match parts.is_empty() {
            true if self.problems.is_empty() => style::paint(style::GOOD, "no findings"),
            true => "no findings in what could be read".into(),
            false => parts.join(", "),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For people
    Text,
    /// One JSON object
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// Annotations for GitHub Actions
    Github,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum FailOn {
    Error,
    Warning,
    Never,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// The format
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "text")]
    pub format: Format,

    /// The least severity that makes the exit code 1
    #[arg(long, value_name = "SEVERITY", default_value = "error")]
    pub fail_on: FailOn,

    /// Leave out a check's findings (repeat it, or separate with commas)
    #[arg(long, value_name = "CHECK", value_delimiter = ',')]
    pub skip: Vec<Check>,
}

impl Output {
    /// Prints the report less the skipped checks, and tells whether a finding reaches `--fail-on`.
    ///
    /// `text` makes the view for people, problems included. A report with problems ends as an error once it is
    /// printed, because what went unread may hide anything.
    pub fn print(&self, mut report: Report, text: impl FnOnce(&Report) -> String) -> anyhow::Result<bool> {
        report.entries.retain(|entry| !self.skip.contains(&entry.finding.check));
        report.unchecked.retain(|unchecked| !self.skip.contains(&unchecked.check));
        print(&match self.format {
            Format::Text => text(&report),
            Format::Json => json::render(&report),
            Format::Sarif => sarif::render(&report),
            Format::Github => github::render(&report),
        })?;
        if matches!(self.format, Format::Sarif | Format::Github) {
            anstream::eprint!("{}", by_service::unchecked(&report));
        }
        if let Some(first) = report.problems.first() {
            let count = style::counted(report.problems.len(), "problem");
            // Whoever sends the report to a program still reads the standard error.
            anyhow::bail!("the check is incomplete ({count}): {first}");
        }
        Ok(match self.fail_on {
            FailOn::Error => report.count(Severity::Error) > 0,
            FailOn::Warning => !report.entries.is_empty(),
            FailOn::Never => false,
        })
    }
}

/// Writes to the standard output, with colour only where it is wanted. A reader that has left changes no exit code.
pub fn print(text: &str) -> io::Result<()> {
    let mut out = anstream::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

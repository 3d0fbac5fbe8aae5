//! The output flags of `scan` and `lint`.

use super::Outcome;
use crate::diagnose::Report;
use crate::evidence::files::Problem;
use crate::judge::{Check, Severity};
use crate::render::{Shell, ask, by_service, github, json, print, sarif, style};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// For people
    Text,
    /// One JSON object
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// Annotations for GitHub Actions
    Github,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum FailOn {
    Error,
    Warning,
    Never,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// The output format
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "text")]
    format: Format,

    /// Exit with 1 if a finding has this severity or a higher one
    #[arg(long, value_name = "SEVERITY", default_value = "error")]
    fail_on: FailOn,

    /// Do not report the findings of this check (repeat it, or separate with commas)
    #[arg(long, value_name = "CHECK", value_delimiter = ',')]
    pub(super) skip: Vec<Check>,
}

impl Output {
    /// Prints one report as soon as it is ready, if the format is for people. `text` makes that view.
    pub(super) fn show(&self, text: impl FnOnce() -> String) -> std::io::Result<()> {
        if self.format == Format::Text { print(&text()) } else { Ok(()) }
    }

    /// Prints what needs all the reports. What went unread may hide a finding, so it leaves the job undone.
    pub(super) fn finish(&self, reports: &[(Report, Shell)], are_named: bool) -> anyhow::Result<Outcome> {
        print(&match self.format {
            Format::Text => by_service::total(reports),
            Format::Json => json::render(reports),
            Format::Sarif => sarif::render(reports),
            Format::Github => github::render(reports),
        })?;
        let reports = || reports.iter().map(|(report, _)| report);
        if matches!(self.format, Format::Sarif | Format::Github) {
            reports().for_each(|report| ask(&report.labelled(&by_service::unchecked(report))));
        }
        // A log has both streams, and needs the long error of kubectl or helm only once.
        let is_shown = matches!(self.format, Format::Text | Format::Github);
        let words = |problem: &Problem| if is_shown { problem.brief().to_string() } else { problem.to_string() };
        let mut problems = reports().flat_map(|report| report.problems.iter().map(|it| report.labelled(&words(it))));
        if let Some(first) = problems.next() {
            // Whoever sends the report to a program still reads the standard error.
            let count = style::counted(1 + problems.count(), "problem");
            return Ok(Outcome::Incomplete(format!("the check is incomplete ({count}): {first}")));
        }
        let outcome = Outcome::findings_if(reports().any(|report| match self.fail_on {
            FailOn::Error => report.count(Severity::Error) > 0,
            FailOn::Warning => !report.entries.is_empty(),
            FailOn::Never => false,
        }));
        let unanswered = |report: &Report| Some(report.labelled(&report.unverified.unanswered(are_named)?));
        Ok(outcome.unless_unverified(reports().find_map(unanswered)))
    }
}

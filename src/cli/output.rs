//! The output flags of `scan` and `lint`.

use super::Outcome;
use crate::diagnose::Report;
use crate::judge::{Check, Severity};
use crate::render::{Shell, by_service, github, json, print, sarif, style};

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
    /// The format
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "text")]
    format: Format,

    /// The least severity that makes the exit code 1
    #[arg(long, value_name = "SEVERITY", default_value = "error")]
    fail_on: FailOn,

    /// Leave out a check's findings (repeat it, or separate with commas)
    #[arg(long, value_name = "CHECK", value_delimiter = ',')]
    skip: Vec<Check>,
}

impl Output {
    /// `text` makes the view for people. A report with problems ends as an error: what went unread may hide anything.
    pub(super) fn print(
        &self,
        mut report: Report,
        shell: &Shell,
        text: impl FnOnce(&Report, &Shell) -> String,
    ) -> anyhow::Result<Outcome> {
        report.skip(&self.skip);
        print(&match self.format {
            Format::Text => text(&report, shell),
            Format::Json => json::render(&report, shell),
            Format::Sarif => sarif::render(&report, shell),
            Format::Github => github::render(&report, shell),
        })?;
        if matches!(self.format, Format::Sarif | Format::Github) {
            anstream::eprint!("{}", by_service::unchecked(&report));
        }
        if let Some(first) = report.problems.first() {
            // Whoever sends the report to a program still reads the standard error.
            anyhow::bail!("the check is incomplete ({}): {first}", style::counted(report.problems.len(), "problem"));
        }
        Ok(Outcome::findings_if(match self.fail_on {
            FailOn::Error => report.count(Severity::Error) > 0,
            FailOn::Warning => !report.entries.is_empty(),
            FailOn::Never => false,
        }))
    }
}

use jiff::{SignedDuration, Timestamp};

use super::options::{ClusterArgs, Format, duration};
use super::{Outcome, block_on};
use crate::guard::Install;
use crate::guard::report::Report;
use crate::render;

/// Show which writes the mode enforce would reject, to decide whether it is safe in this cluster
///
/// It reads the record that an installed undangle keeps in every mode. The exit code is 1 if there are any such writes.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  undangle report\n  undangle report --since 7d -o json")]
pub struct Args {
    /// Show only this much of the past, such as 12h or 7d [default: the whole record]
    #[arg(long, value_name = "DURATION", value_parser = past)]
    since: Option<SignedDuration>,

    /// The output format
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    install: Install,

    #[command(flatten)]
    cluster: ClusterArgs,
}

fn past(text: &str) -> Result<SignedDuration, &'static str> {
    duration(text).ok().filter(SignedDuration::is_positive).ok_or("expected a duration such as 30m, 12h or 7d")
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        let since = self.since.and_then(|past| Timestamp::now().checked_sub(past).ok());
        let report = block_on(async { Report::read(&self.cluster.connect().await?, &self.install, since).await })?;
        render::print(&match self.output {
            Format::Text => report.to_string(),
            Format::Json => render::json::pretty(&report),
        })?;
        Ok(Outcome::findings_if(!report.entries.is_empty()))
    }
}

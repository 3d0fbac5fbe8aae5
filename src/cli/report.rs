use jiff::{SignedDuration, Timestamp};

use super::Outcome;
use super::options::{ContextArgs, Format, duration};
use super::several::ask_each;
use crate::cluster::Api;
use crate::guard::Install;
use crate::guard::report::Report;

/// Show which writes the mode enforce would reject, to decide whether it is safe in this cluster
///
/// It reads the record that an installed undangle keeps in every mode. The exit code is 1 if there are any such writes,
/// including the rejected webhook configurations that the API server has counted, and 2 if there are none and the record covers less than an hour.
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
    clusters: ContextArgs,
}

fn past(text: &str) -> Result<SignedDuration, &'static str> {
    duration(text).ok().filter(SignedDuration::is_positive).ok_or("expected a duration such as 30m, 12h or 7d")
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        let since = self.since.and_then(|past| Timestamp::now().checked_sub(past).ok());
        let read = async |api: &Api| Report::read(api, &self.install, since).await;
        ask_each(&self.clusters, self.output, read, |report| match !report.has_rejections(since) {
            true if report.too_short => Outcome::Incomplete(format!(
                "the record covers less than {:#}; let undangle run through your usual installs and upgrades",
                Report::SHORTEST
            )),
            is_safe => Outcome::findings_if(!is_safe),
        })
    }
}

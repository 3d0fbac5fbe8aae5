use super::options::ClusterArgs;
use super::{Outcome, block_on};
use crate::guard::Install;
use crate::guard::status::Status;
use crate::render;

/// Test both gates of an installed guard, and show its mode, index and certificate
///
/// The tests are dry runs that patch undangle's own Service and fence, and need the right to. The exit code is 1 if
/// a gate does not fire, or another webhook keeps it from being tested.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  undangle status -o json")]
pub struct Args {
    /// The format
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    install: Install,

    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        let status = block_on(async { Status::read(&self.cluster.connect().await?, &self.install).await })?;
        render::print(&match self.output {
            Format::Text => status.to_string(),
            Format::Json => serde_json::to_string_pretty(&status)? + "\n",
        })?;
        Ok(if status.healthy { Outcome::Clean } else { Outcome::Findings })
    }
}

use super::options::{ClusterArgs, Format};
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

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        let status = block_on(async { Status::read(&self.cluster.connect().await?, &self.install).await })?;
        render::print(&match self.output {
            Format::Text => status.to_string(),
            Format::Json => render::json::pretty(&status),
        })?;
        Ok(Outcome::findings_if(!status.healthy))
    }
}

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::Outcome;
use super::options::{ClusterArgs, GraceArgs};
use super::output::Output;
use crate::diagnose::Report;
use crate::evidence::live::{Candidates, Loader, PROBE_TIME};
use crate::judge::ReferrerName;
use crate::render::by_service;

/// Find what dangles in a live cluster; needs only read permissions
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  undangle scan
  undangle scan --probe --fail-on warning -o json
  undangle scan crd/widgets.example.com")]
pub struct Args {
    /// Check only these webhook configurations, CRDs and APIServices [default: all]
    #[arg(value_name = "KIND/NAME")]
    objects: Vec<ReferrerName>,

    /// Also call each backend, and check its certificate
    #[arg(long)]
    probe: bool,

    #[command(flatten)]
    grace: GraceArgs,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        let report = Report::of_cluster(&super::block_on(self.load())?, self.grace.clock());
        self.output.print(report, &self.cluster.shell(), by_service::render)
    }

    async fn load(&self) -> anyhow::Result<Loader> {
        let api = self.cluster.connect().await?;
        // It shows only on a terminal, and clears itself when dropped.
        let progress =
            ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{spinner} {msg} ({elapsed})")?);
        progress.set_message("Reading the cluster");
        progress.enable_steady_tick(Duration::from_millis(100));
        let mut loader = Loader::load(&api, &self.objects, Candidates::ALL).await;
        if loader.evidence.referrers.is_empty()
            && let Some(read) = loader.failed.iter().find(|read| !read.is_forbidden())
        {
            // One line says it all when there is no cluster to talk to.
            anyhow::bail!("{read}");
        }
        if self.probe {
            progress.set_message("Calling the backends");
            loader.probe(&api.with_timeout(PROBE_TIME)).await;
        }
        Ok(loader)
    }
}

use indicatif::ProgressBar;

use super::Outcome;
use super::options::{Answer, ContextArgs, GraceArgs};
use super::output::Output;
use crate::cluster::Api;
use crate::diagnose::Report;
use crate::evidence::live::{Loader, PROBE_TIME};
use crate::judge::{ReferrerName, ReportLabel};
use crate::render::by_service;

/// Find broken webhooks, CRD conversions and APIServices in a live cluster; it only reads
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  undangle scan
  undangle scan --probe --fail-on warning -o json
  undangle scan --all-contexts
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
    clusters: ContextArgs,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        let show = |Answer { context, shell, result }: Answer<Report>| {
            let mut report = result.unwrap_or_else(|error| Report::of_failure(&error));
            report.label = context.map(ReportLabel::Context);
            report.skip(&self.output.skip);
            self.output.show(|| by_service::render(&report, &shell))?;
            Ok((report, shell))
        };
        self.output.finish(&self.clusters.read(async |api, progress| self.check(api, progress).await, show)?)
    }

    async fn check(&self, api: &Api, progress: &ProgressBar) -> anyhow::Result<Report> {
        let mut loader = Loader::load_with_calls(api, &self.objects).await;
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
        Ok(Report::of_cluster(&loader, self.grace.clock()))
    }
}

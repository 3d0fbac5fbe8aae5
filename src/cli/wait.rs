use std::collections::BTreeSet;

use anyhow::bail;
use jiff::SignedDuration;

use super::Outcome;
use super::options::{ClusterArgs, NamespaceArgs, duration};
use crate::diagnose::Readiness;
use crate::judge::ReferenceName;
use crate::render;
use crate::render::style::{self, paint};
use crate::render::wait::{lines, success};

/// Wait until webhooks, conversion CRDs or APIServices really answer
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  undangle wait validatingwebhookconfiguration/cert-manager-webhook && kubectl apply -f issuer.yaml
  undangle wait --all --timeout 10m")]
pub struct Args {
    /// The objects to wait for, such as crd/widgets.example.com, a webhook's own name, or service/NAME for all that call it; they need not exist yet
    #[arg(value_name = "KIND/NAME", required_unless_present = "all")]
    objects: Vec<ReferenceName>,

    #[command(flatten)]
    namespace: NamespaceArgs,

    /// Wait for every webhook, CRD conversion and APIService in the cluster
    #[arg(long, conflicts_with = "objects")]
    all: bool,

    /// Give up after this long, with exit code 1; 0 checks once
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    timeout: SignedDuration,

    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        let mut shown = BTreeSet::new();
        let progress = |now: &Readiness| {
            let retrying = now.failed.iter().map(|read| format!("retrying: {read}"));
            let waiting = lines("waiting for", &now.pending).into_iter().chain(retrying);
            waiting.filter(|line| shown.insert(line.clone())).for_each(render::tell);
        };
        let last = super::block_on(async {
            Readiness::wait(
                &self.cluster.connect().await?,
                &self.namespace.apply(&self.objects),
                self.timeout.unsigned_abs(),
                progress,
            )
            .await
        })?;
        let timed_out = paint(style::ERROR, format!("timed out after {:#}", self.timeout));
        for line in lines(&format!("{timed_out} waiting for"), &last.pending) {
            render::tell(line);
        }
        if let Some(read) = last.failed.first() {
            bail!("{read}");
        }
        if !last.pending.is_empty() {
            return Ok(Outcome::Findings);
        }
        if let Some(reason) = last.unanswered(!self.all) {
            bail!("{reason}");
        }
        let warning = paint(style::WARNING, "warning:");
        let unverified = last.unverified.0.iter().map(|why| format!("{warning} {why}"));
        lines(&warning, &last.doubts).into_iter().chain(unverified).for_each(render::tell);
        render::print(&success(&last, self.all))?;
        Ok(Outcome::Clean)
    }
}

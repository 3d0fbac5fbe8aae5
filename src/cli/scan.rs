use super::Outcome;
use super::options::{Answer, ContextArgs, GraceArgs, ProbeArgs};
use super::output::Output;
use crate::cluster::Api;
use crate::diagnose::{Examination, Report};
use crate::evidence::live::{BackOffSearch, BackendSearch, Gathering, self_repaired};
use crate::judge::{Check, Clock, ReferrerName, ReportLabel, Stage};
use crate::render::by_service;

/// Find broken webhooks, CRD conversions and APIServices in a live cluster; it changes nothing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  undangle scan
  undangle scan --fail-on warning -o json
  undangle scan --all-contexts
  undangle scan crd/widgets.example.com")]
pub struct Args {
    /// Check only these webhook configurations, CRDs and APIServices [default: all]
    #[arg(value_name = "KIND/NAME")]
    objects: Vec<ReferrerName>,

    #[command(flatten)]
    probe: ProbeArgs,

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
        let reports = self.clusters.read(async |api, progress| self.check(api, progress).await, show)?;
        self.output.finish(&reports, !self.objects.is_empty())
    }

    async fn check(&self, api: &Api, progress: &dyn Fn(String)) -> anyhow::Result<Report> {
        let wanted = Gathering {
            checks: Check::of(Stage::Scan).filter(|check| !self.output.skip.contains(check)).collect(),
            grace: self.grace.grace,
            calls: self.probe.calls(),
            requires_workloads: true,
            search: Some(&BackendSearch::default()),
            back_offs: Some(BackOffSearch::ByEvents),
            progress,
            ..Gathering::default()
        };
        let examination = Examination::of_objects(api, &self.objects, &wanted).await?;
        let self_repaired = self_repaired(api, &examination.loader.evidence.referrers, None).await;
        Ok(Report { self_repaired, ..Report::of_cluster(examination, Clock { now: api.now(), grace: wanted.grace }) })
    }
}

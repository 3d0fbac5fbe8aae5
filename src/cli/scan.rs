use std::collections::HashMap;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;

use super::Outcome;
use super::options::{ClusterArgs, GraceArgs};
use crate::evidence::live::{Candidates, PROBE_TIME, ReferrerName, Survey};
use crate::judge::Finding;
use crate::judge::checks::Clock;
use crate::render::{self, Output};
use crate::repair::{Case, Consent};

/// Find what dangles in a live cluster; needs only read rights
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
        let survey = super::block_on(self.survey())?;
        let clock = Clock { now: Timestamp::now(), grace: self.grace.grace };
        let cases = survey.referrers.iter().flat_map(|held| Case::all(&survey, held, clock));
        let repairs: HashMap<_, _> =
            cases.filter_map(|case| Some(((case.finding.subject.clone(), case.finding.check), fix(&case)?))).collect();
        let repair = |finding: &Finding| repairs.get(&(finding.subject.clone(), finding.check)).cloned();
        let mut report = render::of_survey(&survey, clock, &repair);
        report.entries.iter_mut().for_each(|entry| entry.fix = self.cluster.aim(&entry.fix));
        let failed = self.output.print(report, render::by_service)?;
        Ok(if failed { Outcome::Findings } else { Outcome::Clean })
    }

    async fn survey(&self) -> anyhow::Result<Survey> {
        let api = self.cluster.connect().await?;
        // It shows only on a terminal, and clears itself when dropped.
        let progress =
            ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{spinner} {msg} ({elapsed})")?);
        progress.set_message("Reading the cluster");
        progress.enable_steady_tick(Duration::from_millis(100));
        let mut survey = Survey::take(&api, &self.objects, Candidates::All).await;
        if survey.referrers.is_empty()
            && let Some(read) = survey.failed.iter().find(|read| !read.is_forbidden())
        {
            // One line says it all when there is no cluster to talk to.
            anyhow::bail!("{read}");
        }
        if self.probe {
            progress.set_message("Calling the backends");
            survey.probe(&api.with_timeout(PROBE_TIME), Timestamp::now()).await;
        }
        Ok(survey)
    }
}

/// Suggests no repair that gives something up while the backend might still come back.
fn fix(case: &Case) -> Option<String> {
    let harmless = matches!(case.repair.as_ref()?.needs, None | Some(Consent::Retarget));
    let command = format!("undangle fix {}{}", case.referrer().argument(), case.flags());
    (harmless && case.too_early.is_none()).then_some(command)
}

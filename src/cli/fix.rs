use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;

use super::Outcome;
use super::options::{ClusterArgs, GraceArgs};
use crate::cluster::Api;
use crate::evidence::live::ReferrerName;
use crate::judge::{Severity, text};
use crate::render::print;
use crate::render::style::{self, counted, paint};
use crate::repair::{self, Applied, Backup, Consent, Plan, Policy};

/// How long a controller is given to undo a repair before `fix` looks whether it held.
const SETTLE: Duration = Duration::from_secs(2);

/// Repair what dangles, with a plan first and a backup that undoes it
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  undangle fix --dry-run
  undangle fix apiservice/v1beta1.metrics.k8s.io
  undangle fix mutatingwebhookconfiguration/injector --unblock --yes --backup injector.json

Exit codes: 0 no error is left, 1 some are, 2 could not do the job.")]
pub struct Args {
    /// Repair only these webhook configurations, CRDs and APIServices [default: all]
    #[arg(value_name = "KIND/NAME")]
    objects: Vec<ReferrerName>,

    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Carry out the plan without asking
    #[arg(long, short)]
    yes: bool,

    /// A new file for the backup [default: ./undangle-backup-TIME.json]
    #[arg(long, value_name = "FILE")]
    backup: Option<PathBuf>,

    /// Also call each backend, to find those that are ready and do not answer
    #[arg(long)]
    probe: bool,

    #[command(flatten)]
    grace: GraceArgs,

    /// Point a reference to a missing Service at the one ready Service with a like name
    #[arg(long, help_heading = "Riskier repairs")]
    retarget: bool,

    /// Take a missing Service for gone, even if one with a like name is ready
    #[arg(long, conflicts_with = "retarget", help_heading = "Riskier repairs")]
    ignore_near_misses: bool,

    /// Where the workload exists but is down, set the webhook to Ignore, or delete the APIService
    #[arg(long, help_heading = "Riskier repairs")]
    unblock: bool,

    /// Stop converting a CRD with several versions; later writes prune the fields that differ, for good
    #[arg(long, help_heading = "Riskier repairs")]
    drop_conversion: bool,

    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        ensure!(self.backup.as_deref() != Some(Path::new("-")), "the backup must be a file, not `-`");
        super::block_on(self.fix())
    }

    fn policy(&self) -> Policy {
        let flags = [
            (self.retarget, Consent::Retarget),
            (self.unblock, Consent::Unblock),
            (self.drop_conversion, Consent::DropConversion),
        ];
        let consents = flags.into_iter().filter_map(|(given, consent)| given.then_some(consent)).collect();
        Policy { grace: self.grace.grace, probe: self.probe, ignore_near_misses: self.ignore_near_misses, consents }
    }

    async fn fix(&self) -> anyhow::Result<Outcome> {
        let (api, policy) = (self.cluster.connect().await?, self.policy());
        let plan = Plan::make(&api, &self.objects, &policy).await.context("nothing was changed")?;
        if plan.items.is_empty() {
            print(&format!("Nothing to repair among {}.\n", counted(plan.references, "reference")))?;
            return Ok(Outcome::Clean);
        }
        let cases = || plan.items.iter().flat_map(|item| &item.cases);
        let errors = cases().filter(|case| case.finding.severity == Severity::Error).count();
        let repairs = plan.items.iter().flat_map(|item| item.repaired(&policy)).count();
        let changes = plan.changes().count();
        print(&plan.view(&policy, |command| self.cluster.aim(command)))?;
        let (objects, left) = (counted(changes, "object"), cases().count() - repairs);
        print(&format!(
            "Plan: {} in {objects}, {} left alone.\n",
            counted(repairs, "repair"),
            counted(left, "reference")
        ))?;

        if changes == 0 || self.dry_run || !self.confirmed(&objects)? {
            print("Nothing was changed.\n")?;
            return Ok(if errors == 0 { Outcome::Clean } else { Outcome::Findings });
        }
        let backup = self.back_up(&api, &plan).await?;
        print(&format!("Backup: {}\n", text::printable(&backup)))?;
        let held = carry_out(&api, &plan, &policy).await;
        print(&format!("To undo: {}\n", self.cluster.aim(&format!("undangle restore {}", text::shell(&backup)))))?;
        Ok(if held? && errors == repairs { Outcome::Clean } else { Outcome::Findings })
    }

    fn confirmed(&self, objects: &str) -> anyhow::Result<bool> {
        if self.yes {
            return Ok(true);
        }
        let (input, mut answer) = (std::io::stdin(), String::new());
        ensure!(input.is_terminal(), "nothing was changed: there is no terminal to ask on, and no --yes");
        anstream::eprint!("Change {objects}? [y/N] ");
        input.read_line(&mut answer)?;
        Ok(["y", "yes"].iter().any(|yes| answer.trim().eq_ignore_ascii_case(yes)))
    }

    /// Gives the file's whole path, so that the command to undo works from any folder.
    async fn back_up(&self, api: &Api, plan: &Plan) -> anyhow::Result<String> {
        let now = Timestamp::from_second(Timestamp::now().as_second())?;
        let default = || format!("undangle-backup-{}.json", now.strftime("%Y%m%dT%H%M%SZ")).into();
        let path = std::path::absolute(self.backup.clone().unwrap_or_else(default))?;
        let cluster = repair::cluster_id(api).await.context("nothing was changed")?;
        let backup = Backup::new(now, cluster, plan.changes().map(|(_, change)| change.clone()).collect());
        let shown = path.display().to_string();
        let failed = || format!("nothing was changed: cannot write the backup {}", text::printable(&shown));
        backup.write(&path).with_context(failed)?;
        Ok(shown)
    }
}

/// Whether every change was made, or was not needed, and held. One that fails does not stop the others.
async fn carry_out(api: &Api, plan: &Plan, policy: &Policy) -> anyhow::Result<bool> {
    let say = |colour, word: &str, rest: String| print(&format!("{} {rest}\n", paint(colour, word)));
    let (mut done, mut complete, mut failed) = (Vec::new(), true, 0);
    for (item, change) in plan.changes() {
        let name = &item.name;
        match repair::apply(api, item, change, policy).await {
            Ok(Applied::Done) => {
                done.push((item, change));
                say(style::GOOD, if change.after.is_some() { "Changed" } else { "Deleted" }, name.to_string())
            }
            Ok(Applied::Needless) => say(style::GOOD, "Skipped", format!("{name}: it needs no repair any more")),
            Ok(Applied::Outdated) => {
                complete = false;
                say(style::WARNING, "Skipped", format!("{name}: it is no longer as planned; run fix again"))
            }
            Err(error) => {
                failed += 1;
                say(style::ERROR, "Failed", format!("to change {name}: {error:#}"))
            }
        }?;
    }
    if !done.is_empty() {
        tokio::time::sleep(SETTLE).await;
    }
    for (item, change) in done {
        let unsure = || format!("cannot tell whether the repair of {} held", item.name);
        if let Some(writer) = repair::put_back_by(api, item, change, policy).await.with_context(unsure)? {
            complete = false;
            let rest = format!("{} was put back by {writer}; suspend that, and run fix again", item.name);
            say(style::ERROR, "Undone:", rest)?;
            continue;
        }
        for finding in repair::errors_left(api, item, policy).await.with_context(unsure)? {
            complete = false;
            say(style::ERROR, "Still broken:", format!("{}: {} ({})", finding.subject, finding.cause, finding.check))?;
        }
    }
    if failed > 0 {
        bail!("{} failed", counted(failed, "change"));
    }
    Ok(complete)
}

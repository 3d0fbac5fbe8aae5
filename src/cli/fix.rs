use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::Outcome;
use super::options::{ClusterArgs, Format, GraceArgs, ProbeArgs, with_progress};
use crate::judge::{FixFlag, Program, ReferrerName, text};
use crate::render::style::counted;
use crate::render::{self, print};
use crate::repair::{self, Backup, Plan, Policy};

/// Repair broken webhooks, CRD conversions and APIServices; shows a plan and writes a backup first
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  undangle fix --dry-run
  undangle fix apiservice/v1beta1.metrics.k8s.io
  undangle fix mutatingwebhookconfiguration/injector --unblock --yes --backup injector.json

Exit codes: 0 no error is left, 1 errors are left, 2 could not do the job.")]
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

    #[command(flatten)]
    probe: ProbeArgs,

    /// The output format; json needs --dry-run or --yes
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    grace: GraceArgs,

    /// If the Service is missing and exactly one ready Service has a similar name, point the reference at that one
    #[arg(long, help_heading = "Riskier repairs")]
    retarget: bool,

    /// Treat a backend as uninstalled, even if a similar Service or workload still exists, its Helm release is
    /// pending, or the search for these is incomplete
    #[arg(long, conflicts_with = "retarget", help_heading = "Riskier repairs")]
    ignore_near_misses: bool,

    /// Set a failing webhook's failurePolicy to Ignore, or delete a failing APIService. With KIND/NAME this applies at
    /// once, whatever the cause. Without it, this applies only where the workload exists but is down
    #[arg(long, help_heading = "Riskier repairs")]
    unblock: bool,

    /// Save a CRD's objects in the backup, and turn its conversion off. Later writes permanently drop the fields that
    /// differ between versions
    #[arg(long, help_heading = "Riskier repairs")]
    drop_conversion: bool,

    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        ensure!(self.backup.as_deref() != Some(Path::new("-")), "the backup must be a file, not `-`");
        ensure!(
            self.output == Format::Text || self.yes || self.dry_run,
            "-o json cannot ask for confirmation: add --dry-run or --yes"
        );
        super::block_on(self.fix())
    }

    fn policy(&self) -> Policy {
        let flags = [
            (self.retarget, FixFlag::Retarget),
            (self.ignore_near_misses, FixFlag::IgnoreNearMisses),
            (self.unblock, FixFlag::Unblock),
            (self.drop_conversion, FixFlag::DropConversion),
        ];
        Policy {
            named: !self.objects.is_empty(),
            grace: self.grace.grace,
            calls: self.probe.calls(),
            flags: flags.into_iter().filter_map(|(on, flag)| on.then_some(flag)).collect(),
        }
    }

    async fn fix(&self) -> anyhow::Result<Outcome> {
        let (api, shell) = (self.cluster.connect().await?, self.cluster.shell());
        let say = |text: &str| if self.output == Format::Text { print(text) } else { Ok(()) };
        let plan = with_progress(async |progress| Plan::make(&api, &self.objects, self.policy(), progress).await).await;
        let plan = plan.context("nothing was changed")?;
        say(&render::repair::plan(&plan, &shell))?;
        let changes: Vec<_> = plan.changes().map(|(_, change)| change.clone()).collect();
        let (mut backup, mut outcomes) = (None, Vec::new());
        if !changes.is_empty() && !self.dry_run && self.confirmed(&counted(changes.len(), "object"))? {
            let path =
                backup.insert(Backup::save(&api, changes, self.backup.clone()).await.context("nothing was changed")?);
            say(&format!("Backup: {}\n", text::printable(path)))?;
            plan.carry_out(&api, |name, outcome| {
                // An output that has failed must not stop the repair halfway. The next line reports it.
                say(&render::repair::outcome(name, &outcome).1).ok();
                outcomes.push((name.clone(), outcome));
            })
            .await;
            if outcomes.iter().all(|(_, outcome)| outcome.was_skipped()) {
                say("Nothing was changed.\n")?;
            } else {
                say(&format!("To undo: {}\n", shell.line(&Program::Undangle.with(&["restore", path]))))?;
            }
        } else if !plan.items.is_empty() {
            say("Nothing was changed.\n")?;
        }
        if self.output == Format::Json {
            print(&render::repair::json(&plan, backup.as_deref(), &outcomes, &shell))?;
        }
        Ok(conclude(&plan, backup.is_some(), &outcomes))
    }

    fn confirmed(&self, objects: &str) -> anyhow::Result<bool> {
        if self.yes {
            return Ok(true);
        }
        let (input, mut answer) = (std::io::stdin(), String::new());
        ensure!(input.is_terminal(), "nothing was changed: there is no terminal to ask for confirmation; pass --yes");
        render::ask(&format!("Change {objects}? [y/N] "));
        input.read_line(&mut answer)?;
        Ok(["y", "yes"].iter().any(|yes| answer.trim().eq_ignore_ascii_case(yes)))
    }
}

fn conclude(plan: &Plan, was_carried_out: bool, outcomes: &[(ReferrerName, repair::Outcome)]) -> Outcome {
    use repair::Outcome::*;
    let (mut errors_left, mut failed) = (plan.leaves_errors(was_carried_out), 0);
    for (name, outcome) in outcomes {
        match outcome {
            Changed | Deleted | Needless => {}
            Outdated | Undone(_) | StillBroken(_) => errors_left = true,
            Failed(_) => failed += 1,
            Unverified(error) => {
                return Outcome::Incomplete(format!(
                    "cannot tell whether the repair of {name} is still in place: {error:#}"
                ));
            }
        }
    }
    if failed > 0 {
        return Outcome::Incomplete(format!("{} failed", counted(failed, "change")));
    }
    if let Some(read) = plan.failed_read() {
        let reason = format!("cannot tell whether a backend is gone, so its references stay: {}", read.message);
        return Outcome::Incomplete(reason);
    }
    Outcome::findings_if(errors_left).unless_unverified(plan.unverified.unanswered(plan.policy.named))
}

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use jiff::SignedDuration;

use super::Outcome;
use super::options::{
    ClusterArgs, Format, GraceArgs, NamespaceArgs, ProbeArgs, duration, with_progress, with_progress_and_output,
};
use crate::cluster::Api;
use crate::judge::{FixFlag, Program, ReferenceName, ReferrerName, Subject, text};
use crate::render::style::counted;
use crate::render::{self, print};
use crate::repair::{self, Backup, Event, Plan, Policy, Recovery};

/// Repair broken webhooks, CRD conversions and APIServices, and bring back what they blocked; shows a plan and writes a backup first
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  undangle fix --dry-run
  undangle fix apiservice/v1beta1.metrics.k8s.io
  undangle fix mutatingwebhookconfiguration/injector --unblock --yes --backup injector.json

Exit codes: 0 no error is left, 1 errors are left, 2 could not do the job.")]
pub struct Args {
    /// Repair only these webhook configurations, CRDs and APIServices. A webhook's own name will do, and so will
    /// service/NAME for all that call it [default: all]
    #[arg(value_name = "KIND/NAME")]
    objects: Vec<ReferenceName>,

    #[command(flatten)]
    namespace: NamespaceArgs,

    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Carry out the plan without asking
    #[arg(long, short)]
    yes: bool,

    /// A new file for the backup [default: ./undangle-backup-TIME.json]
    #[arg(long, value_name = "FILE")]
    backup: Option<PathBuf>,

    /// How long to wait for the backends that it has let start; 0 checks once
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = duration)]
    timeout: SignedDuration,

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
        let (api, shell, names) =
            (self.cluster.connect().await?, self.cluster.shell(), self.namespace.apply(&self.objects));
        let plan = with_progress(async |progress| Plan::make(&api, &names, self.policy(), progress).await).await;
        let plan = plan.context("nothing was changed")?;
        self.say(&render::repair::plan(&plan, &shell))?;
        let (objects, mut done) = (plan.objects_to_write(), Done::default());
        if objects > 0 && !self.dry_run && self.confirmed(&counted(objects, "object"))? {
            done = self.carry_out(&api, &plan).await?;
        } else if objects > 0 || !plan.items.is_empty() {
            self.say("Nothing was changed.\n")?;
        }
        if self.output == Format::Json {
            print(&render::repair::json(&plan, done.backup.as_deref(), &done.outcomes, &done.events, &shell))?;
        }
        Ok(conclude(&plan, &done))
    }

    async fn carry_out(&self, api: &Api, plan: &Plan) -> anyhow::Result<Done> {
        let (mut done, shell) = (Done::default(), self.cluster.shell());
        let changes: Vec<_> = plan.changes().map(|(_, change)| change.clone()).collect();
        if !changes.is_empty() {
            let path = Backup::save(api, changes, self.backup.clone()).await.context("nothing was changed")?;
            self.say(&format!("Backup: {}\n", text::printable(done.backup.insert(path))))?;
        }
        // An output that has failed must not stop the repair halfway. The last line reports it.
        plan.carry_out(api, |name, outcome| {
            self.say(&render::repair::outcome(name, &outcome).1).ok();
            done.outcomes.push((name.clone(), outcome));
        })
        .await;
        let recover = async |progress: &dyn Fn(String), clear: &dyn Fn(&dyn Fn())| {
            let mut tell = |event| {
                clear(&|| drop(self.say(&render::repair::event(&event, &shell).1)));
                done.events.push(event);
            };
            Recovery::run(api, plan, self.timeout.unsigned_abs(), progress, &mut tell).await
        };
        let up = with_progress_and_output(recover).await;

        let is_closed =
            |item: &repair::Item| item.repaired().all(|(it, how)| how.breaks_a_deadlock() && up.contains(&it.subject));
        let last = match &done.backup {
            Some(_) if done.outcomes.iter().all(|(_, it)| it.was_skipped()) && done.events.is_empty() => {
                "Nothing was changed.\n".into()
            }
            Some(path) if !plan.changes().all(|(item, _)| is_closed(item)) => {
                format!("To undo: {}\n", shell.line(&Program::Undangle.with(&["restore", path])))
            }
            _ => String::new(),
        };
        self.say(&last)?;
        Ok(Done { up: Some(up), ..done })
    }

    fn say(&self, text: &str) -> std::io::Result<()> {
        if self.output == Format::Text { print(text) } else { Ok(()) }
    }

    fn confirmed(&self, objects: &str) -> anyhow::Result<bool> {
        super::options::confirmed(self.yes, &format!("Change {objects}?"), "nothing was changed")
    }
}

#[derive(Default)]
struct Done {
    backup: Option<String>,
    outcomes: Vec<(ReferrerName, repair::Outcome)>,
    events: Vec<Event>,
    /// The references that came back. `None` if the plan was not carried out.
    up: Option<HashSet<Subject>>,
}

fn conclude(plan: &Plan, Done { outcomes, events, up, .. }: &Done) -> Outcome {
    use repair::Outcome::*;
    let (mut errors_left, mut failed) = (plan.leaves_errors(up.as_ref()), 0);
    for event in events {
        failed += usize::from(matches!(event, Event::NotClosed(..)));
        errors_left |= matches!(event, Event::StillDown { cause, open, .. } if cause.does_harm() || !open.is_empty());
    }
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

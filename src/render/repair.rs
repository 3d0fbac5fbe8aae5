//! The output of `fix` and `restore`.

use std::collections::BTreeSet;

use serde_json::json;

use super::shell::fix_flag;
use super::style::{self, counted, paint};
use super::{Shell, json, unverified};
use crate::diagnose::{Diagnosis, State};
use crate::judge::search::Caveat;
use crate::judge::*;
use crate::repair::{Case, CustomResources, Decision, Item, Outcome, Plan, Restored};

/// How many of its missing reads a reference lists.
const READS_SHOWN: usize = 5;

enum Row {
    Text(&'static str, String),
    Run(Command),
}
use Row::{Run, Text};

pub fn plan(plan: &Plan, shell: &Shell) -> String {
    let (references, unverified) = (counted(plan.references, "reference"), unverified::count([&plan.unverified]));
    let reasons = unverified::lines(plan.unverified.0.iter().filter(|it| it.gap != Gap::NotCalled));
    if plan.items.is_empty() {
        return match unverified {
            Some(unverified) => format!("{reasons}No fault found among {references}; {unverified}.\n"),
            None => format!("Nothing to repair among {references}.\n"),
        };
    }
    let mut view = String::new();
    for (item, case @ Case { cause, .. }) in
        plan.items.iter().flat_map(|it| it.cases.iter().map(move |case| (it, case)))
    {
        let detail = cause.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
        let hint = cause.hint.as_ref().map(|hint| format!(". {hint}")).unwrap_or_default();
        let first = Text("cause", format!("{}{detail}{hint} ({})", cause.cause, cause.check));
        let rest = case.chosen().map_or_else(|| left(case, plan), |repair| repaired(item, case, repair));
        view += &format!("{}\n", paint(style::STRONG, &cause.subject));
        let others = case.other_errors().map(|it| Text("also", format!("{} ({})", it.explained_cause(), it.check)));
        for row in [first].into_iter().chain(others).chain(rest) {
            let (colour, label, text) = match row {
                Run(command) => (style::FAINT, "run", shell.line(&command)),
                Text(label @ "repair", text) => (style::GOOD, label, text),
                Text(label @ ("risk" | "left"), text) => (style::WARNING, label, text),
                Text(label, text) => (style::FAINT, label, text),
            };
            view += &format!("  {}  {text}\n", paint(colour, format!("{label:6}")));
        }
        view.push('\n');
    }
    if let Some(rules) = plan.needed_rules() {
        view += &format!("{rules}\n\n");
    }
    let repairs = plan.cases().filter_map(Case::chosen).count();
    let (objects, left) = (counted(plan.changes().count(), "object"), plan.cases().count() - repairs);
    let (repairs, left) = (counted(repairs, "repair"), counted(left, "reference"));
    let unverified = unverified.map(|unverified| format!("; {unverified}")).unwrap_or_default();
    format!("{view}{reasons}Plan: {repairs} in {objects}, {left} left alone{unverified}.\n")
}

/// Notes about the whole object are printed with its last repair.
fn repaired(item: &Item, case: &Case, repair: &Repair) -> Vec<Row> {
    let last = item.repaired().last().is_some_and(|(cause, _)| cause.subject == case.cause.subject);
    let deleted = item.change.as_ref().is_some_and(|change| change.after.is_none());
    let whole =
        if last && deleted && item.name.kind.has_webhooks() { ", and delete the empty configuration" } else { "" };
    let mut rows = vec![Text("repair", format!("{}{whole}", repair.edit)), Text("risk", repair.risk.into())];
    if repair.is_unproven && !case.diagnosis.missing_reads().is_empty() {
        rows.push(Text("risk", "The backend may still exist, because these reads are missing:".into()));
        rows.extend(unread(case.diagnosis.missing_reads()));
    }
    rows.extend(caveats(case).map(|text| Text("note", text)));
    rows.extend(item.change.iter().flat_map(|change| &change.custom_resources).flat_map(saved));
    let takes_a_field = !deleted && repair.edit != Edit::RemoveWebhook;
    if let Some((note, suspend)) =
        case.diagnosis.installed_by.as_ref().filter(|_| last).and_then(|by| puts_back(by, takes_a_field))
    {
        rows.push(Text("note", if suspend.is_some() { note + " To suspend that:" } else { note }));
        rows.extend(suspend.map(Run));
    }
    rows
}

/// Only for a repair that rests on the backend being gone.
fn caveats(case: &Case) -> impl Iterator<Item = String> {
    let removes = case.chosen().is_some_and(|repair| repair.needs.is_none());
    case.diagnosis.caveats().iter().filter(move |_| removes).map(|caveat| match caveat {
        Caveat::Neighbour(workload) => {
            format!("{workload} shares a word with the Service's name, but has its own Service and does not count as the backend.")
        }
        Caveat::HiddenRelease(release) => {
            format!("You may not list Helm's Secrets or ConfigMaps, so undangle cannot tell whether {release} is pending.")
        }
        Caveat::SelectorOnly => "Because of --ignore-near-misses, undangle did not look for a similar Service or \
                                 workload, or for a pending Helm release."
            .into(),
    })
}

fn unread(reads: &[MissingRead]) -> Vec<Row> {
    let mut rows = Vec::from_iter(reads.iter().take(READS_SHOWN).map(|read| Text("", read.message.to_string())));
    if reads.len() > READS_SHOWN {
        rows.push(Text("", format!("and {} more, which -o json lists", reads.len() - READS_SHOWN)));
    }
    rows
}

fn saved(CustomResources { items, unreadable }: &CustomResources) -> Vec<Row> {
    let mut rows = vec![Text("saved", format!("The backup holds {}.", counted(items.len(), "custom resource")))];
    rows.extend(unreadable.iter().map(|one| {
        let place =
            one.namespace.as_ref().map(|name| format!(" in namespace {}", text::name(name))).unwrap_or_default();
        Text("risk", format!("Some custom resources{place} cannot be read, and are not saved: {}", one.error))
    }));
    rows
}

/// How the installer would undo a repair, and the command that prevents it. `None` if only a person would.
fn puts_back(by: &InstalledBy, takes_a_field: bool) -> Option<(String, Option<Command>)> {
    const SCALE: &str = "it may undo this repair. If so, scale that controller to zero first.";
    let conflict = if takes_a_field {
        " Run `undangle restore` before that, or Helm 4 may ask for --force-conflicts."
    } else {
        ""
    };
    // Helm leaves no mark but its field manager on what it installs from `crds/`, and never upgrades that.
    let is_run_by_hand = |manager: &str| {
        ["kubectl", "undangle-restore", "before-first-apply"].iter().any(|tool| manager.starts_with(tool))
            || matches!(manager, "helm" | "oc")
    };
    Some(match by {
        InstalledBy::Helm { .. } => {
            (format!("The next upgrade or rollback of {by} undoes this repair.{conflict}"), None)
        }
        InstalledBy::ArgoCd { application } => (
            format!("{by} undoes this repair at its next sync, or at once if self-heal is on."),
            Some(Program::ArgoCd.with(&["app", "set", application, "--sync-policy", "none"])),
        ),
        InstalledBy::Flux { kind, namespace, name } => (
            format!("{by} undoes this repair when it next corrects drift."),
            Some(Program::Flux.with(&["suspend", &kind.to_ascii_lowercase(), name, "-n", namespace])),
        ),
        InstalledBy::Olm { .. } => (format!("OLM undoes this repair for as long as {by} is installed."), None),
        InstalledBy::Addon => {
            ("The cluster's add-on manager undoes this repair until the add-on is switched off.".into(), None)
        }
        InstalledBy::Owner { .. } => (format!("If a controller runs for its {by}, {SCALE}"), None),
        InstalledBy::Writer(manager) if is_run_by_hand(manager) => return None,
        InstalledBy::Writer(manager) => (format!("If {} still runs, {SCALE}", text::name(manager)), None),
    })
}

/// Why a reference is left alone, and what the user can do next.
fn left(case @ Case { diagnosis, cause, decision, .. }: &Case, plan: &Plan) -> Vec<Row> {
    let fix = |needs: Option<FixFlag>| {
        let mut flags = diagnosis.fix_flags(cause, needs);
        // Dropping a conversion can need both of these.
        let own_flag = cause.repair.as_ref().and_then(|repair| repair.needs);
        let drops_conversion = own_flag.filter(|flag| *flag == FixFlag::DropConversion);
        for flag in drops_conversion.into_iter().chain([FixFlag::IgnoreNearMisses]) {
            if plan.policy.has(flag) && !flags.contains(&flag) {
                flags.push(flag);
            }
        }
        Run(Command::Fix(vec![(&cause.subject).into()], flags))
    };
    let offer = |Repair { edit, needs, risk, .. }: &Repair| {
        let flag = needs.map(fix_flag).unwrap_or_default().concat();
        [Text("or", format!("{flag} would {edit}")), Text("risk", (*risk).into()), fix(*needs)]
    };
    let (own, by_hand) = (cause.repair.as_ref().filter(|repair| repair.suggested), Run(cause.next_command.clone()));
    let needs = own.and_then(|repair| repair.needs);
    let not_now = |reason| vec![Text("left", format!("Not now: {reason}. If you are sure:")), fix(needs)];
    let mut rows = match *decision {
        Decision::TooEarly(_) if needs == Some(FixFlag::Unblock) => {
            return vec![
                Text("left", "Not now: the fault or the object is new. To unblock it at once, name it:".into()),
                fix(needs),
            ];
        }
        Decision::TooEarly(Grace::Starting) if cause.severity() == Severity::Error => {
            not_now("it broke a moment ago, and whoever changed it may be about to repair it")
        }
        Decision::TooEarly(Grace::Starting) => not_now("its Service may still be starting"),
        Decision::TooEarly(Grace::NewNamespace) => {
            not_now("the Service's namespace is new, so an install or a restore may be under way")
        }
        Decision::TooEarly(Grace::JustWritten) => {
            not_now("it was written a moment ago, so an install may be under way")
        }
        Decision::BlocksNothing => {
            let reason = format!("Its failurePolicy is Ignore, so it blocks nothing. {}", cause.advice);
            return vec![Text("left", reason), by_hand];
        }
        Decision::ChangedMeanwhile => return not_now("it changed while the plan was made"),
        Decision::HasFinalizer => {
            let reason = "No repair is safe. The object has a finalizer, so a deletion would leave it in force, and could not be undone.";
            return vec![Text("left", reason.into()), by_hand];
        }
        Decision::Needs(FixFlag::DropConversion) => vec![Text("left", reinstall(case))],
        Decision::Unproven => {
            let reason = "Nothing proves that the backend is gone, because these reads are missing:";
            let advice = match case.needed_reads().iter().all(|read| read.lacks.is_some()) {
                true => "Get the permissions that are listed below, and run fix again.",
                false => "Run fix again once these reads work.",
            };
            let mut rows = vec![Text("left", reason.into())];
            rows.extend(unread(case.needed_reads()));
            rows.push(Text("", advice.into()));
            rows
        }
        _ => vec![Text("left", reason_to_leave(case)), by_hand],
    };
    if let (Decision::Needs(flag), Some(repair)) =
        (decision, own.filter(|repair| repair.needs != Some(FixFlag::Unblock)))
    {
        rows.extend(offer(repair));
        if *flag == FixFlag::DropConversion {
            return rows;
        }
    }
    if cause.subject.kind == Kind::Crd
        && *decision == Decision::NoSafeRepair
        && plan.policy.has(FixFlag::DropConversion)
    {
        let limit = "--drop-conversion applies only once the Service or its workload is deleted, because it can lose data permanently.";
        rows.push(Text("note", limit.into()));
    }
    // The flag does not override a workload that the Service selects.
    let is_selected = matches!(diagnosis.backing, Backing::Exists { .. });
    if (diagnosis.has_look_alike() && !is_selected) || *decision == Decision::Unproven {
        rows.extend([
            Text("or", "If you know that this backend is gone for good:".into()),
            fix(Some(FixFlag::IgnoreNearMisses)),
        ]);
    }
    rows.extend(cause.unblock_by_name().filter(|_| !matches!(decision, Decision::TooEarly(_))).iter().flat_map(offer));
    rows
}

fn reason_to_leave(Case { diagnosis, cause, decision, .. }: &Case) -> String {
    match decision {
        Decision::Needs(FixFlag::Retarget) if cause.repair.iter().any(|repair| repair.suggested) => {
            "The reference may only be misspelt. To correct it by hand:".into()
        }
        _ if cause.hint.is_some() && diagnosis.has_look_alike() => {
            "Another Service has a similar name, and nothing shows whether the reference should point at it.".into()
        }
        _ => format!("No repair is safe by default. {}", cause.advice),
    }
}

fn reinstall(Case { diagnosis, .. }: &Case) -> String {
    let from = diagnosis.installed_by.iter().filter(|by| !matches!(by, InstalledBy::Writer(_)));
    let from: String = from.map(|installer| format!(", which came with {installer}")).collect();
    format!("To lose nothing, reinstall the operator that serves the conversion{from}.")
}

/// Its name in JSON, and its line of text.
pub fn outcome(name: &ReferrerName, outcome: &Outcome) -> (&'static str, String) {
    let (id, colour, word, rest) = match outcome {
        Outcome::Changed => ("changed", style::GOOD, "Changed", name.to_string()),
        Outcome::Deleted => ("deleted", style::GOOD, "Deleted", name.to_string()),
        Outcome::Needless => ("needless", style::GOOD, "Skipped", format!("{name}: it needs no repair any more")),
        Outcome::Outdated => (
            "outdated",
            style::WARNING,
            "Skipped",
            format!("{name}: it or its backend has changed since the plan was made; run fix again"),
        ),
        Outcome::Failed(error) => ("failed", style::ERROR, "Failed", format!("to change {name}: {error:#}")),
        Outcome::Undone(by) => {
            ("undone", style::ERROR, "Undone:", format!("{name} was put back by {by}; suspend that, and run fix again"))
        }
        Outcome::StillBroken(it) => {
            ("still-broken", style::ERROR, "Still broken:", format!("{}: {} ({})", it.subject, it.cause, it.check))
        }
        Outcome::Unverified(error) => ("unverified", style::ERROR, "Unverified:", format!("{name}: {error:#}")),
    };
    (id, format!("{} {rest}\n", paint(colour, word)))
}

pub fn json(plan: &Plan, backup: Option<&str>, outcomes: &[(ReferrerName, Outcome)], shell: &Shell) -> String {
    let case = |case: &Case| {
        let unblock = case.cause.unblock_by_name().filter(|_| plan.policy.named);
        let own = case.diagnosis.suggested_repair(&case.cause).filter(|_| case.decision != Decision::BlocksNothing);
        let repair = case.chosen().or(own).or(unblock.as_ref());
        let decision = match case.decision {
            Decision::Repair => "repair",
            Decision::Needs(_) if repair.is_none() => "no-safe-repair",
            Decision::NoSafeRepair if repair.is_some() => "needs-flag",
            Decision::NoSafeRepair | Decision::BlocksNothing | Decision::Unproven | Decision::HasFinalizer => {
                "no-safe-repair"
            }
            Decision::Needs(_) => "needs-flag",
            Decision::TooEarly(_) => "within-grace",
            Decision::ChangedMeanwhile => "outdated",
        };
        let missing = Vec::from_iter(case.diagnosis.missing_reads().iter().map(|read| &*read.message));
        let (notes, others) = (Vec::from_iter(caveats(case)), Vec::from_iter(case.other_errors().map(json::common)));
        json::merged([
            json::diagnosis(&case.diagnosis, &case.cause, repair, shell),
            json!({"decision": decision}),
            json!((!missing.is_empty()).then(|| json!({"missingReads": missing}))),
            json!((!notes.is_empty()).then(|| json!({"notes": notes}))),
            json!((!others.is_empty()).then(|| json!({"otherErrors": others}))),
        ])
    };
    let result = |(name, one): &(ReferrerName, Outcome)| {
        let (id, line) = outcome(name, one);
        let message = anstream::adapter::strip_str(line.trim_end()).to_string();
        json!({"kind": name.kind, "name": name.name, "result": id, "message": message})
    };
    let (findings, results) = (Vec::from_iter(plan.cases().map(case)), Vec::from_iter(outcomes.iter().map(result)));
    json::pretty(&json::merged([
        json!({"findings": findings, "references": plan.references, "backup": backup, "results": results}),
        json!(plan.needed_rules().map(|rules| json!({"neededRules": rules}))),
        json!((!plan.unverified.0.is_empty()).then(|| json!({"unverified": unverified::json(&plan.unverified)}))),
    ]))
}

pub fn restored(object: &ReferrerName, restored: &anyhow::Result<Restored>, dry_run: bool) -> String {
    let good = |done: &str, planned: &str| paint(style::GOOD, if dry_run { planned } else { done });
    match restored {
        Ok(Restored::Created) => format!("{} {object}\n", good("Created", "Would create")),
        Ok(Restored::Updated) => format!("{} {object}\n", good("Restored", "Would restore")),
        Ok(Restored::UpdatedWithoutBundle) => format!(
            "{} {object} without its caBundle, which the API server refuses because it holds no certificate\n",
            good("Restored", "Would restore")
        ),
        Ok(Restored::AlreadyThere) => format!("Unchanged {object}: it is as in the backup\n"),
        Ok(Restored::Finished) => format!("Skipped {object}: it was being deleted, and is gone now\n"),
        Err(error) => format!("{} {object}: {error:#}\n", paint(style::ERROR, "Not restored:")),
    }
}

/// Lines on the references of a restored object with which an outage is back, or may be.
pub fn still_broken(diagnoses: &[Diagnosis]) -> String {
    let warning = |diagnosis: &Diagnosis| match diagnosis.state() {
        State::Broken(cause) => cause.does_harm().then(|| format!("{}, so {}", cause.explained_cause(), cause.effect)),
        State::Unverified(why) => Some(why.to_string()),
        State::Works(_) => None,
    };
    let warnings = BTreeSet::from_iter(diagnoses.iter().filter_map(warning));
    warnings.iter().map(|warning| format!("  {} {warning}\n", paint(style::WARNING, "warning:"))).collect()
}

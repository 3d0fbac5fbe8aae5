//! What the plan says about one broken reference.

use std::collections::BTreeSet;

use super::installers::puts_back;
use crate::judge::search::Caveat;
use crate::judge::*;
use crate::render::shell::fix_flag;
use crate::render::style::counted;
use crate::repair::{Case, CustomResources, Decision, Item, Plan};

/// How many of its missing reads a reference lists.
const READS_SHOWN: usize = 5;

#[derive(Clone, PartialEq, Eq)]
pub enum Row {
    Text(&'static str, String),
    Run(Command),
}
use Row::{Run, Text};

pub fn cause(Case { cause, .. }: &Case) -> Row {
    let detail = cause.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
    let hint = cause.hint.as_ref().map(|hint| format!(". {hint}")).unwrap_or_default();
    Text("cause", format!("{}{detail}{hint} ({})", cause.cause, cause.check))
}

/// The cause has told of a deadlock already.
pub fn other_errors(case: &Case) -> impl Iterator<Item = Row> {
    let others = case.other_errors().filter(|finding| finding.check != Check::SelfDeadlock);
    others.map(|it| Text("also", format!("{} ({})", it.explained_cause(), it.check)))
}

pub fn action(item: &Item, case: &Case, plan: &Plan) -> Vec<Row> {
    case.chosen().map_or_else(|| left(case, plan), |repair| repaired(item, case, repair))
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
    if case.precaution().is_some() {
        let note = "until you restore it, so that its pods can start even if an upgrade or a sync sets Fail again.";
        rows.push(Text("note", format!("It also gets the matchCondition {OWN_PODS_CONDITION} {note}")));
    }
    if repair.breaks_a_deadlock() {
        rows.extend(still_blocks(case));
    }
    let installer = case.diagnosis.installed_by.as_ref().filter(|_| last);
    if let Some((note, command)) = installer.and_then(|by| puts_back(by, item, repair)) {
        rows.push(Text("note", note));
        rows.extend(command.map(Run));
    }
    rows
}

fn still_blocks(Case { diagnosis, .. }: &Case) -> Vec<Row> {
    let mut rows = Vec::new();
    let refused =
        Vec::from_iter(diagnosis.still_refused.rollback.iter().chain(&diagnosis.still_refused.others).cloned());
    if !refused.is_empty() {
        rows.push(Text("note", format!("Until it answers, it still refuses: {}.", refused.join("; "))));
    }
    let is_outside = |it: &&Blocker| diagnosis.deadlock.iter().all(|all| !all.contains(&(&it.webhook).into()));
    for Blocker { webhook, step, .. } in diagnosis.blocked_by.iter().filter(is_outside) {
        rows.push(Text("note", format!("{webhook} is broken too, and also blocks {}.", step.words())));
    }
    rows
}

/// Only for a repair that rests on the backend being gone.
pub fn caveats(case: &Case) -> impl Iterator<Item = String> {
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
        Decision::NoSafeRepair if cause.is_of_control_plane => {
            let reason = format!("Not repaired: the fault is in the control plane's network. {}", cause.advice);
            let way_out =
                "If a webhook blocks that repair, `undangle fix KIND/NAME --unblock` opens only the one that you name.";
            return vec![Text("left", reason), by_hand, Text("note", way_out.into())];
        }
        Decision::BlocksNothing => {
            let reason = format!("Its failurePolicy is Ignore, so it blocks nothing. {}", cause.advice);
            return vec![Text("left", reason), by_hand];
        }
        Decision::ComesBack => {
            return vec![Text("repair", "make its controller try again, and wait until it answers".into())];
        }
        Decision::NeedsOthers => {
            return vec![Text("left", "Its deadlock passes through other webhooks too. To break it:".into()), by_hand];
        }
        Decision::NotNamed => {
            let all = plan.items.iter().map(|item| item.name.clone()).collect::<BTreeSet<_>>().into_iter().collect();
            let reason = "You did not name it, but it is broken too, and fails the same requests. To include it:";
            return vec![Text("left", reason.into()), Run(Command::Fix(all, plan.policy.flags.clone()))];
        }
        Decision::Unreadable(error) => return vec![Text("left", format!("Not repaired: {error}."))],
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
    let is_selected = matches!(diagnosis.workload_status, WorkloadStatus::Exists { .. });
    if (diagnosis.has_near_miss() && !is_selected) || *decision == Decision::Unproven {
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
        _ if cause.hint.is_some() && diagnosis.has_near_miss() => {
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

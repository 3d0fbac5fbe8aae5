//! `fix -o json`.

use serde_json::{Value, json};

use super::rows::caveats;
use super::{event, outcome};
use crate::judge::ReferrerName;
use crate::render::{Shell, json, unverified, victims};
use crate::repair::{Case, Decision, Event, Outcome, Plan};

pub fn json(
    plan: &Plan,
    backup: Option<&str>,
    outcomes: &[(ReferrerName, Outcome)],
    events: &[Event],
    shell: &Shell,
) -> String {
    let case = |case: &Case| {
        let unblock = case.cause.unblock_by_name().filter(|_| plan.policy.named);
        let own = case.diagnosis.suggested_repair(&case.cause).filter(|_| case.decision != Decision::BlocksNothing);
        let repair = case.chosen().or(own).or(unblock.as_ref());
        let decision = match case.decision {
            Decision::Repair => "repair",
            Decision::ComesBack => "wait",
            Decision::NeedsOthers | Decision::NotNamed => "not-named",
            Decision::Needs(_) if repair.is_none() => "no-safe-repair",
            Decision::NoSafeRepair if repair.is_some() => "needs-flag",
            Decision::NoSafeRepair
            | Decision::BlocksNothing
            | Decision::Unproven
            | Decision::HasFinalizer
            | Decision::Unreadable(_) => "no-safe-repair",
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
        json!({"kind": name.kind, "name": name.name, "result": id, "message": message(&line)})
    };
    let (findings, results) = (Vec::from_iter(plan.cases().map(case)), Vec::from_iter(outcomes.iter().map(result)));
    let recovery =
        events.iter().map(|it| event(it, shell)).map(|(id, text)| json!({"result": id, "message": message(&text)}));
    let workloads = plan.retries.iter().chain(&plan.blocked).map(victims::json);
    json::pretty(&json::merged([
        json!({"findings": findings, "references": plan.references, "backup": backup, "results": results}),
        json::unless_empty("workloads", workloads.collect()),
        json::unless_empty("recovery", recovery.collect()),
        json!(plan.needed_rules().map(|rules| json!({"neededRules": rules}))),
        json::unless_empty("unverified", unverified::json(&plan.unverified)),
    ]))
}

/// Without colours, and on one line.
pub(super) fn message(lines: &str) -> Value {
    json!(Vec::from_iter(anstream::adapter::strip_str(lines).to_string().split_whitespace()).join(" "))
}

//! `left-unblocked`: what `fix` opened has not been closed again.

use super::definition::{ReferenceTest, Test};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "The webhook is still as `fix` or self-repair opened it",
    runs_in: &[Stage::Audit, Stage::Scan],
    severity: Some(Severity::Warning),
    part: Part::Settings,
    needs: &[],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: None,
        repair: |_| None,
        next_command: |route| Program::Undangle.with(&["restore", &ReferrerName::from(route.referrer).argument()]),
    }),
};

fn find(route: &Route) -> Option<Finding> {
    match route.reference.unblocked.as_deref() {
        Some(unblocked) if unblocked.self_repair => Some(by_self_repair(route, unblocked)),
        _ => by_fix(route),
    }
}

fn by_self_repair(route: &Route, unblocked: &Unblocked) -> Finding {
    let cause = format!("self-repair set it to Ignore at {}, because its backend was gone", unblocked.time);
    let advice = "It is set to Fail again once its Service has a ready endpoint, if self-repair is still on. If the \
                  backend is gone for good, delete the webhook.";
    let finding = route.finding(Check::LeftUnblocked, cause, advice);
    let finding = finding.risk("the requests that it matches are admitted unchecked");
    let next_command = match route.works {
        Some(false) => Command::Fix(vec![route.referrer.into()], Vec::new()),
        _ => finding.next_command.clone(),
    };
    Finding { since: Some(unblocked.time), next_command, ..finding }
}

fn by_fix(route: &Route) -> Option<Finding> {
    let (cause, since, effect, undo) = match route.reference.unblocked.as_deref() {
        Some(unblocked) => (
            format!("`undangle fix --unblock` changed it at {}", unblocked.time),
            Some(unblocked.time),
            "requests that this webhook does not answer in time are admitted unchecked",
            format!("set it back to {}", earlier_values(unblocked)),
        ),
        None if route.reference.spares_own_pods => (
            format!("it has the matchCondition {OWN_PODS_CONDITION} that `undangle fix` added"),
            route.scope.and_then(|scope| Some(scope.own_pods.as_ref()?.time)).or(route.referrer.written),
            "this webhook is not applied to its own pods, or to what a new node needs",
            "remove that condition".into(),
        ),
        None => return None,
    };
    let restore = format!("run `undangle restore` on this configuration, or {undo}");
    let (state, advice) = match route.works {
        Some(true) => (", and its backend answers again", format!("Now {restore}.")),
        Some(false) => ("", format!("Repair its backend, and then {restore}.")),
        None => ("", format!("Once `undangle scan` finds that its backend answers, {restore}.")),
    };
    Some(Finding { since, ..route.finding(Check::LeftUnblocked, cause + state, advice).risk(effect) })
}

fn earlier_values(Unblocked { failure_policy, timeout_seconds, .. }: &Unblocked) -> String {
    let policy = failure_policy.iter().map(|policy| format!("failurePolicy: {}", text::name(policy)));
    Vec::from_iter(policy.chain(timeout_seconds.map(|it| format!("timeoutSeconds: {it}")))).join(" and ")
}

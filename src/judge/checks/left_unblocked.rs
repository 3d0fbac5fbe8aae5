//! `left-unblocked`: what `fix --unblock` changed has not been put back.

use super::definition::{ReferenceTest, Test};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "The webhook is still as `fix --unblock` left it",
    runs_in: &[Stage::Audit, Stage::Scan],
    severity: Some(Severity::Warning),
    part: Part::Settings,
    needs: &[],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: None,
        repair: |_| None,
        next_command: |route| route.edit_referrer(),
    }),
};

fn find(route: &Route) -> Option<Finding> {
    let Unblocked { time, failure_policy, timeout_seconds, .. } = route.reference.unblocked.as_deref()?;
    let policy = failure_policy.iter().map(|policy| format!("failurePolicy: {}", text::name(policy)));
    let before = Vec::from_iter(policy.chain(timeout_seconds.map(|it| format!("timeoutSeconds: {it}")))).join(" and ");
    let restore = format!("run `undangle restore` on the backup of that fix, or set it back to {before}");
    let (state, advice) = match route.works {
        Some(true) => (", and its backend answers again", format!("Now {restore}.")),
        Some(false) => ("", format!("Repair its backend, and then {restore}.")),
        None => ("", format!("Once `undangle scan` finds that its backend answers, {restore}.")),
    };
    let finding =
        route.finding(Check::LeftUnblocked, format!("`undangle fix --unblock` changed it at {time}{state}"), advice);
    Some(Finding {
        since: Some(*time),
        ..finding.risk("requests that this webhook does not answer in time are admitted unchecked")
    })
}

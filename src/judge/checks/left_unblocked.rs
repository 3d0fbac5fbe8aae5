//! `left-unblocked`: what `fix --unblock` changed has not been put back.

use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "The webhook is still as `fix --unblock` left it",
    runs_in: &[Stage::Audit, Stage::Scan],
    severity: Some(Severity::Warning),
    part: Part::Settings,
    test,
    unchecked: |_| None,
    repair: |_| None,
    next_command: |route| route.edit_referrer(),
};

fn test(route: &Route) -> Option<Finding> {
    let Unblocked { time, check, failure_policy, timeout_seconds } = route.reference.unblocked.as_deref()?;
    let policy = failure_policy.iter().map(|policy| format!("failurePolicy: {}", text::name(policy)));
    let before = Vec::from_iter(policy.chain(timeout_seconds.map(|it| format!("timeoutSeconds: {it}")))).join(" and ");
    let restore = format!("run `undangle restore` on the backup of that fix, or set it back to {before}");
    let mut causes = Check::of(Stage::Scan).filter(|other| other.definition().part <= Part::Certificate);
    let is_down = causes.any(|other| other.test(route).is_some_and(|finding| finding.calls_fail));
    let is_ready = route.port.is_some_and(|port| port.endpoints == Endpoints::Ready) && !is_down;
    let lacked_endpoints = check.parse().is_ok_and(|check: Check| check.definition().part == Part::Service);
    let (state, advice) = match route.probe() {
        Some(probe) if is_ready && probe.all_answered() => {
            (", and its backend answers again", format!("Now {restore}."))
        }
        None if is_ready && lacked_endpoints => (", and its backend is ready again", format!("Now {restore}.")),
        None if is_ready => ("", format!("Once `undangle scan --probe` finds that its backend answers, {restore}.")),
        _ => ("", format!("Repair its backend, and then {restore}.")),
    };
    let finding =
        route.finding(Check::LeftUnblocked, format!("`undangle fix --unblock` changed it at {time}{state}"), advice);
    Some(Finding {
        since: Some(*time),
        ..finding.risk("requests that this webhook does not answer in time are admitted unchecked")
    })
}

//! `calls-failing`: the API server's own calls to the backend fail, and no other check explains that.

use std::time::Duration;

use super::definition::{ReferenceTest, Test};
use super::{control_plane, no_endpoints, unreachable};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "The API server's own calls to the backend fail",
    runs_in: &[Stage::Audit, Stage::Scan],
    severity: Some(Severity::Error),
    part: Part::Connection,
    needs: &[Need::RealCall, Need::Counters],
    test: Test::OfReference(ReferenceTest { find, doubt: Some(doubt), repair: |_| None, next_command }),
};

/// A call that fails because the `caBundle` cannot be parsed is counted with status 500, and takes less than this.
const WITHOUT_A_CONNECTION: Duration = Duration::from_millis(1);

fn find(route: &Route) -> Option<Finding> {
    route.failed_call().map(|call| failed_real_call(route, call)).or_else(|| counted(route))
}

fn failed_real_call(route: &Route, call: &FailedCall) -> Finding {
    let (failure, pods_answer) = (call.failure(), route.answers_probes());
    let advice = match failure {
        _ if route.reference.url.is_some() => {
            "Check that the server at that URL runs, and that the API server can reach it."
        }
        Failure::Timeout if pods_answer && route.scope.is_some() => {
            "Its pods answer a probe in time, so its handler may be slower than timeoutSeconds: read their logs, and \
             check their CPU limit. If the call never arrives there, check the route to the Service's cluster IP."
        }
        Failure::NotReady => "If its endpoints have just changed, the API server may not know yet: try again.",
        Failure::Refused => "Check that its pods listen on the Service's targetPort.",
        Failure::DialTimeout | Failure::Timeout => {
            "Check that its pods listen on the Service's targetPort, and that no firewall or NetworkPolicy blocks it."
        }
        Failure::Other => {
            "undangle does not know this error. The pods' logs show whether the call arrives; if it does not, the fault \
             is between the API server and the pods."
        }
        Failure::Path => "Check that the path in the reference is one that the backend serves.",
        _ => "Read its pods' logs.",
    };
    let cause = format!("the API server's calls to {} are failing", route.backend_name());
    let counts = route.evidence.failed_calls.get(&route.subject()).filter(|calls| calls.same_named.is_empty());
    let counts = counts.map(|calls| format!("; {}", figures(&calls.tally, calls.period))).unwrap_or_default();
    let detail = Some(Detail::Explains(format!("{} failed: {}{counts}", call.request, call.error)));
    let finding = Finding { detail, ..route.finding(Check::CallsFailing, cause, advice) };
    let finding = match failure {
        Failure::Timeout | Failure::DialTimeout => unreachable::hanging_for(route.timeout(), finding),
        _ => finding,
    };
    let is_unrouted = pods_answer && matches!(failure, Failure::Refused | Failure::DialTimeout);
    let unrouted = || (&UNROUTED_CLUSTER_IP, call.error.rsplit(": ").next().unwrap_or_default().into());
    match Cause::of(&call.error).or_else(|| is_unrouted.then(unrouted)) {
        // A proxy may well be the right way to a host outside the cluster.
        Some((cause, _)) if cause.failure == Failure::ControlPlane && !route.reference.names_a_service() => finding,
        Some(cause) => control_plane::explained(route, finding, cause),
        None => control_plane::or_shared(route, finding),
    }
}

fn next_command(route: &Route) -> Command {
    if route.service.is_some() { no_endpoints::next_command(route) } else { route.edit_referrer() }
}

fn counted(route: &Route) -> Option<Finding> {
    let (FailedCalls { tally, period, .. }, others) = unexplained(route)?;
    let (what, since, afterwards) = match *period {
        Period::Recent { failing_since, .. } => ("are failing", failing_since, ""),
        Period::SinceStart(_) if route.evidence.is_said_to_fail => {
            let agrees = is_counted_as_failing(route) && tally.counts.failed >= Tally::REPEATED;
            agrees.then_some(("have mostly failed", None, ""))?
        }
        // Totals prove that the last call failed only if every call did.
        Period::SinceStart(_) if tally.counts.answered == 0 && tally.may_be_the_handler() => {
            let afterwards = " After a repair, the next successful call clears this.";
            (!may_be_from_before_its_bundle(route, tally)).then_some(("have all failed", None, afterwards))?
        }
        Period::SinceStart(_) => return None,
    };
    // The figures are not in the cause, because the audit sends a new Event when a cause changes.
    let cause = format!("the API server's calls to {} {what}", route.backend_name());
    let finding = route.finding(Check::CallsFailing, cause, [advice(tally), afterwards].concat());
    let detail = Some(Detail::Explains(figures(tally, *period)));
    let mut finding = Finding { since, detail, is_undated: matches!(period, Period::SinceStart(_)), ..finding };
    if tally.mostly_times_out() {
        // The audit does not know `timeoutSeconds`.
        let mean = Duration::from_secs(tally.time.as_secs() / tally.counts.calls.max(1)).max(SHORT_TIMEOUT);
        finding = unreachable::hanging_for(route.scope.map_or(mean, |scope| scope.timeout), finding);
    }
    if let Some(other) = others.first() {
        let Subject { kind, name, .. } = &other.subject;
        let cause = format!(
            "the API server's calls to this webhook, or to the one of the same name in {kind} {}, {what}",
            text::name(name)
        );
        let effect = format!("if it is this one, {}", finding.effect);
        return Some(Finding { cause, ..finding.risk(effect) });
    }
    let some = if tally.counts.answered > 0 { "at times " } else { "" };
    Some(Finding { effect: format!("{some}{}", finding.effect), ..finding })
}

/// The failed calls that may be this reference's and have no known cause, with the webhooks of the same name and
/// another backend that may have had them instead.
fn unexplained<'a>(route: &Route<'a>) -> Option<(&'a FailedCalls, Vec<&'a SameNamedWebhook>)> {
    let calls = route.evidence.failed_calls.get(&route.subject())?;
    let Counts { failed, failed_open, .. } = calls.tally.counts;
    let fits = |fails_open| if fails_open { failed_open > 0 } else { failed > failed_open };
    let others: Vec<_> = calls.same_named.iter().filter(|other| fits(other.fails_open)).collect();
    let explains = |SameNamedWebhook { subject, .. }: &&SameNamedWebhook| {
        let referrer = route.evidence.referrers.iter().find(|it| it.kind == subject.kind && it.name == subject.name);
        let found = referrer.and_then(|referrer| Some((referrer, referrer.reference(subject.webhook.as_deref())?)));
        found.is_some_and(|(referrer, own)| is_broken(&Route::new(referrer, own, route.evidence, route.now)))
    };
    let is_anothers = !others.is_empty()
        && (!fits(route.reference.fails_open) || route.answers_a_real_call() || others.iter().any(explains));
    // `fix --unblock` has dealt with those.
    let is_known = route.reference.unblocked.is_some() && matches!(calls.period, Period::SinceStart(_));
    (!is_anothers && !is_known)
        .then(|| (calls, others.into_iter().filter(|other| other.backend != route.reference.backend).collect()))
}

/// A chart that starts with a placeholder in its `caBundle` has such failures, and is healthy once the CA is written.
fn may_be_from_before_its_bundle(route: &Route, tally: &Tally) -> bool {
    route.referrer.live.was_changed && tally.counts.answered == 0 && tally.usual_status() == Some(500)
}

/// Whether most calls have failed since the API server started, in a way that nothing newer rules out.
pub fn is_counted_as_failing(route: &Route) -> bool {
    let Some((FailedCalls { tally, .. }, _)) = unexplained(route) else { return false };
    tally.counts.failed >= tally.counts.answered
        && (tally.may_be_the_handler()
            || !route.answers_probes()
            || (may_be_dropped(tally) && tally.counts.failed >= Tally::REPEATED))
        && !may_be_from_before_its_bundle(route, tally)
}

/// A handler that drops the connection or answers nonsense is counted just as a refused connection is. Only calls that
/// ended before any connection could be made rule that out.
fn may_be_dropped(tally: &Tally) -> bool {
    tally.counts.failed / 10 >= tally.counts.answered && !reached_no_pod(tally)
}

fn reached_no_pod(tally: &Tally) -> bool {
    tally.time.as_secs_f64() < WITHOUT_A_CONNECTION.as_secs_f64() * tally.counts.calls as f64
}

fn is_broken(route: &Route) -> bool {
    let mut others = Check::of(Stage::Scan).filter(|check| check.can_explain_failed_calls());
    route.failed_call().is_some() || others.any(|check| check.test(route).is_some_and(|finding| finding.calls_fail))
}

fn figures(tally: &Tally, period: Period) -> String {
    let Counts { calls, failed, failed_open, .. } = tally.counts;
    let when = match period {
        Period::SinceStart(start) => format!("since the API server started at {start:.0}"),
        Period::Recent { length, .. } => format!("in the last {} s", length.as_secs().max(1)),
    };
    let how = match tally.usual_status() {
        Some(status) => format!(", with status {status}"),
        None if tally.mostly_times_out() => ", probably by timing out".into(),
        None => String::new(),
    };
    let open = if failed_open > 0 { format!("; {failed_open} failed open") } else { String::new() };
    // The API server does not add to all its counters at the same instant.
    format!("{failed} of {} failed {when}{how}{open}", calls.max(failed))
}

fn advice(tally: &Tally) -> &'static str {
    match tally.usual_status() {
        Some(401 | 403) => "Check that the backend, and any proxy or sidecar before it, lets the API server in.",
        Some(300..=399 | 404 | 405) => "Check that the path in the reference is one that the backend serves.",
        Some(_) => "Read its pods' logs.",
        None if tally.mostly_times_out() => {
            "Read its pods' logs, and check their CPU limit and that no firewall or NetworkPolicy drops the calls."
        }
        None => "Read its pods' logs. The API server's log has each call's error.",
    }
}

/// A clause on counted failures that give no finding, because they may be old.
pub fn undated(route: &Route) -> Option<String> {
    let (calls, others) = unexplained(route).filter(|_| find(route).is_none())?;
    let shared = if others.is_empty() { "" } else { ", counted together with other webhooks of this name" };
    Some(format!(
        "the API server has counted failed calls ({}{shared}), and does not record whether they are recent",
        figures(&calls.tally, calls.period)
    ))
}

fn doubt(route: &Route) -> Option<Unchecked> {
    let (reason, gap) = match route.real_call() {
        Some(call @ RealCall::FailedOnMadeUpObject(_)) => (call.why_it_proves_nothing()?, Gap::Ambiguous),
        Some(RealCall::Stalled(reason)) => (reason.clone(), Gap::NotYet),
        _ => doubt_from_counts(route)?,
    };
    Some(route.unchecked(Check::CallsFailing, reason, gap))
}

fn doubt_from_counts(route: &Route) -> Option<(String, Gap)> {
    let (FailedCalls { tally, .. }, _) = unexplained(route)?;
    let Some(clause) = undated(route) else {
        return Some(("calls to it, or to a webhook of the same name, are failing".into(), Gap::Ambiguous));
    };
    let is_old = may_be_from_before_its_bundle(route, tally) && reached_no_pod(tally);
    let gap = match tally.may_be_the_handler() && tally.fails_often() {
        true if !is_old => Gap::Ambiguous,
        false if may_be_dropped(tally) && tally.counts.failed > 1 => Gap::Ambiguous,
        _ if tally.counts.answered == 0 => Gap::Minor,
        _ => return None,
    };
    Some((format!("{clause}; to find out, repeat a request and pipe its error into `undangle why -`"), gap))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::sample::*;

    /// What the sample's webhook gets beside one of the same name, whose Service is `other`.
    fn beside(other: Known<Service>, fails_open: bool, failed_open: u64) -> Option<Severity> {
        let backend = Backend { service: ServiceName::new("shop", "other"), port: 443 };
        let mut evidence = evidence(&service(), &[]);
        evidence.services.insert(backend.service.clone(), other);
        let references = vec![Reference { backend, fails_open, ..reference() }];
        evidence.referrers = vec![referrer(), Referrer { name: "other".into(), references, ..referrer() }];
        let subject = referrer().subject(&reference());
        let calls = FailedCalls {
            tally: Tally { counts: Counts { calls: 9, answered: 4, failed: 5, failed_open }, ..Tally::default() },
            period: Period::Recent { length: clock().grace, failing_since: None },
            same_named: SameNamedWebhooks::among(&evidence.referrers).of(&subject),
        };
        evidence.failed_calls.insert(subject, calls);
        run(Check::CallsFailing, &referrer(), &reference(), &evidence).map(|finding| finding.severity())
    }

    #[test]
    fn failures_without_a_status_leave_it_unverified_unless_they_reached_no_pod() {
        let gap = |failed, micros_each| {
            let counts = Counts { calls: failed, answered: 0, failed, failed_open: 0 };
            let tally = Tally { counts, time: Duration::from_micros(failed * micros_each), ..Tally::default() };
            let calls = FailedCalls { tally, period: Period::SinceStart(days_from_now(-1)), same_named: Vec::new() };
            let mut evidence = evidence(&service(), &[]);
            evidence.failed_calls.insert(referrer().subject(&reference()), calls);
            doubt(&Route::new(&referrer(), &reference(), &evidence, clock().now)).map(|why| why.gap)
        };
        assert_eq!([gap(8, 4000), gap(8, 200), gap(1, 4000)], [Gap::Ambiguous, Gap::Minor, Gap::Minor].map(Some));
    }

    #[test]
    fn of_two_webhooks_with_one_name_only_a_certain_one_gets_an_error() {
        let ready = || Known::Present(service());
        assert_eq!(beside(ready(), false, 0), Some(Severity::Warning));
        assert_eq!(beside(Known::Missing, false, 0), None);
        assert_eq!(beside(ready(), true, 5), None);
        assert_eq!(beside(ready(), true, 0), Some(Severity::Error));
    }
}

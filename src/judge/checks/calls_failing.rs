//! `calls-failing`: the API server counts failed calls to the backend, and no other check explains them.

use std::time::Duration;

use super::{no_endpoints, unreachable};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "The API server's own metrics show that its calls to the backend fail",
    runs_in: &[Stage::Audit, Stage::Scan],
    severity: Some(Severity::Error),
    part: Part::Connection,
    test,
    unchecked,
    repair: |_| None,
    next_command: no_endpoints::next_command,
};

fn test(route: &Route) -> Option<Finding> {
    let (FailedCalls { tally, period, .. }, rivals) = unexplained(route)?;
    let (what, since, afterwards) = match *period {
        Period::Recent { failing_since, .. } => ("are failing", failing_since, ""),
        // Totals prove that the last call failed only if every call did.
        Period::SinceStart(_) if tally.counts.answered == 0 && tally.may_be_the_handler() => {
            ("have all failed", None, " After a repair, the next successful call clears this.")
        }
        Period::SinceStart(_) => return None,
    };
    // The figures are not in the cause, because the audit sends a new Event when a cause changes.
    let cause = format!("the API server's calls to Service {} {what}", route.name);
    let finding = route.finding(Check::CallsFailing, cause, [advice(tally), afterwards].concat());
    let detail = Some(Detail::Explains(figures(tally, *period)));
    let mut finding = Finding { since, detail, ..finding };
    if tally.mostly_times_out() {
        // The audit does not know `timeoutSeconds`.
        let mean = Duration::from_secs(tally.time.as_secs() / tally.counts.calls.max(1)).max(SHORT_TIMEOUT);
        finding = unreachable::hanging_for(route.scope().map_or(mean, |scope| scope.timeout), finding);
    }
    if let Some(rival) = rivals.first() {
        let Subject { kind, name, .. } = &rival.subject;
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
fn unexplained<'a>(route: &Route<'a>) -> Option<(&'a FailedCalls, Vec<&'a Namesake>)> {
    let calls = route.evidence.failed_calls.get(&route.referrer.subject(route.reference))?;
    let Counts { failed, failed_open, .. } = calls.tally.counts;
    let fits = |fails_open| if fails_open { failed_open > 0 } else { failed > failed_open };
    let rivals: Vec<_> = calls.namesakes.iter().filter(|other| fits(other.fails_open)).collect();
    let is_broken = |Namesake { subject, .. }: &&Namesake| {
        let referrer = route.evidence.referrers.iter().find(|it| it.kind == subject.kind && it.name == subject.name);
        let found = referrer.and_then(|referrer| Some((referrer, referrer.reference(subject.webhook.as_deref())?)));
        found.is_some_and(|(referrer, own)| has_other_cause(&Route::new(referrer, own, route.evidence, route.now)))
    };
    let is_anothers = !rivals.is_empty() && (!fits(route.reference.fails_open) || rivals.iter().any(is_broken));
    // `fix --unblock` has dealt with those.
    let is_known = route.reference.unblocked.is_some() && matches!(calls.period, Period::SinceStart(_));
    (!is_anothers && !is_known && !has_other_cause(route))
        .then(|| (calls, rivals.into_iter().filter(|other| other.backend != route.reference.backend).collect()))
}

fn has_other_cause(route: &Route) -> bool {
    let mut others = Check::of(Stage::Scan).filter(|check| check.can_explain_failed_calls());
    others.any(|check| check.test(route).is_some_and(|finding| finding.calls_fail))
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
        None => "Run `undangle scan --probe`, and read its pods' logs. The API server's log has each call's error.",
    }
}

/// A clause on counted failures that give no finding, because they may be old.
pub fn undated(route: &Route) -> Option<String> {
    let (calls, rivals) = unexplained(route).filter(|_| test(route).is_none())?;
    let shared = if rivals.is_empty() { "" } else { ", counted together with other webhooks of this name" };
    Some(format!(
        "the API server has counted failed calls ({}{shared}), and does not record whether they are recent",
        figures(&calls.tally, calls.period)
    ))
}

fn unchecked(route: &Route) -> Option<Unchecked> {
    let subject = route.referrer.subject(route.reference);
    let reason = match &route.evidence.failed_calls_unread {
        Some((first, reason)) if *first == subject => reason.clone(),
        _ => {
            let tally = &route.evidence.failed_calls.get(&subject)?.tally;
            let is_frequent = tally.may_be_the_handler() && tally.fails_often();
            let clause = undated(route).filter(|_| is_frequent || tally.counts.answered == 0)?;
            format!("{clause}; to find out, repeat a request and pipe its error into `undangle why -`")
        }
    };
    Some(Unchecked { url: None, ..route.unchecked(Check::CallsFailing, reason, Gap::Minor) })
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
            namesakes: Namesakes::among(&evidence.referrers).of(&subject),
        };
        evidence.failed_calls.insert(subject, calls);
        run(Check::CallsFailing, &referrer(), &reference(), &evidence).map(|finding| finding.severity())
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

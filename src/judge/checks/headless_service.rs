//! `headless-service`: the Service has no cluster IP, which only some API servers can do without.

use super::definition::{ReferenceTest, Test};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "The Service is headless, which works only with aggregator routing",
    runs_in: &[Stage::Scan, Stage::Lint],
    severity: Some(Severity::Warning),
    part: Part::Connection,
    needs: &[Need::Service],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: Some(doubt),
        repair: |_| None,
        next_command: |route| route.kubectl_in_namespace(&["get", "service", &route.name.name, "-o", "yaml"]),
    }),
};

fn find(route: &Route) -> Option<Finding> {
    // An APIService that is Available shows that this API server can call it.
    let is_live_api = route.referrer.kind == Kind::ApiService && route.evidence.files.is_none();
    if !route.service?.headless
        || (is_live_api && route.referrer.live.not_served.is_none())
        || route.answers_a_real_call()
    {
        return None;
    }
    let cause = format!("Service {} is headless", route.name);
    let advice = route.with_service_location("Delete the Service and create it again, without `clusterIP: None`.");
    let finding = route.finding(Check::HeadlessService, cause, advice);
    let doubt = format!("unless the API server runs with --enable-aggregator-routing, {}", finding.effect);
    let condition = route.referrer.live.not_served.as_ref().and_then(|not_served| not_served.message.as_deref());
    match route.failure() == Some(Failure::Headless) || condition.map(Failure::of) == Some(Failure::Headless) {
        true => Some(Finding { calls_fail: true, part: Part::Pods, ..finding }),
        false => Some(finding.risk(doubt)),
    }
}

fn doubt(route: &Route) -> Option<Unchecked> {
    route.probe().and(Check::HeadlessService.test(route)).filter(|finding| !finding.calls_fail)?;
    let reason = "it is headless, and a probe does not show whether this API server can route real calls to it";
    Some(route.unchecked(Check::HeadlessService, reason.into(), Gap::Partly))
}

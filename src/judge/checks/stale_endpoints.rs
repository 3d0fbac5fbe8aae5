//! `stale-endpoints`: the Service has lost its selector, so its endpoints no longer follow its pods.

use super::definition::{ReferenceTest, Test};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "The Service has lost its selector, so nothing updates its endpoints",
    runs_in: &[Stage::Audit, Stage::Scan],
    severity: Some(Severity::Warning),
    part: Part::Pods,
    needs: &[Need::Service],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: None,
        repair: |_| None,
        next_command: |route| route.edit_service(),
    }),
};

fn find(route: &Route) -> Option<Finding> {
    route.service.filter(|service| service.has_stale_endpoints)?;
    let cause = format!("Service {} has no selector any more, and its endpoints are stale", route.name);
    let advice = "Put the selector back. If something else is to write the endpoints, delete the old EndpointSlices.";
    Some(
        route
            .finding(Check::StaleEndpoints, cause, advice)
            .risk("calls will go to addresses of pods that no longer exist"),
    )
}

//! `network-policy`: NetworkPolicies select the backend's pods, and none opens the target port.

use super::definition::{ReferenceTest, Test};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "NetworkPolicies select the backend's pods, and none opens the target port",
    runs_in: &[Stage::Scan, Stage::Lint],
    severity: Some(Severity::Warning),
    part: Part::Connection,
    needs: &[Need::Service, Need::Workloads, Need::NetworkPolicies],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: None,
        repair: |_| None,
        next_command: |route| route.kubectl_in_namespace(&["describe", "networkpolicies"]),
    }),
};

/// How many policies a message names.
const LISTED: usize = 3;

pub(super) fn find(route: &Route) -> Option<Finding> {
    let (policies, target) = (route.evidence.network_policies.get(&route.name.namespace)?, &route.port?.target);
    route.servers().into_iter().filter(|workload| !workload.is_scaled_to_zero()).find_map(|workload| {
        let (port, selecting) = (workload.port(target)?, policies.iter().filter(|policy| policy.selects(workload)));
        let names: Vec<_> = selecting.clone().take(LISTED).map(|policy| text::name(&policy.name)).collect();
        let cause = match &names[..] {
            _ if selecting.clone().any(|policy| policy.opens(workload, port)) => return None,
            [] => return None,
            [name] => {
                format!("NetworkPolicy {name} selects the pods of {workload} and does not open their port {port}")
            }
            _ => format!(
                "NetworkPolicies {} select the pods of {workload} and none opens their port {port}",
                names.join(", ")
            ),
        };
        let advice =
            format!("Allow ingress from the control plane to port {port} of the pods, not to the Service's port.");
        Some(route.finding(Check::NetworkPolicy, cause, advice).risk("the API server's calls may be dropped"))
    })
}

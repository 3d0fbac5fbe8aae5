//! `port-missing`: the Service does not expose the referenced port.

use super::definition::{ReferenceTest, Test};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "The Service lacks the referenced port",
    runs_in: &[Stage::Admission, Stage::Audit, Stage::Scan, Stage::Lint],
    severity: Some(Severity::Error),
    part: Part::Service,
    needs: &[Need::Service],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: None,
        repair: |route| route.removal().filter(|_| route.backing.has_no_workload()),
        next_command: |route| route.edit_referrer(),
    }),
};

/// How many of the Service's ports a message lists. The admission policy's CEL lists as many.
const LISTED: usize = 8;

fn find(route: &Route) -> Option<Finding> {
    let service = route.service.filter(|_| route.port.is_none())?;
    // The name of a headless Service resolves to its pods, so a `url` gives their port.
    if service.headless && route.reference.url.is_some() {
        return None;
    }
    let cause = format!("Service {} has no port {}", route.name, route.reference.backend.port);
    let ports: Vec<_> = service.ports.iter().take(LISTED).map(|port| port.number.to_string()).collect();
    let advice = if ports.is_empty() {
        "Add the port to the Service.".to_owned()
    } else {
        format!("Add the port to the Service, or use one that it has: {}.", ports.join(", "))
    };
    let is_not_tcp = service.other_protocols.contains(&route.reference.backend.port);
    let hint = is_not_tcp.then(|| {
        "It has that port only for UDP or SCTP, and the API server calls over TCP: set `protocol: TCP`.".into()
    });
    let hint = hint.or_else(|| route.evidence.files.as_ref().and_then(|_| target_port_hint(route)));
    let location = route.site(|sites| &sites.port);
    Some(Finding { location, hint, ..route.finding(Check::PortMissing, cause, advice) })
}

/// The commonest wrong port is the container's.
fn target_port_hint(route: &Route) -> Option<String> {
    let wrong = route.reference.backend.port;
    let container_ports = || route.workloads.iter().flatten().flat_map(|workload| &workload.ports);
    let meant = route.service?.ports.iter().find(|port| match &port.target {
        TargetPort::Number(number) => *number == wrong,
        TargetPort::Name(name) => container_ports().any(|own| own.name == *name && own.number == wrong),
    })?;
    Some(format!("{wrong} is the Service's target port; the port to use is {}.", meant.number))
}

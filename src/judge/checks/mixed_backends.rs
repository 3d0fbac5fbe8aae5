//! `mixed-backends`: the Service selects several workloads, and only some of them declare its target port.

use super::Route;
use crate::judge::{Check, Finding, TargetPort};

pub fn check(route: &Route) -> Option<Finding> {
    // A pod that lacks a named port is left out of that port's endpoints, and does no harm.
    let TargetPort::Number(number) = route.port.target else {
        return None;
    };
    let running = || route.workloads.iter().filter(|workload| !workload.is_scaled_to_zero());
    let server = running().find(|workload| workload.declares(&route.port.target))?;
    let stranger = running().find(|workload| !workload.declares(&route.port.target))?;
    let service = &route.reference.backend.service;
    let cause = format!("Service {service} selects {server} and also {stranger}, which does not declare port {number}");
    let advice = "Narrow the selector, or target the port by name.";
    Some(route.finding(Check::MixedBackends, cause, advice).risk("some calls may reach pods that do not answer"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::sample::*;
    use crate::judge::{Port, Service, Workload};

    #[test]
    fn fires_when_one_of_two_lacks_the_port() {
        let finding = on_route(&service(), &[workload("web", 8080), workload("hook", 9443)], check).unwrap();
        assert!(finding.cause.contains("selects Deployment hook and also Deployment web"), "{finding}");
    }

    #[test]
    fn spares_workloads_that_agree_or_get_no_calls() {
        let hook = || workload("hook", 9443);
        assert_eq!(on_route(&service(), &[hook(), workload("canary", 9443)], check), None);
        assert_eq!(on_route(&service(), &[workload("a", 1), workload("b", 2)], check), None);
        assert_eq!(on_route(&service(), &[hook(), Workload { replicas: Some(0), ..workload("web", 1) }], check), None);
        let by_name = Service { ports: vec![Port { target: TargetPort::Name("https".into()), ..port() }], ..service() };
        assert_eq!(on_route(&by_name, &[hook(), Workload { ports: vec![], ..workload("web", 1) }], check), None);
    }
}

//! `no-workload`: nothing in the files stands behind the Service.

use super::Route;
use crate::judge::{Check, Endpoints, Finding, text};

pub fn check(route: &Route) -> Option<Finding> {
    if !route.workloads.is_empty() || route.port.endpoints != Endpoints::Unknown {
        return None;
    }
    let name = &route.reference.backend.service;
    let (cause, advice) = if route.service.selector.is_empty() {
        (format!("Service {name} has no selector, and no endpoints in the files"), "Give the Service a selector.")
    } else {
        let selector = text::printable(&route.service.selector_text());
        (
            format!("no pod template in the files has the labels that Service {name} selects ({selector})"),
            "Make the selector and the pods' labels agree, in the Service's namespace.",
        )
    };
    Some(route.finding(Check::NoWorkload, cause, advice).risk("it may never have an endpoint"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::sample::*;
    use crate::judge::{Port, Service};

    #[test]
    fn fires_when_the_selector_matches_nothing() {
        let finding = on_route(&service(), &[], check).unwrap();
        assert!(finding.cause.ends_with("that Service shop/hook selects (app=hook)"), "{finding}");
        assert_eq!(on_route(&service(), &[workload("hook", 9443)], check), None);
    }

    #[test]
    fn a_service_without_a_selector_needs_endpoints() {
        let mut service = Service { selector: labels(""), ..service() };
        assert!(on_route(&service, &[], check).unwrap().cause.contains("has no selector"));
        service.ports = vec![Port { endpoints: Endpoints::Ready, ..port() }];
        assert_eq!(on_route(&service, &[], check), None);
    }
}

//! `no-workload`: no workload in the files has pods that the Service selects.

use super::definition::{ReferenceTest, Test};
use super::route::how_to_silence;
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "Nothing in the files stands behind the Service",
    runs_in: &[Stage::Lint],
    severity: Some(Severity::Warning),
    part: Part::Pods,
    needs: &[Need::Service, Need::Workloads],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: None,
        repair: |_| None,
        next_command: |route| route.edit_service(),
    }),
};

fn find(route: &Route) -> Option<Finding> {
    let (name, service) = (route.name, route.service?);
    if !route.workloads.as_ref()?.is_empty() || route.port?.endpoints != Endpoints::Unknown {
        return None;
    }
    let (cause, advice) = if service.selector.is_empty() {
        (format!("Service {name} has no selector, and no endpoints in the files"), "Give the Service a selector.")
    } else {
        let selector = text::printable(&service.selector_text());
        (
            format!("no pod template in the files has the labels that Service {name} selects ({selector})"),
            "Make the selector match the pods' labels, and put the workload in the Service's namespace.",
        )
    };
    let advice =
        format!("{advice} If its pods or endpoints are created at run time, {}.", how_to_silence(Check::NoWorkload));
    let advice = route.with_service_location(&advice);
    Some(route.finding(Check::NoWorkload, cause, advice).risk("it may never have an endpoint"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::sample::*;

    #[test]
    fn reports_when_the_selector_matches_nothing() {
        let finding = on_route(&service(), &[], find).unwrap();
        assert!(finding.cause.ends_with("that Service shop/hook selects (app=hook)"), "{finding}");
        assert_eq!(on_route(&service(), &[workload("hook", 9443)], find), None);
    }

    #[test]
    fn a_service_without_a_selector_needs_endpoints() {
        let mut service = Service { selector: labels(""), ..service() };
        assert!(on_route(&service, &[], find).unwrap().cause.contains("has no selector"));
        service.ports = vec![Port { endpoints: Endpoints::Ready, ..port() }];
        assert_eq!(on_route(&service, &[], find), None);
    }
}

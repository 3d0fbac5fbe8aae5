//! `self-deadlock`: a `Fail` webhook matches the creation of its own pods.

use super::Route;
use crate::judge::{Check, Finding, Labels, Match, Operation, Request, Scope, Workload, text};

pub fn check(route: &Route, scope: &Scope, namespace_labels: Option<&Labels>) -> Option<Finding> {
    let namespace = &route.reference.backend.service.namespace;
    let blocked = |workload: &&Workload| {
        let pod = Request::new(Operation::Create, "", "pods");
        let pod = Request { namespace: Some(namespace), namespace_labels, labels: Some(&workload.labels), ..pod };
        scope.matches(&pod) == Match::Yes
    };
    // One workload that can start and serve is enough to bring the others back.
    let declared = route.workloads.iter().any(|workload| workload.declares(&route.port.target));
    let servers = || route.workloads.iter().filter(|workload| !declared || workload.declares(&route.port.target));
    let first = servers().next().filter(|_| !route.reference.fails_open && servers().all(blocked))?;
    let cause = format!("it matches the creation of its own pods ({first})");
    let advice = format!(
        "Exclude namespace {} with a namespaceSelector, or those pods with an objectSelector.",
        text::name(namespace)
    );
    Some(route.finding(Check::SelfDeadlock, cause, advice).risk("it cannot come back once they are all gone"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::sample::*;
    use crate::judge::{Condition, Reference, Requirement};

    fn fires(scope: &Scope, namespace: Option<&Labels>) -> bool {
        on_route(&service(), &[workload("hook", 9443)], |route| check(route, scope, namespace)).is_some()
    }

    fn without(key: &str) -> Vec<Requirement> {
        vec![Requirement { key: key.into(), values: None, negated: true }]
    }

    #[test]
    fn fires_on_a_webhook_for_all_pods() {
        assert!(fires(&scope("", "pods"), None));
        assert!(!fires(&scope("", "pods/exec"), None));
    }

    #[test]
    fn a_namespace_selector_counts_as_far_as_the_labels_are_known() {
        let scope = Scope { namespace_selector: without("exempt"), ..scope("", "pods") };
        assert!(fires(&scope, Some(&labels(""))));
        assert!(!fires(&scope, Some(&labels("exempt=yes"))));
        assert!(!fires(&scope, None));
    }

    #[test]
    fn spares_one_that_skips_its_pods_may_skip_them_or_fails_open() {
        assert!(!fires(&Scope { object_selector: without("app"), ..scope("", "pods") }, None));
        let conditions = vec![Condition { name: "others".into(), expression: "request.namespace != 'shop'".into() }];
        assert!(!fires(&Scope { conditions, ..scope("", "pods") }, None));
        let open = Reference { fails_open: true, ..reference() };
        let judge = |route: &Route| check(&Route { reference: &open, ..*route }, &scope("", "pods"), None);
        assert_eq!(on_route(&service(), &[workload("hook", 9443)], judge), None);
    }
}

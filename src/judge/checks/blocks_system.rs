//! `blocks-system`: a `Fail` webhook matches writes that the cluster needs to heal itself.

use crate::judge::Operation::{Create, Delete, Update};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    id: "blocks-system",
    summary: "The webhook fails closed on writes that the cluster needs",
    runs_in: &[Stage::Scan, Stage::Lint],
    severity: Some(Severity::Warning),
    part: Part::Scope,
    test,
    unchecked: |_| None,
    repair: |_| None,
    next_command: |route| route.edit_referrer(),
};

/// Those whose labels this check looks at.
pub const SYSTEM_NAMESPACES: [&str; 2] = ["kube-system", "kube-node-lease"];

/// What is vital, as a message names it: its group, resources and namespaces.
type Vital = (&'static str, &'static str, &'static [&'static str], &'static [Option<&'static str>]);

const VITAL: [Vital; 3] = [
    ("Nodes", "", &["nodes", "nodes/status"], &[None]),
    ("the system's Leases", "coordination.k8s.io", &["leases"], &[Some("kube-system"), Some("kube-node-lease")]),
    ("pods in kube-system", "", &["pods", "pods/status"], &[Some("kube-system")]),
];

/// A system namespace whose labels are unknown is taken to be as Kubernetes makes it, with no label but its name.
fn test(route: &Route) -> Option<Finding> {
    let (scope, namespaces) =
        (route.scope().filter(|_| !route.reference.fails_open)?, &route.evidence.namespace_labels);
    let none = Labels::new();
    let matches = |group, resource: &'static str, namespace: Option<&'static str>| {
        let namespace_labels = namespace.and_then(|name| namespaces.get(name)).or(Some(&none));
        let operations = if resource.ends_with("/status") { &[Update][..] } else { &[Create, Update, Delete] };
        operations.iter().any(|&operation| {
            let request = Request::new(operation, group, resource);
            scope.matches(&Request { namespace, namespace_labels, labels: Some(&none), ..request }) == Match::Yes
        })
    };
    let matched = VITAL.iter().filter(|(_, group, resources, namespaces)| {
        resources.iter().any(|resource| namespaces.iter().any(|&namespace| matches(group, resource, namespace)))
    });
    let matched: Vec<_> = matched.map(|vital| vital.0).collect();
    (!matched.is_empty()).then(|| {
        let cause = format!("it fails closed on {}", matched.join(" and "));
        let advice = "Keep it off them with narrower rules or a namespaceSelector, or set failurePolicy: Ignore.";
        let finding = route.finding(Check::BlocksSystem, cause, advice);
        Finding { location: route.site(|sites| &sites.webhook), ..finding }
            .risk("an outage of its backend can keep the cluster from healing")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::sample::*;

    fn cause(scope: &Scope) -> Option<String> {
        run(Check::BlocksSystem, &scoped(scope), &reference(), &Evidence::default()).map(|finding| finding.cause)
    }

    #[test]
    fn reports_nodes_leases_and_system_pods() {
        let all = "it fails closed on Nodes and the system's Leases and pods in kube-system";
        assert_eq!(cause(&scope("*", "*")).unwrap(), all);
    }

    #[test]
    fn a_namespace_selector_spares_all_but_nodes() {
        let opt_in = vec![Requirement { key: "inject".into(), values: None, negated: false }];
        let scope = Scope { namespace_selector: opt_in, ..scope("*", "*") };
        assert_eq!(cause(&scope).unwrap(), "it fails closed on Nodes");
        let labelled =
            Evidence { namespace_labels: [("kube-system".into(), labels("inject=yes"))].into(), ..Default::default() };
        let finding = run(Check::BlocksSystem, &scoped(&scope), &reference(), &labelled).unwrap();
        assert!(finding.cause.ends_with("pods in kube-system"));
    }

    #[test]
    fn spares_other_resources_and_a_webhook_that_fails_open() {
        assert_eq!(cause(&scope("example.com", "nodes")), None);
        assert_eq!(cause(&scope("", "pods/exec")), None);
        let open = Reference { fails_open: true, ..reference() };
        assert_eq!(run(Check::BlocksSystem, &scoped(&scope("*", "*")), &open, &Evidence::default()), None);
    }
}

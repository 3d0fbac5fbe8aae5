//! `blocks-system`: a webhook can block or hold up writes that the cluster needs to heal itself.

use std::time::Duration;

use super::definition::{ReferenceTest, Test};
use crate::judge::Operation::{Create, Delete, Update};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "The webhook can block or hold up writes that the cluster needs",
    runs_in: &[Stage::Audit, Stage::Scan, Stage::Lint],
    severity: Some(Severity::Warning),
    part: Part::Scope,
    needs: &[Need::NamespaceLabels],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: None,
        repair: |_| None,
        next_command: |route| route.edit_referrer(),
    }),
};

/// The namespaces whose labels this check looks at.
pub const SYSTEM_NAMESPACES: [&str; 2] = ["kube-system", "kube-node-lease"];

/// Objects that the cluster must be able to write: their name in a message, their group, resources and namespaces.
type Vital = (&'static str, &'static str, &'static [&'static str], &'static [Option<&'static str>]);

const LEASES: &str = "the system's Leases";
/// A controller gives its Lease's renewal 10 s, and each try at it 5 s.
const LEASE_TIMEOUT: Duration = Duration::from_secs(3);

const VITAL: [Vital; 3] = [
    ("Nodes", "", &["nodes", "nodes/status"], &[None]),
    (LEASES, "coordination.k8s.io", &["leases"], &[Some("kube-system"), Some("kube-node-lease")]),
    ("pods in kube-system", "", &["pods", "pods/status", "pods/binding", "pods/eviction"], &[Some("kube-system")]),
];

/// A system namespace whose labels are unknown is taken to be as Kubernetes makes it, with no label but its name.
fn find(route: &Route) -> Option<Finding> {
    let (scope, namespaces) = (route.scope()?, &route.evidence.namespace_labels);
    let none = Labels::new();
    let matches = |group, resource: &'static str, namespace: Option<&'static str>| {
        let namespace_labels = namespace.and_then(|name| namespaces.get(name)).or(Some(&none));
        let operations: &[_] = match resource.split_once('/') {
            Some((_, "status")) => &[Update],
            Some(_) => &[Create],
            None => &[Create, Update, Delete],
        };
        operations.iter().any(|&operation| {
            let request = Request::new(operation, group, resource);
            scope.matches(&Request { namespace, namespace_labels, labels: Some(&none), ..request }) == Match::Yes
        })
    };
    let matched = VITAL.iter().filter(|(_, group, resources, namespaces)| {
        resources.iter().any(|resource| namespaces.iter().any(|&namespace| matches(group, resource, namespace)))
    });
    let matched: Vec<_> = matched.map(|vital| vital.0).collect();
    let finding = if route.reference.fails_open {
        let seconds =
            (matched.contains(&LEASES) && scope.timeout > LEASE_TIMEOUT).then_some(scope.timeout.as_secs())?;
        let cause = format!("it can hold up each write of {LEASES} for {seconds} s");
        let advice =
            "Exclude these Leases with narrower rules or a namespaceSelector, or set timeoutSeconds to 3 or less.";
        route
            .finding(Check::BlocksSystem, cause, advice)
            .risk("if its backend hangs, controllers lose their leader election")
    } else {
        let cause = (!matched.is_empty()).then(|| format!("it fails closed on {}", matched.join(" and ")))?;
        let advice = "Exclude these objects with narrower rules or a namespaceSelector, or set failurePolicy: Ignore.";
        route
            .finding(Check::BlocksSystem, cause, advice)
            .risk("if its backend goes down, the cluster may be unable to recover by itself")
    };
    Some(Finding { location: route.site(|sites| &sites.webhook), ..finding })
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
    fn spares_other_resources_and_a_webhook_that_fails_open_quickly() {
        assert_eq!(cause(&scope("", "pods/eviction")).unwrap(), "it fails closed on pods in kube-system");
        assert_eq!(cause(&scope("example.com", "nodes")), None);
        assert_eq!(cause(&scope("", "pods/exec")), None);
        let open = Reference { fails_open: true, ..reference() };
        for (resource, seconds, found) in [("leases", 3, false), ("leases", 4, true), ("pods", 30, false)] {
            let scope = Scope { timeout: Duration::from_secs(seconds), ..scope("*", resource) };
            assert_eq!(run(Check::BlocksSystem, &scoped(&scope), &open, &Evidence::default()).is_some(), found);
        }
    }
}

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
        doubt: Some(doubt),
        repair: |_| None,
        next_command: |route| route.edit_referrer(),
    }),
};

/// The namespaces whose labels this check looks at.
pub const SYSTEM_NAMESPACES: [&str; 3] = ["kube-system", "kube-node-lease", "default"];

/// Objects that Kubernetes itself writes in order to keep a cluster running. The list follows those of GKE and Gardener.
struct Vital {
    /// In a message.
    name: &'static str,
    /// Each with its group.
    resources: &'static [(&'static str, &'static str)],
    /// Empty if they have none.
    namespaces: &'static [&'static str],
    /// On the objects themselves. A subresource has its own.
    operations: &'static [Operation],
}

const LEASES: &str = "the system's Leases";
/// A controller gives its Lease's renewal 10 s, and each try at it 5 s.
const LEASE_TIMEOUT: Duration = Duration::from_secs(3);
/// How many a message names.
const LISTED: usize = 3;

const CSR: &str = "certificates.k8s.io";
const EXTENSIONS: &str = "apiextensions.k8s.io";
const RBAC: &str = "rbac.authorization.k8s.io";

/// The most harmful first.
const VITAL: [Vital; 11] = [
    Vital {
        name: "Nodes",
        resources: &[("", "nodes"), ("", "nodes/status")],
        namespaces: &[],
        operations: &[Create, Update, Delete],
    },
    Vital {
        name: LEASES,
        resources: &[("coordination.k8s.io", "leases")],
        namespaces: &["kube-system", "kube-node-lease"],
        operations: &[Create, Update, Delete],
    },
    Vital {
        name: "pods in kube-system",
        resources: &[("", "pods"), ("", "pods/status"), ("", "pods/binding"), ("", "pods/eviction")],
        namespaces: &["kube-system"],
        operations: &[Create, Update, Delete],
    },
    Vital {
        name: "TokenReviews or SubjectAccessReviews",
        resources: &[("authentication.k8s.io", "tokenreviews"), ("authorization.k8s.io", "subjectaccessreviews")],
        namespaces: &[],
        operations: &[Create],
    },
    Vital {
        name: "the kubelets' CertificateSigningRequests",
        resources: &[
            (CSR, "certificatesigningrequests"),
            (CSR, "certificatesigningrequests/approval"),
            (CSR, "certificatesigningrequests/status"),
        ],
        namespaces: &[],
        operations: &[Create],
    },
    Vital {
        name: "the endpoints of the API server or of kube-system",
        resources: &[("", "endpoints"), ("discovery.k8s.io", "endpointslices")],
        namespaces: &["default", "kube-system"],
        operations: &[Create, Update],
    },
    Vital {
        name: "what the API server writes when it starts (RBAC, APIServices or PriorityClasses)",
        resources: &[
            (RBAC, "clusterroles"),
            (RBAC, "clusterrolebindings"),
            ("apiregistration.k8s.io", "apiservices"),
            ("apiregistration.k8s.io", "apiservices/status"),
            ("scheduling.k8s.io", "priorityclasses"),
        ],
        namespaces: &[],
        operations: &[Create, Update],
    },
    Vital {
        name: "workloads in kube-system",
        resources: &[
            ("apps", "daemonsets"),
            ("apps", "daemonsets/status"),
            ("apps", "controllerrevisions"),
            ("apps", "deployments"),
            ("apps", "deployments/scale"),
            ("apps", "replicasets"),
            ("apps", "replicasets/status"),
        ],
        namespaces: &["kube-system"],
        operations: &[Create, Update],
    },
    Vital {
        name: "what the add-ons in kube-system need (Services, Secrets, accounts, Roles or NetworkPolicies)",
        resources: &[
            ("", "services"),
            ("", "secrets"),
            ("", "serviceaccounts"),
            ("", "serviceaccounts/token"),
            (RBAC, "roles"),
            (RBAC, "rolebindings"),
            ("networking.k8s.io", "networkpolicies"),
        ],
        namespaces: &["kube-system"],
        operations: &[Create, Update],
    },
    Vital {
        name: "updates of the ConfigMaps in kube-system",
        resources: &[("", "configmaps")],
        namespaces: &["kube-system"],
        operations: &[Update],
    },
    Vital {
        name: "CRDs, which network plugins install",
        resources: &[(EXTENSIONS, "customresourcedefinitions"), (EXTENSIONS, "customresourcedefinitions/status")],
        namespaces: &[],
        operations: &[Create, Update],
    },
];

impl Vital {
    /// A namespace whose labels are unknown is taken to have those that are `assumed`.
    fn is_matched(&self, scope: &Scope, evidence: &Evidence, assumed: Option<&Labels>) -> bool {
        let (none, cluster_wide) = (Labels::new(), self.namespaces.is_empty().then_some(None));
        let matches = |(group, resource): &(&str, &str), namespace: Option<&str>| {
            let namespace_labels = namespace.and_then(|name| evidence.namespace_labels.get(name)).or(assumed);
            let operations = match resource.split_once('/') {
                Some((_, "status" | "approval" | "scale")) => &[Update],
                Some(_) => &[Create],
                None => self.operations,
            };
            operations.iter().any(|&operation| {
                let request = Request::new(operation, group, resource);
                scope.matches(&Request { namespace, namespace_labels, labels: Some(&none), ..request }) == Match::Yes
            })
        };
        let mut namespaces = self.namespaces.iter().copied().map(Some).chain(cluster_wide);
        namespaces.any(|namespace| self.resources.iter().any(|resource| matches(resource, namespace)))
    }
}

fn find(route: &Route) -> Option<Finding> {
    assuming(route, None)
}

fn doubt(route: &Route) -> Option<Unchecked> {
    depends_on_labels(route).or_else(|| route.unverified_by_condition(find))
}

/// It would be a finding if the namespaces had no label but their name, as Kubernetes makes them.
fn depends_on_labels(route: &Route) -> Option<Unchecked> {
    let possible = assuming(route, Some(&Labels::new())).filter(|_| find(route).is_none())?;
    Some(route.unverified_without_labels(&possible, "the system's namespaces"))
}

fn assuming(route: &Route, labels: Option<&Labels>) -> Option<Finding> {
    let scope = route.scope?;
    let matched = VITAL.iter().filter(|vital| vital.is_matched(scope, route.evidence, labels));
    let matched: Vec<_> = matched.map(|vital| vital.name).collect();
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
        let named = matched.chunks(LISTED).next()?.join(" and ");
        let cause = format!("it fails closed on {named}{}", if matched.len() > LISTED { ", among others" } else { "" });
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
        let all = "it fails closed on Nodes and the system's Leases and pods in kube-system, among others";
        assert_eq!(cause(&scope("*", "*")).unwrap(), all);
    }

    #[test]
    fn a_namespace_selector_spares_all_but_nodes() {
        let opt_in = vec![Requirement { key: "inject".into(), values: None, negated: false }];
        let scope = Scope { namespace_selector: opt_in, ..scope("", "*") };
        assert_eq!(cause(&scope).unwrap(), "it fails closed on Nodes");
        let labelled =
            Evidence { namespace_labels: [("kube-system".into(), labels("inject=yes"))].into(), ..Default::default() };
        let finding = run(Check::BlocksSystem, &scoped(&scope), &reference(), &labelled).unwrap();
        assert!(finding.cause.contains("pods in kube-system"));
    }

    #[test]
    fn reports_what_nodes_and_the_api_server_need() {
        for resource in ["tokenreviews", "certificatesigningrequests/approval", "endpoints", "clusterroles", "secrets"]
        {
            assert!(cause(&scope("*", resource)).is_some(), "{resource}");
        }
    }

    #[test]
    fn a_label_that_may_exempt_the_namespace_leaves_it_unverified() {
        let is_doubted = |negated| {
            let namespace_selector = vec![Requirement { key: "exempt".into(), values: None, negated }];
            let scope = Scope { namespace_selector, ..scope("", "pods") };
            assert_eq!(cause(&scope), None);
            doubt(&Route::new(&scoped(&scope), &reference(), &Evidence::default(), clock().now)).is_some()
        };
        assert!(is_doubted(true) && !is_doubted(false));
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

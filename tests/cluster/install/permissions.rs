//! What the API server says that undangle's ServiceAccount may do.

use std::collections::BTreeSet;

use lab::{Client, Cluster, Kind, Patch, Target, objects};
use serde_json::{Value, json};

const OWN_NAMESPACE: &str = "undangle-system";

fn account(cluster: &Cluster) -> Client {
    // With no group, what everyone may do is still added.
    cluster.client().impersonate("system:serviceaccount:undangle-system:undangle", &[])
}

/// Each permission as `VERB RESOURCE[/NAME]`, but for those of every user.
pub fn granted(cluster: &Cluster, namespace: &str) -> BTreeSet<String> {
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview", "spec": {"namespace": namespace},
    });
    let permissions = |client: Client| {
        let mut permissions = BTreeSet::new();
        let words = |list: &Value| serde_json::from_value::<Vec<String>>(list.clone()).unwrap_or_default();
        for rule in client.create(&review).success().body["status"]["resourceRules"].as_array().unwrap() {
            let names = words(&rule["resourceNames"]);
            for resource in words(&rule["resources"]) {
                for verb in words(&rule["verbs"]) {
                    permissions.extend(names.is_empty().then(|| format!("{verb} {resource}")));
                    permissions.extend(names.iter().map(|name| format!("{verb} {resource}/{name}")));
                }
            }
        }
        permissions
    };
    &permissions(account(cluster))
        - &permissions(cluster.client().impersonate("system:serviceaccount:other:other", &[]))
}

fn is_read(permission: &str) -> bool {
    ["get ", "list ", "watch "].iter().any(|verb| permission.starts_with(verb))
}

pub fn writes(cluster: &Cluster, namespace: &str) -> Vec<String> {
    granted(cluster, namespace).into_iter().filter(|permission| !is_read(permission)).collect()
}

pub fn are_the_least(cluster: &Cluster) {
    let anywhere = granted(cluster, "kube-system");
    let reads =
        anywhere.iter().filter(|permission| is_read(permission)).filter_map(|permission| permission.split(' ').nth(1));
    assert_eq!(
        Vec::from_iter(reads.collect::<BTreeSet<_>>()),
        [
            "apiservices",
            "backendindexes",
            "customresourcedefinitions",
            "daemonsets",
            "deployments",
            "endpointslices",
            "mutatingwebhookconfigurations",
            "namespaces",
            "nodes",
            "pods",
            "replicasets",
            "services",
            "statefulsets",
            "validatingwebhookconfigurations",
        ]
    );
    assert!(!anywhere.contains("watch pods") && !anywhere.contains("list nodes"));
    assert_eq!(
        writes(cluster, "kube-system"),
        [
            "create backendindexes",
            "delete backendindexes",
            "patch backendindexes",
            "patch backendindexes/status",
            "patch validatingwebhookconfigurations/undangle",
            "patch validatingwebhookconfigurations/undangle-backends",
            "patch validatingwebhookconfigurations/undangle-fence",
        ]
    );
    let only_in = |namespace| Vec::from_iter(&granted(cluster, namespace) - &anywhere);
    assert_eq!(only_in("default"), ["create events", "list events", "patch events"]);
    assert_eq!(
        only_in(OWN_NAMESPACE),
        [
            "create leases",
            "create secrets",
            "delete configmaps/undangle-exemptions",
            "get configmaps/undangle-exemptions",
            "get configmaps/undangle-report",
            "get leases/undangle",
            "get secrets/undangle-tls",
            "list configmaps/undangle-exemptions",
            "list secrets/undangle-tls",
            "patch configmaps/undangle-exemptions",
            "patch configmaps/undangle-report",
            "patch secrets/undangle-tls",
            "patch services/undangle",
            "update leases/undangle",
            "watch configmaps/undangle-exemptions",
            "watch secrets/undangle-tls",
        ]
    );

    let account = account(cluster);
    assert_eq!(account.get("/api/v1/namespaces/default/secrets").status, 403);
    assert_eq!(account.get(&format!("/api/v1/namespaces/{OWN_NAMESPACE}/secrets")).status, 403);
    for kind in [Kind::Validating, Kind::Mutating] {
        let other = kind.object("other", &Target::new("default", "kubernetes"));
        assert_eq!(account.create(&other).status, 403);
        assert_eq!(account.patch(&objects::path(&other), Patch::Merge, &json!({})).status, 403);
    }
}

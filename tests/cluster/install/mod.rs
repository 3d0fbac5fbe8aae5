//! Installing, uninstalling and reinstalling, in each way that is shipped.

mod helm;
mod kustomize;
mod monitoring;
mod permissions;
mod values;

use std::time::{Duration, Instant};

use lab::{Cluster, Kind, Target, objects, wait_for, wait_until};
use serde_json::{Value, json};

use crate::guard::stream::wait_until_rejecting;
use crate::guard::{Seen, try_write};

const CLUSTER_SCOPED: &str = "validatingwebhookconfigurations,validatingadmissionpolicies,\
    validatingadmissionpolicybindings,customresourcedefinitions,clusterroles,clusterrolebindings";
const NAMESPACED: &str = "deployments,pods,services,secrets,serviceaccounts,roles,rolebindings,poddisruptionbudgets";
const OWN: &str = "--selector=app.kubernetes.io/name=undangle";

fn dangling_write(cluster: &Cluster, kind: Kind) -> Seen {
    Seen::of(&try_write(cluster.client(), kind, "dangling", &Target::new("default", "absent")))
}

/// The webhooks of undangle's own configuration, of its fence, and of the one for backends.
fn registered(cluster: &Cluster) -> [Value; 3] {
    let list = cluster.kubectl(&["get", "validatingwebhookconfigurations", OWN, "-o=json"]).success().json();
    [0, 2, 1].map(|index| list["items"][index]["webhooks"].clone())
}

/// Stands in for the CRD of an operator that the chart can use.
pub fn define(cluster: &Cluster, group: &str, kind: &str) {
    let plural = kind.to_lowercase() + "s";
    let mut crd = Kind::Crd.object("any", &Target::new("", ""));
    crd["metadata"]["name"] = json!(format!("{plural}.{group}"));
    crd["spec"] = json!({
        "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
        "versions": [crd["spec"]["versions"][0]],
    });
    cluster.client().create(&crd).success();
    wait_for("its discovery", || cluster.client().get(&format!("/apis/{group}/v1")).text.contains(&plural));
}

/// Each as `KIND/NAME`.
fn own_objects(cluster: &Cluster, kinds: &str) -> Vec<String> {
    let listed = cluster.kubectl(&["get", kinds, OWN, "--all-namespaces", "-o=name"]).success().stdout;
    // On Kubernetes 1.30 an empty list of policies is printed as an object without a name.
    listed
        .lines()
        .filter(|line| !line.ends_with("list.admissionregistration.k8s.io/<unknown>"))
        .map(Into::into)
        .collect()
}

fn nothing_is_left(cluster: &Cluster) {
    wait_until("every object to go", || {
        let left = own_objects(cluster, &format!("{CLUSTER_SCOPED},{NAMESPACED}"));
        if left.is_empty() { Ok(()) } else { Err(left.join(" ")) }
    });
    writes_are_free(cluster);
}

/// No write that undangle would see is rejected, warned about, or held until a webhook times out.
fn writes_are_free(cluster: &Cluster) {
    for kind in [Kind::Crd, Kind::Validating] {
        wait_for("silence", || dangling_write(cluster, kind) == Seen::default());
    }
    let service = objects::service(&Target::new("default", "quick"));
    let quickest = (0..5).map(|_| {
        let start = Instant::now();
        cluster.client().create(&service).success();
        cluster.client().delete(&objects::path(&service)).success();
        start.elapsed()
    });
    assert!(quickest.min().unwrap() < Duration::from_secs(1), "that is the shortest timeout of its webhooks");
}

/// The cluster-scoped objects stay, and the index goes with the namespace.
fn delete_namespace_first(cluster: &Cluster, namespace: &str) {
    let path = format!("/api/v1/namespaces/{namespace}");
    cluster.client().delete(&path).success();
    let service_is_gone = || cluster.kubectl(&["get", "services", OWN, "-n", namespace, "-o=name"]).stdout.is_empty();
    wait_for("undangle's Service to go", service_is_gone);
    let healthy = Target::new("default", format!("while-deleting-{namespace}"));
    cluster.ready_service(&healthy);
    try_write(cluster.client(), Kind::Validating, "healthy", &healthy).success();
    wait_for("the namespace to go", || cluster.client().get(&path).status == 404);
    writes_are_free(cluster);
}

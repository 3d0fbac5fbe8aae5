use lab::{Cluster, Kind, Node, Target, objects, repository, wait_for};
use serde_json::json;

use super::*;
use crate::guard;

const NAMESPACE: &str = "undangle-system";

/// The API server warns of a Deployment whose pods a namespace's Pod Security level would refuse.
fn install(node: &Node, overlay: &str) {
    assert_eq!(node.apply(overlay).success().stderr, "");
    node.wait_armed();
}

#[test]
fn each_overlay_installs_on_an_empty_cluster() {
    for overlay in ["audit", "warn", "strict"] {
        let cluster = Cluster::start();
        let node = guard::node(&cluster, &[]);
        install(&node, overlay);
        assert_eq!(node.undangle(&["status", "-o", "json"]).success().json()["mode"], overlay);
        for kind in [Kind::Crd, Kind::Validating] {
            wait_for("the mode's outcome", || {
                let seen = dangling_write(&cluster, kind);
                (seen.rejection.is_some(), !seen.warnings.is_empty()) == (overlay == "strict", overlay == "warn")
            });
        }
    }
}

#[test]
fn observe_stays_out_of_the_write_path() {
    let cluster = Cluster::start();
    let node = guard::node(&cluster, &[]);
    assert_eq!(node.apply("observe").success().stderr, "");
    node.wait_rolled_out();
    let roles = ["clusterrole", "clusterrolebinding"].map(|kind| format!("{kind}.rbac.authorization.k8s.io/undangle"));
    assert_eq!(own_objects(&cluster, CLUSTER_SCOPED), roles);
    assert_eq!(
        permissions::writes(&cluster, NAMESPACE),
        ["create leases", "patch configmaps/undangle-report", "update leases/undangle"]
    );
    assert!(!permissions::granted(&cluster, NAMESPACE).iter().any(|permission| permission.contains("secrets")));
}

#[test]
fn it_installs_without_drift_and_uninstalls_in_any_order() {
    let cluster = Cluster::start();
    let node = guard::node(&cluster, &[("UNDANGLE_GRACE", "0")]);
    let (client, overlay) = (cluster.client(), repository("deploy/enforce"));
    let kubectl = |args: &[&str]| cluster.kubectl(&[args, &["-k", overlay.to_str().unwrap()]].concat());
    install(&node, "enforce");
    wait_until_rejecting(&cluster);
    permissions::are_the_least(&cluster);

    // Its pods run under a level that really refuses an ordinary one.
    let ordinary = client.create(&objects::pod(&Target::new(NAMESPACE, "ordinary")));
    assert!(ordinary.message().contains("violates PodSecurity \"restricted"), "{ordinary}");

    // With this the server has written all that it ever writes: the caBundle, a fence and a list of backends.
    let broken = Kind::Crd.object("broken", &Target::new("default", "absent"));
    client.with_query("fieldManager=helm").create(&broken).success();
    let backend = Target::new("default", "backend");
    cluster.ready_service(&backend);
    lab::wait_until("the index", || client.create(&Kind::Mutating.object("backend", &backend)).into_result());
    wait_for("the fence and the backends", || !registered(&cluster).contains(&json!(null)));
    monitoring::every_metric_that_is_named_is_served(&cluster, &node);
    let before = registered(&cluster);
    kubectl(&["diff"]).success();
    kubectl(&["apply"]).success();
    assert_eq!(registered(&cluster), before);
    kubectl(&["apply", "--server-side"]).success();
    kubectl(&["diff", "--server-side"]).success();
    assert_eq!(registered(&cluster), before);
    wait_until_rejecting(&cluster);
    client.delete(&objects::path(&broken)).success();

    kubectl(&["delete"]).success();
    nothing_is_left(&cluster);
    let status = node.undangle(&["status", "-o=json"]).exits(1).json();
    assert_eq!([&status["installed"], &status["mode"], &status["leader"]], [&json!(false), &json!(null), &json!(null)]);
    let reinstall = || {
        kubectl(&["apply", "--server-side"]).success();
        node.wait_armed();
        wait_until_rejecting(&cluster);
        kubectl(&["diff", "--server-side"]).success();
    };
    reinstall();
    delete_namespace_first(&cluster, NAMESPACE);
    reinstall();
}

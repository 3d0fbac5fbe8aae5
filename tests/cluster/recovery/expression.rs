//! The condition on a webhook that matches every write.

use lab::objects::{self, config_map, path};
use lab::{Cluster, Kind, Patch, Response, Target, wait_for};
use serde_json::json;

use super::scene::*;
use crate::repair::support::*;

/// Here the controllers all run as `system:kube-controller-manager`.
#[test]
fn it_spares_each_step_of_a_start_and_nothing_else_and_never_errors() {
    let cluster = &Cluster::start_with(lab::ClusterOptions { controllers_share_one_user: true, ..options() });
    let running = cluster.running_pods();
    let mut product = Product::install(cluster, &running, "engine");
    Product::install(cluster, &running, "other");
    cluster.namespace("kube-system");
    create(cluster, &config_map("x", "engine", "settings"));
    let for_pods = product.register(&product.for_pods(Kind::Validating, "pods", &[]), "engine");
    Product::lose_pods(&[&product]);
    let network = workload("DaemonSet", "kube-system", "network");
    create(cluster, &network);
    wait_until_refused(cluster, &network);

    let mut every_write = matching(product.for_pods(Kind::Mutating, "all", &[]), "*", "*", "*/*");
    every_write["webhooks"][0]["matchConditions"] = json!([{"name": "its-own", "expression": "true"}]);
    let before = [create(cluster, &every_write), for_pods];
    wait_refused("all.lab.test", || try_pod(cluster, "engine", "probe"));

    product.backend.stop();
    let fix = undangle(cluster, "fix --yes --timeout 10s --backup all.json").exits(1);
    let fix = says(fix, &["still refuses: changing or rolling back Deployment engine/hook", "Still down:"]);
    cluster.wait_endpoints(&product.backend.target, 1);
    assert_eq!(pods(cluster, "kube-system").len(), 1, "{fix}");
    others_are_still_refused(cluster);

    product.backend.start();
    undangle(cluster, "fix --yes").success();
    assert_eq!(before.each_ref().map(|it| stored(cluster, it).unwrap()), before);
}

fn others_are_still_refused(cluster: &Cluster) {
    let client = cluster.client().with_query("dryRun=All");
    let name = |namespace| pods(cluster, namespace)[0]["metadata"]["name"].as_str().unwrap().to_owned();
    let [own, other] = ["engine", "other"].map(|it| format!("/api/v1/namespaces/{it}/pods/{}", name(it)));
    let (deployment, label) =
        (path(&workload("Deployment", "engine", "hook")), json!({"metadata": {"labels": {"a": "b"}}}));
    let retry = json!({"undangle.dev/retry": "1"});
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name("engine")}});
    let patch = |path: &str, patch| client.patch(path, Patch::Merge, &patch);
    let refused: [(&str, Response); 15] = [
        ("a pod with its labels", try_pod(cluster, "engine", "hook")),
        ("a pod in kube-system", try_pod(cluster, "kube-system", "network")),
        ("a change to its pod", patch(&own, label.clone())),
        ("the deletion of its pod", client.delete(&own)),
        ("an eviction", client.post(&format!("{own}/eviction"), &eviction)),
        ("a connection", cluster.client().post(&format!("{own}/exec?command=true&stdout=true"), &json!({}))),
        ("another pod's status", patch(&format!("{other}/status"), label.clone())),
        ("a scale", patch(&format!("{deployment}/scale"), json!({"spec": {"replicas": 2}}))),
        (
            "a retry with a change",
            patch(&deployment, json!({"metadata": {"annotations": retry}, "spec": {"replicas": 2}})),
        ),
        (
            "a retry with an annotation",
            patch(&deployment, json!({"metadata": {"annotations": {"undangle.dev/retry": "1", "a": "b"}}})),
        ),
        (
            "a slice of its Service",
            client.create(&objects::endpoint_slice(&Target::new("engine", "hook"), "10.244.9.9", true)),
        ),
        ("a change to a Node by a person", patch("/api/v1/nodes/lab", label)),
        ("a namespace", client.create(&objects::namespace("new"))),
        ("a deletion", client.delete("/api/v1/namespaces/engine/configmaps/settings")),
        ("a deletion of all", client.delete("/api/v1/namespaces/engine/configmaps")),
    ];
    for (what, response) in refused {
        assert!(response.message().contains(r#"failed calling webhook "all.lab.test""#), "{what}: {response}");
    }

    let as_a_node =
        client.with_header("Impersonate-User", "system:node:new").with_header("Impersonate-Group", "system:masters");
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"namespace": "kube-node-lease", "name": "new"}});
    for object in [json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "new"}}), lease] {
        as_a_node.create(&object).success();
    }
    wait_for("a node's own change", || {
        as_a_node.patch("/api/v1/nodes/lab", Patch::Merge, &json!({"spec": {"podCIDR": "10.1.0.0/24"}})).is_success()
    });
}

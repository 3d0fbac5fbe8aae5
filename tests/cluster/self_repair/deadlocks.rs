//! `selfRepair: [deadlocks]`, with the real scheduler and controllers.

use lab::objects::{self, path};
use lab::{Cluster, ClusterOptions, Kind, Patch, Program, Signal, Target, wait_for};
use serde_json::{Value, json};

use super::{actions, first_webhook, wait_event};
use crate::guard::node;
use crate::repair::support::*;

/// The workloads that the configuration's condition lets start, as `NAMESPACE/NAME=ACCOUNT`.
fn spared(cluster: &Cluster, configuration: &Value) -> Vec<String> {
    let webhook = first_webhook(cluster, configuration);
    let condition = webhook["matchConditions"][0]["expression"].as_str().and_then(undangle::judge::OwnPods::parse);
    let workloads = condition.into_iter().flat_map(|it| it.workloads);
    workloads.map(|it| format!("{}/{}={}", it.namespace, it.name, it.service_account)).collect()
}

#[track_caller]
fn wait_spared(cluster: &Cluster, configuration: &Value, expected: &[&str]) {
    lab::wait_until("the condition", || match spared(cluster, configuration) {
        found
            if found == expected
                && !cluster.client().get(&path(configuration)).text.contains("undangle-self-repair") =>
        {
            Ok(())
        }
        found => Err(format!("{found:?}")),
    });
}

#[test]
fn after_every_pod_is_lost_the_cluster_comes_back_by_itself() {
    let cluster = &Cluster::start_with(ClusterOptions { scheduler: true, ..Default::default() });
    let (client, running, node) = (cluster.client(), cluster.running_pods(), node(cluster, &[]));
    node.install(&cluster.overlay("enforce", "self-repair/deadlocks"));
    let [engine, injector] = ["engine", "injector"].map(|name| running.backend(&Target::new(name, "hook")));
    let on_pods = |kind: Kind, target: &Target| matching(kind.object(&target.namespace, target), "CREATE", "", "pods");
    let (validating, mutating) = (on_pods(Kind::Validating, &engine.target), on_pods(Kind::Mutating, &injector.target));
    let web = objects::deployment(&Target::new("default", "web"));
    let ready = |deployment: &Value| client.get(&path(deployment)).body["status"]["readyReplicas"] == 1;
    for target in [&engine.target, &injector.target] {
        cluster.namespace(&target.namespace);
        create(cluster, &objects::service(target));
        create(cluster, &objects::deployment(target));
        cluster.wait_endpoints(target, 1);
    }
    create(cluster, &web);
    let release = chart(cluster, "engine", std::slice::from_ref(&validating));
    let helm = || cluster.helm(Program::Helm4, &["upgrade", "--install", "engine", &release]).success();
    helm();
    let apply = |flags: &[&str]| {
        cluster
            .kubectl_with(&[flags, &["--server-side", "--field-manager=argocd-controller", "-f-"]].concat(), &mutating)
    };
    apply(&["apply"]).success();

    // The injector starts first, so that the engine's pods are mutated as always.
    wait_spared(cluster, &validating, &["engine/hook=default", "injector/hook=default"]);
    wait_spared(cluster, &mutating, &["injector/hook=default"]);
    wait_event(cluster, "SelfRepaired", "engine");
    let done = actions(&node, "engine").len();
    helm();
    apply(&["diff"]).success();
    apply(&["apply", "--force-conflicts"]).success();
    assert_eq!(
        (spared(cluster, &validating).len(), spared(cluster, &mutating).len(), actions(&node, "engine").len()),
        (2, 1, done)
    );
    let scan = says(undangle(cluster, "scan").success(), &["self-repair: ", "has undangle.dev/own-pods"]);
    assert!(!scan.stdout.contains("self-deadlock") && !scan.stdout.contains("left-unblocked"), "{scan}");
    says(undangle(cluster, "fix --yes").success(), &["Nothing to repair"]);
    let reviews = engine.reviews();
    client.create(&objects::pod(&Target::new("engine", "by-hand"))).success();
    assert!(engine.reviews() > reviews, "every other pod is still reviewed");

    node.hold(true);
    node.replicas().iter().for_each(|replica| replica.signal(Signal::Kill));
    for target in [&engine.target, &injector.target] {
        client.patch(&path(&objects::deployment(target)), Patch::Merge, &json!({"spec": {"replicas": 0}})).success();
        cluster.wait_endpoints(target, 0);
    }
    cluster.kubectl(&["delete", "pods", "--all", "-A", "--grace-period=0", "--force"]).success();
    wait_for("the application to be down", || !ready(&web));
    for target in [&engine.target, &injector.target] {
        client.patch(&path(&objects::deployment(target)), Patch::Merge, &json!({"spec": {"replicas": 1}})).success();
    }
    wait_for("the application to be back", || ready(&web));
    node.hold(false);
    node.wait_armed();

    // The condition follows the workload, and needs consent once the namespace is shared.
    create(
        cluster,
        &json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": "engine", "name": "new"}}),
    );
    let account = json!({"spec": {"template": {"spec": {"serviceAccountName": "new"}}}});
    client.patch(&path(&objects::deployment(&engine.target)), Patch::Merge, &account).success();
    wait_spared(cluster, &validating, &["engine/hook=new", "injector/hook=default"]);
    create(cluster, &objects::deployment(&Target::new("engine", "database")));
    wait_spared(cluster, &validating, &["injector/hook=default"]);
    let consent = |value| json!({"metadata": {"annotations": {"undangle.dev/self-repair": value}}});
    client.patch(&path(&validating), Patch::Merge, &consent("on")).success();
    wait_spared(cluster, &validating, &["engine/hook=new", "injector/hook=default"]);
    client.patch(&path(&validating), Patch::Merge, &consent("off")).success();
    wait_spared(cluster, &validating, &[]);

    crate::guard::switch_off(cluster);
    undangle(cluster, "restore --all").success();
    assert!(spared(cluster, &mutating).is_empty());
    says(undangle(cluster, "scan mwc/injector"), &["self-deadlock", "With selfRepair: [deadlocks]"]);
}

//! Deadlocks that are confined to their own namespaces, so that they can share a cluster.

use std::process::Stdio;

use lab::objects::{self, path};
use lab::{BAD_IMAGE, Cluster, Kind, Patch, RunningPods, Target, wait_for};
use serde_json::{Value, json};

use super::scene::*;
use crate::causes::expect::*;
use crate::repair::support::*;

scenarios!(shared_deadlocks:
    Main [
        two_webhooks_block_each_other,
        the_scheduler_is_blocked,
        a_bad_upgrade_can_be_rolled_back,
        an_interrupted_fix_can_be_run_again,
        a_workload_that_only_waits_is_retried,
        another_configuration_fails_the_same_requests,
    ]
);

pub fn set_image(product: &Product, image: &str) {
    let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}]);
    product.cluster.client().patch(&path(&product.deployment), Patch::Json, &patch).success();
}

/// A product whose webhook matches the pods of its own namespace, and that has lost them.
pub fn deadlocked<'a>(cluster: &'a Cluster, running: &RunningPods, id: &str) -> (Product<'a>, Value) {
    let product = Product::install(cluster, running, id);
    let before = product.register(&product.for_pods(Kind::Validating, id, &[id]), id);
    Product::lose_pods(&[&product]);
    (product, before)
}

fn two_webhooks_block_each_other(cluster: &Cluster, running: &RunningPods) {
    let [north, south] = ["north", "south"].map(|id| Product::install(cluster, running, id));
    let before = [
        north.register(&north.for_pods(Kind::Validating, "north", &["south"]), "south"),
        south.register(&south.for_pods(Kind::Mutating, "south", &["north"]), "north"),
    ];
    Product::lose_pods(&[&north, &south]);
    // The mutating one starts first, so that the other's pod gets its changes.
    let scan = says(undangle(cluster, "scan mwc/south").exits(1), &["a deadlock"]);
    let command = suggested(&scan, "undangle fix");
    assert_eq!(command, "undangle fix validatingwebhookconfiguration/north");
    says(
        paste(cluster, &format!("{command} --yes --backup north.json")).success(),
        &["Deployment south/hook can start"],
    );
    undangle(cluster, "wait north.lab.test south.lab.test --timeout 0").success();
    assert_eq!(before.each_ref().map(|it| stored(cluster, it).unwrap()), before);
}

fn the_scheduler_is_blocked(cluster: &Cluster, running: &RunningPods) {
    let product = Product::install(cluster, running, "unbound");
    let configuration = product.for_pods(Kind::Validating, "unbound", &["unbound"]);
    let before = create(cluster, &matching(configuration, "CREATE", "", "pods/binding"));
    product.scale(0);
    cluster.wait_endpoints(&product.backend.target, 0);
    let binding = json!({"metadata": {"name": "other"}, "target": {"kind": "Node", "name": "lab"}});
    create(cluster, &objects::pod(&Target::new("unbound", "other")));
    let bind =
        || cluster.client().with_query("dryRun=All").post("/api/v1/namespaces/unbound/pods/other/binding", &binding);
    wait_refused("no endpoints available", bind);
    product.scale(1);
    wait_for("the scheduler's error", || {
        pods(cluster, "unbound").iter().any(|it| {
            it["metadata"]["labels"]["app"] == "hook" && it["status"].to_string().contains("failed calling webhook")
        })
    });
    says(
        undangle(cluster, "fix service/hook -n unbound --yes --backup unbound.json").success(),
        &["scheduling its pods"],
    );
    assert_eq!(stored(cluster, &before).unwrap(), before);
}

fn a_bad_upgrade_can_be_rolled_back(cluster: &Cluster, running: &RunningPods) {
    let product = Product::install(cluster, running, "upgraded");
    let before = product.register(&product.for_pods(Kind::Validating, "upgraded", &["upgraded"]), "upgraded");
    let recreate = json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}});
    cluster.client().patch(&path(&product.deployment), Patch::Merge, &recreate).success();
    set_image(&product, BAD_IMAGE);
    // The new pod may or may not get through before the API server sees that the old one is gone.
    wait_refused("no endpoints available", || try_pod(cluster, "upgraded", "probe"));
    Product::lose_pods(&[&product]);

    let failed = undangle(cluster, "fix vwc/upgraded --yes --timeout 15s --backup upgraded.json").exits(1);
    let failed = says(failed, &["Still down:", "keeps crashing", "rollout undo", "own-pods stays", "To undo"]);
    assert!(has_the_condition(cluster, &before));
    // The condition has let in the backend's pod, and lets in no pod that a person makes to look like it.
    let mut forged = pods(cluster, "upgraded").remove(0);
    (forged["apiVersion"], forged["kind"]) = (json!("v1"), json!("Pod"));
    (forged["metadata"]["name"], forged["metadata"]["resourceVersion"]) = (json!("forged"), Value::Null);
    wait_refused("failed calling webhook", || cluster.client().create(&forged));
    let scan = undangle(cluster, "scan vwc/upgraded -o json").exits(1);
    finds(&scan, "warning left-unblocked", &["undangle.dev/own-pods"]);
    finds_no(&scan, "self-deadlock");

    paste(cluster, suggested(&failed, "kubectl")).success();
    let finish = format!("{} --yes", suggested(&failed, "undangle fix"));
    omits(says(paste(cluster, &finish).success(), &["Removed the matchCondition"]), "Backup");
    assert_eq!(stored(cluster, &before).unwrap(), before);
}

fn an_interrupted_fix_can_be_run_again(cluster: &Cluster, running: &RunningPods) {
    let (mut product, before) = deadlocked(cluster, running, "cut");
    product.backend.stop();
    let mut fix = command(cluster, "fix vwc/cut --yes --backup cut.json");
    let mut fix = fix.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_for("the condition", || has_the_condition(cluster, &before));
    fix.kill().unwrap();
    fix.wait().unwrap();

    product.backend.start();
    undangle(cluster, "fix vwc/cut --yes").success();
    assert!(!has_the_condition(cluster, &before));
    says(undangle(cluster, "restore cut.json").success(), &["Unchanged"]);
    assert_eq!(stored(cluster, &before).unwrap(), before);
}

fn a_workload_that_only_waits_is_retried(cluster: &Cluster, running: &RunningPods) {
    let product = Product::install(cluster, running, "healed");
    cluster.namespace("late");
    product.register(&product.for_pods(Kind::Validating, "healed", &["late"]), "late");
    product.scale(0);
    wait_refused("no endpoints available", || try_pod(cluster, "late", "probe"));
    let web = workload("Deployment", "late", "web");
    create(cluster, &web);
    wait_until_refused(cluster, &web);
    cluster.deepen_back_off(&[creator(cluster, &web)], "healed.lab.test");
    product.scale(1);
    undangle(cluster, "wait service/hook -n healed").success();

    let waits = ["only wait for their controller's next try", "Deployment late/web (0 of 1 pod)", "undangle fix"];
    says(undangle(cluster, "scan vwc/healed").success(), &waits);
    let why = says(undangle(cluster, "why -n late deployment/web").success(), &["has 0 of 1 pod", waits[0], waits[2]]);
    omits(why, "no endpoints available");
    assert_eq!(pods(cluster, "late").len(), 0);
    says(undangle(cluster, "fix vwc/healed --yes").success(), &["Retried Deployment late/web: it has 1 of 1 pod"]);
    omits(undangle(cluster, "scan vwc/healed").success(), "next try");
}

fn another_configuration_fails_the_same_requests(cluster: &Cluster, _: &RunningPods) {
    cluster.namespace("twice");
    for id in ["twice-a", "twice-b"] {
        let configuration = matching(Kind::Validating.object(id, &Target::new(id, "gone")), "CREATE", "", "secrets");
        create(cluster, &only_in(configuration, "twice"));
    }
    let fix = undangle(cluster, "fix vwc/twice-a --grace 0 --yes --backup twice.json").exits(1);
    says(fix, &["You did not name it", "validatingwebhookconfiguration/twice-b", "Deleted"]);
    undangle(cluster, "fix twice-b.lab.test --grace 0 --yes --backup twice-b.json").success();
}

//! Backends that only look gone, and Services that only look like the one that was meant.

use lab::objects::{self, path};
use lab::{Authority, Cluster, Kind, Patch, Target, wait_for};
use serde_json::{Value, json};

use super::support::*;
use crate::causes::expect::*;

scenarios!(shared_repair:
    Main [
        a_typo_in_the_selector,
        a_service_that_was_just_deleted,
        a_workload_of_the_same_release,
        a_workload_in_the_wrong_namespace,
        a_workload_in_the_wrong_namespace_and_no_service,
        another_installation_of_the_same_product,
        a_replica_set_with_no_pod,
        a_replication_controller_with_no_pod,
        a_rollout_with_no_pod,
        two_near_misses,
        a_namespace_in_a_restore,
        a_young_namespace,
        an_orphan_beside_an_unrelated_app,
        another_operator_s_service,
        a_service_of_the_same_release,
    ]
);

/// A webhook, and a conversion that needs no flag to be dropped. Gives them, and their names for a command line.
fn referrers(cluster: &Cluster, target: &Target) -> ([Value; 2], String) {
    let (id, target) = (&target.namespace, target.clone().ca_bundle(Authority::default().bundle()));
    let mut crd = Kind::Crd.object(id, &target);
    crd["spec"]["versions"].as_array_mut().unwrap().truncate(1);
    let objects = [Kind::Validating.object(id, &target), crd].map(|object| create(cluster, &object));
    (objects, format!("vwc/{id} crd/widgets.{id}.lab.test"))
}

#[track_caller]
fn left_alone(cluster: &Cluster, (objects, named): &([Value; 2], String), grace: &str, tokens: &[&str]) {
    let backup = objects[0]["metadata"]["name"].as_str().unwrap();
    let fix = undangle(cluster, &format!("fix {named} --grace {grace} --yes --backup {backup}.json"));
    for object in objects {
        assert!(stored(cluster, object).as_ref() == Some(object), "{} was changed by {fix}", path(object));
    }
    names(fix.exits(1), tokens);
    if grace == "0" {
        undangle(cluster, &format!("fix vwc/{backup} --unblock --grace 0 --yes --backup {backup}-unblocked.json"))
            .success();
        assert_eq!(stored(cluster, &objects[0]).unwrap()["webhooks"][0]["failurePolicy"], "Ignore");
    }
}

fn running(cluster: &Cluster, deployment: &Value) {
    cluster.namespace(deployment["metadata"]["namespace"].as_str().unwrap());
    cluster.ready_pods(&create(cluster, deployment));
}

fn a_typo_in_the_selector(cluster: &Cluster) {
    let target = Target::new("typo", "admission");
    let labels = |component| json!({"app": "spellcheck", "example.com/component": component});
    let mut deployment = objects::deployment(&Target::new("typo", "spellcheck"));
    deployment["spec"]["selector"]["matchLabels"] = labels("webhook");
    deployment["spec"]["template"]["metadata"]["labels"] = labels("webhook");
    running(cluster, &deployment);
    let mut service = objects::service(&target);
    service["spec"]["selector"] = labels("webhok");
    create(cluster, &service);
    left_alone(cluster, &referrers(cluster, &target), "0", &["Deployment", "spellcheck", "example.com/component"]);
}

fn a_service_that_was_just_deleted(cluster: &Cluster) {
    let target = Target::new("reapplied", "ledger-webhook-service");
    running(cluster, &objects::deployment(&Target::new("reapplied", "ledger-controller-manager")));
    let mut service = objects::service(&target);
    service["spec"]["selector"] = json!({"app": "ledger-controller-manager"});
    create(cluster, &service);
    cluster.wait_endpoints(&target, 1);
    let referrers = referrers(cluster, &target);
    cluster.client().delete(&path(&service)).success();
    left_alone(cluster, &referrers, "0", &["ledger-controller-manager"]);
}

/// Nothing but the release ties them: neither a name nor a port.
fn a_workload_of_the_same_release(cluster: &Cluster) {
    let mut deployment = objects::deployment(&Target::new("charted", "rules"));
    deployment["spec"]["template"]["spec"]["containers"][0]["ports"].take();
    deployment["spec"]["template"]["metadata"]["labels"]["app.kubernetes.io/instance"] = json!("prod");
    running(cluster, &deployment);
    let mut configuration = Kind::Validating.object("charted", &Target::new("charted", "doorman"));
    configuration["metadata"]["annotations"] =
        json!({"meta.helm.sh/release-name": "prod", "meta.helm.sh/release-namespace": "charted"});
    create(cluster, &configuration);
    names(
        undangle(cluster, "fix vwc/charted --grace 0 --yes --backup charted.json").exits(1),
        &["Deployment charted/rules"],
    );
    assert!(stored(cluster, &configuration).is_some());
}

fn a_workload_in_the_wrong_namespace(cluster: &Cluster) {
    let target = Target::new("intended", "surveyor");
    cluster.namespace("intended");
    create(cluster, &objects::service(&target));
    let misplaced = Target::new("accidental", "surveyor");
    running(cluster, &objects::deployment(&misplaced));
    let mut metrics = objects::service(&misplaced);
    metrics["metadata"]["name"] = json!("surveyor-metrics");
    metrics["spec"]["ports"] =
        json!([{"name": "http", "port": 8080}, {"name": "https", "port": 443, "targetPort": 8444}]);
    create(cluster, &metrics);
    left_alone(cluster, &referrers(cluster, &target), "0", &["Deployment accidental/surveyor"]);
}

fn a_workload_in_the_wrong_namespace_and_no_service(cluster: &Cluster) {
    running(cluster, &objects::deployment(&Target::new("astray", "lighthouse")));
    left_alone(
        cluster,
        &referrers(cluster, &Target::new("unmade", "lighthouse")),
        "0",
        &["Deployment astray/lighthouse"],
    );
}

fn another_installation_of_the_same_product(cluster: &Cluster) {
    let (old, new) = (Target::new("retired", "cartographer"), Target::new("current", "cartographer"));
    running(cluster, &objects::deployment(&new));
    cluster.namespace("retired");
    for target in [&old, &new] {
        create(cluster, &objects::service(target));
    }
    let orphan = create(cluster, &Kind::Validating.object("retired", &old));
    undangle(cluster, "fix vwc/retired --grace 0 --yes --backup retired.json").success();
    assert_eq!(stored(cluster, &orphan), None);
}

/// A Service, and a workload of this kind for it that is scaled to zero and not created yet.
fn podless(cluster: &Cluster, target: &Target, api_version: &str, kind: &str) -> Value {
    cluster.namespace(&target.namespace);
    create(cluster, &objects::service(target));
    let mut workload = objects::deployment(target);
    workload["apiVersion"] = json!(api_version);
    workload["kind"] = json!(kind);
    workload["spec"]["replicas"] = json!(0);
    workload
}

fn a_replica_set_with_no_pod(cluster: &Cluster) {
    let target = Target::new("bare", "replicated");
    create(cluster, &podless(cluster, &target, "apps/v1", "ReplicaSet"));
    left_alone(cluster, &referrers(cluster, &target), "0", &["ReplicaSet"]);
}

fn a_replication_controller_with_no_pod(cluster: &Cluster) {
    let target = Target::new("antique", "veteran");
    let mut controller = podless(cluster, &target, "v1", "ReplicationController");
    controller["spec"]["selector"] = json!({"app": target.name});
    create(cluster, &controller);
    left_alone(cluster, &referrers(cluster, &target), "0", &["ReplicationController"]);
}

/// Argo's controller keeps a ReplicaSet for each revision, as the Deployment controller does.
fn a_rollout_with_no_pod(cluster: &Cluster) {
    let target = Target::new("progressive", "canary");
    let mut crd = Kind::Crd.object("rollouts", &target);
    crd["metadata"]["name"] = json!("rollouts.argoproj.io");
    crd["spec"]["group"] = json!("argoproj.io");
    crd["spec"]["names"] = json!({"kind": "Rollout", "plural": "rollouts"});
    crd["spec"]["conversion"].take();
    crd["spec"]["versions"].as_array_mut().unwrap().truncate(1);
    crd["spec"]["versions"][0]["name"] = json!("v1alpha1");
    create(cluster, &crd);
    let rollout = podless(cluster, &target, "argoproj.io/v1alpha1", "Rollout");
    create(cluster, &rollout);
    let uid = cluster.client().get(&path(&rollout)).success().body["metadata"]["uid"].take();
    let owner = json!({"apiVersion": rollout["apiVersion"], "kind": "Rollout", "name": "canary", "uid": uid, "controller": true});
    let metadata = json!({"namespace": "progressive", "name": "canary-6d4b", "ownerReferences": [owner]});
    let revision =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": rollout["spec"]});
    create(cluster, &revision);
    left_alone(cluster, &referrers(cluster, &target), "0", &["Rollout"]);
}

fn two_near_misses(cluster: &Cluster) {
    for namespace in ["oslo", "lisbon"] {
        cluster.ready_service(&Target::new(namespace, "notary"));
    }
    left_alone(cluster, &referrers(cluster, &Target::new("central", "notary")), "0", &["oslo", "lisbon"]);
}

fn a_namespace_in_a_restore(cluster: &Cluster) {
    let mut namespace = objects::namespace("recovering");
    namespace["metadata"]["labels"] = json!({"velero.io/restore-name": "after-the-flood"});
    create(cluster, &namespace);
    left_alone(cluster, &referrers(cluster, &Target::new("recovering", "archivist")), "0", &["after-the-flood"]);
}

/// The references have outlasted the grace, and only the namespace has not.
fn a_young_namespace(cluster: &Cluster) {
    const GRACE: &str = "20s";
    let referrers = referrers(cluster, &Target::new("newborn", "midwife"));
    wait_for("the grace to pass", || {
        let plan = undangle(cluster, &format!("fix {} --grace {GRACE} --dry-run -o json", referrers.1));
        each(&plan, "decision").iter().all(|decision| decision != "within-grace")
    });
    cluster.namespace("newborn");
    left_alone(cluster, &referrers, GRACE, &["amespace", "newborn"]);
}

fn an_orphan_beside_an_unrelated_app(cluster: &Cluster) {
    let app = Target::new("commons", "storefront");
    running(cluster, &objects::deployment(&app));
    create(cluster, &objects::service(&app));
    let orphan = create(cluster, &Kind::Validating.object("commons", &Target::new("commons", "image-verifier")));
    undangle(cluster, "fix vwc/commons --grace 0 --yes --backup commons.json").success();
    assert_eq!(stored(cluster, &orphan), None);
}

/// What `scan` says of a webhook of the release `id`, whose Service is found only in a namespace of `owner`.
fn scan_beside(cluster: &Cluster, id: &str, service: &str, owner: &str) -> lab::Output {
    let of = |release| json!({"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": release});
    let candidate = cluster.backend(&Target::new(owner, service));
    let owned = json!({"metadata": {"annotations": of(owner)}});
    cluster.client().patch(&path(&objects::service(&candidate.target)), Patch::Merge, &owned).success();
    let missing = Target::new(format!("{id}-system"), service).ca_bundle(Authority::default().bundle());
    let mut configuration = Kind::Validating.object(id, &missing);
    configuration["metadata"]["annotations"] = of(id);
    create(cluster, &configuration);
    undangle(cluster, &format!("scan vwc/{id} --grace 0")).exits(1)
}

fn another_operator_s_service(cluster: &Cluster) {
    omits(scan_beside(cluster, "billing", "webhook-service", "shipping"), "--retarget");
}

fn a_service_of_the_same_release(cluster: &Cluster) {
    names(scan_beside(cluster, "catalog", "indexer", "catalog"), &["--retarget"]);
}

//! `selfRepair: [orphans]`. The scenarios share one cluster, because they spend their time waiting.

use lab::objects::{self, config_map, path, widget};
use lab::{Cluster, Kind, Node, Patch, Program, Signal, Target, wait_for, wait_until};
use serde_json::{Value, json};

use super::{actions, first_webhook, install, wait_event, wait_policy};
use crate::repair::support::*;

fn target(namespace: &str) -> Target {
    Target::new(namespace, "hook").ca_bundle(lab::Authority::default().bundle())
}

fn for_widgets(id: &str, target: &Target) -> Value {
    matching(Kind::Validating.object(id, target), "UPDATE", &format!("{id}.lab.test"), "widgets")
}

/// A Deployment that serves the configuration, once the replicas have had a pass in which to see that.
fn serve(cluster: &Cluster, target: &Target, configuration: &Value) {
    cluster.deploy_on(target, &["lab"]);
    create(cluster, configuration);
    wait_for_a_pass(cluster, &format!("{}-served", target.namespace));
}

/// The repair of another object shows that self-repair has seen all that happened before, and that the grace is over.
fn wait_for_a_pass(cluster: &Cluster, id: &str) {
    cluster.namespace(id);
    let witness = create(cluster, &Kind::Mutating.object(id, &target(id)));
    delete_namespace(cluster, id);
    wait_policy(cluster, &witness, "Ignore");
    cluster.client().delete(&path(&witness)).success();
}

fn delete_namespace(cluster: &Cluster, name: &str) {
    cluster.client().delete(&path(&objects::namespace(name))).success();
}

scenarios!(shared_self_repair:
    Main [knative, kubevirt_beside_backends_that_are_only_down, api_service, an_owner_that_reverts]
);

/// The namespace went and the webhook stayed, and refused the ConfigMaps of the next install.
fn knative(cluster: &Cluster, node: &Node) {
    let target = target("serving");
    let (leftover, settings) =
        (Kind::Validating.object("serving", &target), config_map("serving", "default", "settings"));
    let helm = |policy: &str| {
        let mut webhook = leftover.clone();
        webhook["webhooks"][0]["failurePolicy"] = json!(policy);
        let chart = chart(cluster, "serving", &[objects::service(&target), objects::deployment(&target), webhook]);
        cluster.helm(Program::Helm4, &["upgrade", "--install", "serving", &chart, "-n=serving", "--create-namespace"])
    };
    helm("Fail").success();
    cluster.ready_service(&Target::new("elsewhere", "hook"));
    let before = stored(cluster, &leftover);

    delete_namespace(cluster, "serving");
    wait_policy(cluster, &leftover, "Ignore");
    create(cluster, &settings);
    assert!(wait_event(cluster, "SelfRepaired", "serving").contains("its namespace"));
    for command in ["status", "list --no-probe", "scan --no-probe vwc/serving"] {
        says(undangle(cluster, command), &["webhook serving.lab.test: set to Ignore until its backend is back"]);
    }
    wait_for("the metric", || {
        node.replicas().iter().any(|it| it.metrics().sum("undangle_self_repair_open_webhooks", &[]) > 0.0)
    });

    // The backend comes back without the installer.
    wait_gone(cluster, &objects::namespace("serving"));
    cluster.ready_service(&target);
    wait_policy(cluster, &leftover, "Fail");
    assert_eq!(stored(cluster, &leftover), before);
    wait_event(cluster, "SelfRepairUndone", "serving");

    // The chart decides, and no record is left that would overrule it.
    for policy in ["Fail", "Ignore"] {
        delete_namespace(cluster, "serving");
        wait_policy(cluster, &leftover, "Ignore");
        wait_gone(cluster, &objects::namespace("serving"));
        helm(policy).success();
        let live = cluster.client().get(&path(&leftover)).body;
        assert_eq!(live["webhooks"][0]["failurePolicy"], policy);
        assert_eq!(live["metadata"]["annotations"]["undangle.dev/unblocked"], json!(null));
    }
    wait_until("each action to be logged once", || {
        let done = actions(node, "serving");
        if done == ["set-ignore", "set-fail", "set-ignore", "set-ignore"] { Ok(()) } else { Err(done.join(" ")) }
    });
}

/// The operator was deleted first, and its webhook refused the removal of a finalizer.
fn kubevirt_beside_backends_that_are_only_down(cluster: &Cluster, _: &Node) {
    let client = cluster.client();
    let deployment = |id: &str| path(&objects::deployment(&target(id)));
    let closed = ["scaled", "crashing", "no-service", "renamed", "pods-kept", "core-kinds", "opted-out"];
    let configuration = |id: &str| {
        let is_for_core_kinds = ["core-kinds", "opted-in"].contains(&id);
        let mut object =
            if is_for_core_kinds { Kind::Validating.object(id, &target(id)) } else { for_widgets(id, &target(id)) };
        if let Some(consent) = id.strip_prefix("opted-") {
            object["metadata"]["annotations"] =
                json!({"undangle.dev/self-repair": if consent == "in" { "on" } else { "off" }});
        }
        object
    };
    let mut crd = Kind::Crd.object("virt", &target("virt"));
    crd["spec"]["conversion"].take();
    create(cluster, &crd);
    let mut machine = widget("virt", "v1", "default", "main");
    machine["metadata"]["finalizers"] = json!(["lab.test/clean-up"]);
    create(cluster, &machine);
    for id in closed.into_iter().chain(["opted-in"]) {
        cluster.deploy_on(&target(id), &["lab"]);
        create(cluster, &configuration(id));
    }
    serve(cluster, &target("virt"), &configuration("virt"));

    let stop_pod = |id: &str| cluster.set_pod_ready(id, &cluster.pods_of(&objects::deployment(&target(id)))[0], false);
    client.patch(&deployment("scaled"), Patch::Merge, &json!({"spec": {"replicas": 0}})).success();
    stop_pod("crashing");
    client.delete(&path(&objects::service(&target("no-service")))).success();
    let mut successor = objects::deployment(&target("renamed"));
    (successor["metadata"]["name"], successor["spec"]["replicas"]) = (json!("successor"), json!(0));
    client.create(&successor).success();
    stop_pod("pods-kept");
    client.delete(&format!("{}?propagationPolicy=Orphan", deployment("pods-kept"))).success();
    for id in ["renamed", "core-kinds", "opted-out", "opted-in", "virt"] {
        client.delete(&deployment(id)).success();
    }
    let remove_finalizer = || client.patch(&path(&machine), Patch::Merge, &json!({"metadata": {"finalizers": null}}));
    cluster.wait_endpoints(&target("virt"), 0);
    wait_refused("no endpoints available", remove_finalizer);
    wait_until("the write to pass", || remove_finalizer().into_result());
    assert!(wait_event(cluster, "SelfRepaired", "virt").contains("Deployment virt/hook was deleted"));
    wait_policy(cluster, &configuration("opted-in"), "Ignore");

    wait_for_a_pass(cluster, "after-virt");
    for id in closed {
        assert_eq!(first_webhook(cluster, &configuration(id))["failurePolicy"], "Fail", "{id}");
    }
    let off = json!({"metadata": {"annotations": {"undangle.dev/self-repair": "off"}}});
    client.patch(&path(&configuration("opted-in")), Patch::Merge, &off).success();
    wait_policy(cluster, &configuration("opted-in"), "Fail");
}

fn api_service(cluster: &Cluster, node: &Node) {
    let backend = cluster.backend(&Target::new("metrics", "api"));
    let (object, name) = (Kind::ApiService.object("metrics", &backend.target), "v1.metrics.api.lab.test");
    let before = create(cluster, &object);
    delete_namespace(cluster, "metrics");
    wait_gone(cluster, &objects::namespace("metrics"));
    wait_gone(cluster, &object);
    wait_event(cluster, "SelfRepaired", name);
    assert_eq!(actions(node, name), ["delete-apiservice"]);
    for command in ["status", "list --no-probe", "scan --no-probe"] {
        says(undangle(cluster, command), &["APIService v1.metrics.api.lab.test: deleted, with a backup"]);
    }

    cluster.ready_service(&backend.target);
    let restore = format!("restore apiservice/{name}");
    says(
        undangle(cluster, &restore).exits(2),
        &["served by Service metrics/api", "no APIService was created", "--yes"],
    );
    let backups = "/api/v1/namespaces/undangle-system/configmaps/undangle-self-repair";
    let backup = cluster.client().get(backups).body["data"][name].take();
    let mut planted: Value = serde_json::from_str(backup.as_str().unwrap()).unwrap();
    planted["changes"][0]["before"] = Kind::Mutating.object("planted", &backend.target);
    cluster.client().patch(backups, Patch::Merge, &json!({"data": {"planted": planted.to_string()}})).success();
    says(undangle(cluster, "restore apiservice/planted --yes").exits(2), &["is not the deletion of that APIService"]);
    cluster.client().patch(backups, Patch::Merge, &json!({"data": {"planted": null}})).success();

    says(undangle(cluster, &format!("{restore} --yes")).success(), &["Created APIService"]);
    assert_eq!(stored(cluster, &object).unwrap()["spec"], before["spec"]);
    wait_for("its backup to go", || cluster.client().get(backups).body["data"].is_null());
    cluster.client().delete(&path(&object)).success();
}

fn an_owner_that_reverts(cluster: &Cluster, node: &Node) {
    let (object, flux) =
        (Kind::Mutating.object("synced", &target("synced")), "fieldManager=kustomize-controller&force=true");
    let sync = || cluster.client().with_query(flux).patch(&path(&object), Patch::Apply, &object).success();
    cluster.namespace("synced");
    sync();
    delete_namespace(cluster, "synced");
    for _ in 0..2 {
        wait_policy(cluster, &object, "Ignore");
        sync();
    }
    assert!(wait_event(cluster, "SelfRepairStopped", "synced").contains("reverted twice"));
    wait_for("status to say so", || undangle(cluster, "status").stdout.contains("Self-repair has stopped for"));
    wait_for_a_pass(cluster, "after-synced");
    assert_eq!(first_webhook(cluster, &object)["failurePolicy"], "Fail");
    assert_eq!(actions(node, "synced").iter().filter(|it| *it == "set-ignore").count(), 2);
}

#[test]
fn it_needs_no_leader_and_an_interrupted_repair_can_be_finished_or_undone() {
    let cluster = &Cluster::start();
    let (client, node) = (cluster.client(), install(cluster, &["orphans"]));
    let mut on_leases =
        matching(Kind::Validating.object("leases", &target("gate")), "*", "coordination.k8s.io", "leases");
    on_leases["webhooks"][0]["timeoutSeconds"] = json!(1);
    cluster.namespace("gate");
    create(cluster, &on_leases);
    let leaders = || node.replicas().iter().map(|it| it.metrics().sum("undangle_leader", &[])).sum::<f64>();
    wait_for("the Lease to run out", || leaders() == 0.0);
    delete_namespace(cluster, "gate");
    wait_policy(cluster, &on_leases, "Ignore");
    wait_for("a leader", || leaders() == 1.0);

    // A repair is two writes. This is the first by itself, as a replica that was killed after it leaves the object.
    let object = Kind::Validating.object("halfway", &target("halfway"));
    let release = chart(cluster, "halfway", std::slice::from_ref(&object));
    let helm = || cluster.helm(Program::Helm4, &["upgrade", "--install", "halfway", &release]).success();
    node.hold(true);
    cluster.namespace("halfway");
    helm();
    node.replicas().iter().for_each(|replica| replica.signal(Signal::Kill));
    delete_namespace(cluster, "halfway");
    let mut halfway = client.get(&path(&object)).body;
    let mark = client.get(&path(&on_leases)).body["metadata"]["annotations"]["undangle.dev/unblocked"].take();
    halfway["metadata"]["annotations"]["undangle.dev/unblocked"] =
        json!(mark.as_str().unwrap().replace("leases", "halfway"));
    halfway["webhooks"][0]["failurePolicy"] = json!("Ignore");
    client.impersonate(super::ACCOUNT, &[]).with_query("fieldManager=undangle-self-repair").replace(&halfway).success();
    node.hold(false);
    wait_policy(cluster, &object, "Ignore");

    cluster.helm(Program::Helm4, &["uninstall", "undangle", "-n=undangle-system"]).success();
    helm();
    assert_eq!(first_webhook(cluster, &object)["failurePolicy"], "Fail");
    says(
        undangle(cluster, "restore --all").success(),
        &["Restored ValidatingWebhookConfiguration leases", "self-repair is still on"],
    );
    assert_eq!(stored(cluster, &on_leases).unwrap()["metadata"]["annotations"], json!(null));
    let scan = undangle(cluster, "scan --no-probe --grace 0 vwc/leases").exits(1);
    says(scan, &["service-missing", "With selfRepair: [orphans], undangle's server repairs this by itself."]);
}

//! Four outages that real projects had. Each is first reproduced without undangle, and then ends well with it.

use lab::objects::{self, config_map, path, widget};
use lab::{Cluster, Kind, Patch, Program, Run, Target, repository, wait_for, wait_until};
use serde_json::{Value, json};

use crate::repair::support::*;

fn apply(cluster: &Cluster, objects: &[&Value]) -> lab::Output {
    cluster.kubectl_with(&["apply", "-f", "-"], json!({"apiVersion": "v1", "kind": "List", "items": objects}))
}

/// A chart with its webhooks switched off still shipped a CRD that converts through them.
#[test]
fn opentelemetry() {
    let cluster = Cluster::start();
    let chart = repository("tests/fixtures/charts/collector");
    let helm = |verb: &str| cluster.helm(Program::Helm3, &[verb, "collector", chart.to_str().unwrap()]);
    let metadata = json!({"namespace": "default", "name": "first"});
    let collector = json!({"apiVersion": "telemetry.lab.test/v1beta1", "kind": "Collector", "metadata": metadata});
    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/collectors.telemetry.lab.test";

    helm("install").success();
    create(&cluster, &collector);
    let list = || cluster.kubectl(&["get", "collectors.v1alpha1.telemetry.lab.test"]);
    says(wait_failing("conversion webhook for", list), &["service \"collector-webhook\" not found"]);
    cluster.helm(Program::Helm3, &["uninstall", "collector"]).success();
    wait_for("the CRD to go", || cluster.client().get(crd).status == 404);

    let rendered = helm("template").success().stdout;
    says(command(&cluster, "lint -").run_with(&rendered).exits(1), &["service-missing", "collector-webhook"]);
    let node = cluster.node(BIN);
    node.install("enforce");
    let why = |error: &str| command(&cluster, "why -").run_with(error);
    let rejected = cluster.kubectl_with(&["apply", "-f", "-"], &rendered).exits(1);
    says(why(&rejected.stderr).success(), &["would have left a reference dangling (service-missing)"]);
    says(rejected, &["Forbidden", "service-missing"]);
    says(helm("install").success(), &["service-missing", "does not exist yet"]);
    // The fence only warns a dry run.
    let dry_run = cluster.client().with_query("dryRun=All");
    wait_for("the fence", || dry_run.create(&collector).warnings.iter().any(|text| text.contains("conversion-broken")));
    let fenced = apply(&cluster, &[&collector]).exits(1);
    says(why(&fenced.stderr).exits(1), &["refused a custom resource", "service-missing", "collector-webhook"]);
    says(fenced, &["conversion-broken", "collector-webhook"]);
    assert_eq!(stored(&cluster, &collector), None);
}

/// Uninstalling left the webhook configurations behind, and they refused the ConfigMaps of the next install.
#[test]
fn knative() {
    let cluster = Cluster::start();
    let target = Target::new("serving", "webhook").ca_bundle(lab::Authority::default().bundle());
    let (namespace, settings) = (objects::namespace("serving"), config_map("serving", "serving", "settings"));
    let leftovers = [Kind::Validating, Kind::Mutating].map(|kind| kind.object("serving", &target));
    let install = || {
        cluster.ready_service(&target);
        apply(&cluster, &leftovers.each_ref()).success();
    };
    let uninstall = || cluster.kubectl(&["delete", "namespace", "serving"]).success();

    install();
    assert_eq!(uninstall().stderr, "");
    says(
        apply(&cluster, &[&namespace, &settings]).exits(1),
        &["failed calling webhook", "service \"webhook\" not found"],
    );

    install();
    let node = cluster.node(BIN);
    node.set_env("UNDANGLE_GRACE", "1s");
    node.install("strict");
    let service = cluster.kubectl(&["-n", "serving", "delete", "service", "webhook", "--dry-run=server"]);
    says(service.success(), &["Warning", "service-in-use"]);
    says(uninstall(), &["Warning", "service-in-use", "serving/webhook"]);
    wait_for("the audit's Events", || {
        let events = cluster.kubectl(&["get", "events", "--field-selector", "involvedObject.name=serving"]).stdout;
        let reported = |kind| events.lines().any(|line| line.contains(kind) && line.contains("service-missing"));
        ["validatingwebhookconfiguration", "mutatingwebhookconfiguration"].into_iter().all(reported)
    });
    says(undangle(&cluster, "fix --grace 0 --yes").success(), &["2 repairs in 2 objects"]);
    assert_eq!(leftovers.each_ref().map(|object| stored(&cluster, object)), [None, None]);
    apply(&cluster, &[&namespace, &settings]).success();
    install();
}

/// The operator was deleted first. Its webhook then refused the removal of a finalizer, and so its CRD hung.
#[test]
fn kubevirt() {
    let cluster = Cluster::start();
    let operator = Target::new("virt", "operator").ca_bundle(lab::Authority::default().bundle());
    cluster.ready_service(&operator);
    let crd = create(&cluster, &Kind::Crd.object("virt", &operator));
    let mut machine = widget("virt", "v1", "virt", "main");
    machine["metadata"]["finalizers"] = json!(["lab.test/clean-up"]);
    let no_conversion = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
    cluster.client().patch(&path(&crd), Patch::Merge, &no_conversion).success();
    create(&cluster, &machine);
    let validator = matching(Kind::Validating.object("virt", &operator), "UPDATE", "virt.lab.test", "widgets");
    let validator = create(&cluster, &validator);

    cluster.client().delete(&path(&objects::pod(&operator))).success();
    cluster.client().delete(&path(&crd)).success();
    wait_for("the CRD to wait", || cluster.client().get(&path(&machine)).text.contains("deletionTimestamp"));
    let by_hand = json!({"metadata": {"finalizers": null}});
    let dry_run = cluster.client().with_query("dryRun=All");
    wait_refused("no endpoints available for service \"operator\"", || {
        dry_run.patch(&path(&machine), Patch::Merge, &by_hand)
    });

    let node = cluster.node(BIN);
    node.install("strict");
    let why = says(
        undangle(&cluster, "why crd/widgets.virt.lab.test").exits(1),
        &[
            "CustomResourceDefinition widgets.virt.lab.test is being deleted",
            "Widget virt/main is being deleted, and waits for the finalizer lab.test/clean-up",
            "removing a finalizer calls ValidatingWebhookConfiguration virt, webhook virt.lab.test",
            "Service virt/operator has no ready endpoint",
            "its selector matches no Pod",
        ],
    );
    let fix = suggested(&why, "undangle fix");
    paste(&cluster, &format!("{fix} --yes --backup first.json")).success();
    undangle(&cluster, "restore first.json").success();
    assert_eq!(stored(&cluster, &validator), Some(validator));
    paste(&cluster, &format!("{fix} --yes --backup second.json")).success();

    assert_eq!(stored(&cluster, &machine).unwrap()["metadata"]["finalizers"], machine["metadata"]["finalizers"]);
    let why = says(undangle(&cluster, "why crd/widgets.virt.lab.test").success(), &["if the operator is gone"]);
    paste(&cluster, suggested(&why, "kubectl")).success();
    wait_gone(&cluster, &crd);
}

/// A script applied the first resource before the webhook that it had just installed had an endpoint.
#[test]
fn kudo() {
    let cluster = Cluster::start();
    let target = Target::new("kudo", "manager");
    let mut backend = cluster.backend_for_pod(&target, cluster.unready_service(&target));
    let (webhook, first) = (Kind::Mutating.object("kudo", &backend.target), config_map("kudo", "default", "first"));

    assert_eq!(apply(&cluster, &[&webhook]).success().stderr, "");
    let dry_run = cluster.client().with_query("dryRun=All");
    wait_refused("no endpoints available for service \"manager\"", || dry_run.create(&first));
    cluster.client().delete(&path(&webhook)).success();

    let node = cluster.node(BIN);
    node.install("enforce");
    says(apply(&cluster, &[&webhook]).success(), &["no-endpoints: Service kudo/manager", "normal during an install"]);
    let mut wait = cluster.spawn("wait", command(&cluster, "wait mutatingwebhookconfiguration/kudo"));
    wait_for("wait to say why", || wait.log().contains("no ready endpoint"));
    cluster.set_ready(&target, true);
    wait_for("wait to call the backend", || wait.log().contains("does not answer"));
    backend.start();
    assert!(wait_until("wait to end", || wait.exit().ok_or("it runs")).success());
    apply(&cluster, &[&first]).success();
    assert!(backend.reviews() > 0);
}

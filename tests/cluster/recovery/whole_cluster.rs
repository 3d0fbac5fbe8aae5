//! All nodes were replaced, and a policy engine's webhook matches every pod.

use lab::objects::{self, path};
use lab::{Cluster, Kind, Run, wait_for};
use serde_json::{Value, json};

use super::scene::*;
use crate::causes::expect::*;
use crate::repair::support::*;

const SCREEN: (usize, usize) = (120, 30);

#[test]
fn one_fix_brings_every_workload_back_and_opens_nothing_to_others() {
    let cluster = &Cluster::start_with(lab::ClusterOptions { audit_log: true, ..options() });
    let running = cluster.running_pods();
    let [engine, mesh, certs, metrics] =
        ["engine", "mesh", "certs", "metrics"].map(|it| Product::install(cluster, &running, it));
    let mut injector = mesh.for_pods(Kind::Mutating, "injector", &["shop"]);
    injector["webhooks"][0]["failurePolicy"] = json!("Ignore");
    cluster.namespace("shop");
    let gates = [
        engine.register(&engine.for_pods(Kind::Validating, "policy", &[]), "shop"),
        engine.register(&engine.for_pods(Kind::Mutating, "defaults", &[]), "shop"),
    ];
    mesh.register(&injector, "shop");
    for (kind, id, of) in [
        (Kind::Validating, "policies", &engine),
        (Kind::Validating, "issuers", &certs),
        (Kind::Crd, "certs", &certs),
        (Kind::ApiService, "metrics", &metrics),
    ] {
        create(cluster, &kind.object(id, &of.backend.target));
    }
    create(cluster, &workload("Deployment", "shop", "survivor"));
    wait_for("a pod that keeps running", || pods(cluster, "shop").iter().any(|it| it["status"]["phase"] == "Running"));
    let survivor = pods(cluster, "shop")[0]["metadata"]["uid"].clone();

    Product::lose_pods(&[&engine, &mesh, &certs, &metrics]);
    let applications =
        ["Deployment", "StatefulSet", "DaemonSet", "Job"].map(|it| workload(it, "shop", &it.to_lowercase()));
    for application in &applications {
        create(cluster, application);
        wait_until_refused(cluster, application);
    }
    let deployments = [&engine.deployment, &mesh.deployment, &certs.deployment, &metrics.deployment, &applications[0]];
    cluster.deepen_back_off(&deployments.map(|it| creator(cluster, it)), "defaults.lab.test");

    every_command_leads_with_the_deadlock(cluster);
    let fix = says(
        undangle(cluster, "fix --yes --timeout 1m").success(),
        &["Changed", "Removed the matchCondition", "Up: Service engine/hook", "Up: Service mesh/hook", "Retried"],
    );
    assert_eq!(pods(cluster, "shop").len(), 1 + applications.len(), "{fix}");
    assert!(pods(cluster, "shop").iter().any(|pod| pod["metadata"]["uid"] == survivor), "a running pod was replaced");
    assert_eq!(gates.each_ref().map(|it| stored(cluster, it).unwrap()), gates);
    for application in &applications {
        assert!(!cluster.client().get(&path(&creator(cluster, application))).text.contains("undangle.dev/retry\":\""));
    }
    every_new_pod_but_the_engines_passed_the_webhooks(cluster);
    says(undangle(cluster, "fix").success(), &["Nothing to repair among 7 references"]);
}

fn every_command_leads_with_the_deadlock(cluster: &Cluster) {
    let on_a_terminal = |line| {
        let output = command(cluster, line).env("COLUMNS", SCREEN.0.to_string()).run().exits(1);
        let is_a_command = |line: &str| line.contains("undangle fix ");
        assert!(output.stdout.lines().all(|it| it.chars().count() <= SCREEN.0 || is_a_command(it)), "{output}");
        assert!(output.stdout.lines().count() <= SCREEN.1, "{output}");
        output
    };
    let repair = "undangle fix validatingwebhookconfiguration/policy mutatingwebhookconfiguration/defaults\n";
    let every_pod = "these requests fail: creating any Pod, in every namespace";
    let scan = says(on_a_terminal("scan"), &["a deadlock", every_pod, "Blocks", "certs/hook", "shop/job", repair]);
    assert!(says(scan, &["error[self-deadlock]"]).stdout.starts_with("Service engine/hook\n"));
    says(
        on_a_terminal("fix --dry-run"),
        &["policy.lab.test", every_pod, "blocks", "undangle.dev/own-pods", "shop/job"],
    );
    for asked in ["why -n shop deployment/deployment", "why issuers.lab.test", "why service/hook -n metrics"] {
        let why = says(on_a_terminal(asked), &["a deadlock", repair]);
        assert!(omits(why, "--unblock").stdout.starts_with("Root cause: Service engine/hook"));
    }

    let findings = undangle(cluster, "scan -o json").exits(1).json()["findings"].take();
    let of_certs = findings.as_array().unwrap().iter().find(|it| it["name"] == "issuers").unwrap();
    assert_eq!(format!("{}\n", of_certs["fix"].as_str().unwrap()), repair);
    assert!(["policy", "defaults"].iter().any(|name| of_certs["blockedBy"]["name"] == *name), "{of_certs}");
    // One of the two would be opened for nothing.
    says(
        undangle(cluster, "fix policy.lab.test --yes").exits(1),
        &["other webhooks too", repair, "Nothing was changed"],
    );
    says(undangle(cluster, "fix service/hook --yes").exits(2), &["choose one with -n"]);
}

/// The API server's audit log names each mutating webhook that it called, and each that failed open.
fn every_new_pod_but_the_engines_passed_the_webhooks(cluster: &Cluster) {
    let is_a_new_pod = |event: &&Value| {
        let is_real = !event["requestURI"].as_str().unwrap().contains("dryRun");
        let is_a_pod = event["objectRef"]["resource"] == "pods" && event["objectRef"]["subresource"].is_null();
        is_real && is_a_pod && event["verb"] == "create" && event["responseStatus"]["code"] == 201
    };
    let events = cluster.audit_events();
    let first_refusal =
        events.iter().position(|it| it["objectRef"]["resource"] == "pods" && it["responseStatus"]["code"] == 500);
    let since = &events[first_refusal.unwrap()..];
    let created = Vec::from_iter(since.iter().filter(is_a_new_pod));
    assert_eq!((&created[0]["objectRef"]["namespace"], created.len()), (&json!("engine"), 8));
    for event in &created[1..] {
        assert!(event["annotations"].to_string().contains("defaults.lab.test"), "{event}");
    }
    // A controller may also try again by itself, at any time. Those that `fix` retries come after every backend.
    let is_in_shop = |event: &Value| event["objectRef"]["namespace"] == "shop";
    let is_a_retry = |event: &Value| event["requestURI"].as_str().unwrap().contains("fieldManager=undangle-fix");
    let first_retry = since.iter().position(|event| is_in_shop(event) && is_a_retry(event)).unwrap();
    for event in since[first_retry..].iter().filter(is_a_new_pod) {
        assert!(is_in_shop(event) && !event["annotations"].to_string().contains("failed-open"), "{event}");
    }
    let by_hand = objects::pod(&lab::Target::new("engine", "hook"));
    assert!(cluster.client().with_query("dryRun=All").create(&by_hand).is_success());
}

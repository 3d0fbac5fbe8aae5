//! Namespaces, workloads, Services and Helm releases as targets.

use std::fs;

use lab::{Kind, Program, Run, Target, objects};
use serde_json::{Value, json};

use super::Scene;
use crate::scan::{BIN, assert_contains, create};

/// Each reference as "breaks CustomResourceDefinition NAME".
pub fn outcomes(lost: &Value) -> Vec<String> {
    let line = |it: &Value| format!("{} {} {}", it["outcome"], it["kind"], it["name"]).replace('"', "");
    lost["references"].as_array().unwrap().iter().map(line).collect()
}

pub fn each_kind_of_reference_has_its_effect(scene: &Scene) {
    let (cluster, target) = (&scene.cluster, Target::new("kinds", "hook"));
    cluster.deploy_on(&target, &["spare", "spare"]);
    cluster.deploy_on(&Target::new("kinds", "web"), &["spare"]);
    let mut open = Kind::Mutating.object("open", &target);
    open["webhooks"][0]["failurePolicy"] = json!("Ignore");
    let mut single = Kind::Crd.object("single", &target);
    single["spec"]["versions"].as_array_mut().unwrap().truncate(1);
    let mut outside = Kind::Validating.object("outside", &target);
    outside["webhooks"][0]["clientConfig"] = json!({"url": "https://127.0.0.1:1/"});
    [open, single, outside].iter().for_each(|object| drop(create(cluster, object)));

    let shown = scene.run(&["-n=kinds", "deploy/hook"]).success().stdout;
    assert_contains(&shown, "warning: all 2 of its ready pods would go with Deployment hook");
    assert_contains(&shown, "this webhook is not applied when creating or updating any ConfigMap");
    assert_contains(&shown, "unchecked: ValidatingWebhookConfiguration outside");
    assert_contains(
        &shown,
        "would break; 1 fail-open webhook would not be applied; 1 other reference could not be checked",
    );

    create(cluster, &Kind::Crd.object("kinds", &target));
    let api_service = create(cluster, &Kind::ApiService.object("kinds", &target));
    for (argument, cause) in [
        ("deployments.apps/hook", "would go with Deployment hook"),
        ("svc/hook", "the Service would be deleted"),
        ("namespace/kinds", "its namespace would be deleted"),
    ] {
        let lost = scene.lost(&["-n=kinds", argument], 1)[0].take();
        assert_contains(&lost["cause"].to_string(), cause);
        let expected = [
            "breaks CustomResourceDefinition widgets.kinds.lab.test",
            "breaks APIService v1.kinds.api.lab.test",
            "skipped MutatingWebhookConfiguration open",
            "unused CustomResourceDefinition widgets.single.lab.test",
        ];
        assert_eq!(outcomes(&lost), expected);
        assert_contains(&lost["references"][0]["effect"].to_string(), "in a version other than the stored one");
        assert_contains(&lost["references"][1]["effect"].to_string(), "deleting any namespace");
        assert_eq!(lost["restart"]["possible"], "yes");
    }
    assert_eq!(scene.lost(&["-n=kinds", "deploy/web", "svc/web"], 0), json!([]));
    let pods = scene.lost(&["-n=kinds", "svc/hook"], 1)[0]["pods"].take();
    let [first, second] = [0, 1].map(|place| format!("pod/{}", pods[place]["name"].as_str().unwrap()));
    assert_eq!(scene.lost(&["-n=kinds", &first], 0), json!([]));
    assert_contains(&scene.lost(&["-n=kinds", &first, &second], 1)[0]["restart"].to_string(), "a new pod is ready");

    let mut guard = Kind::Validating.object("services", &target);
    guard["webhooks"][0]["rules"][0]["resources"] = json!(["services"]);
    create(cluster, &guard);
    // Its objectSelector may or may not match the Service that replaces this one.
    assert_eq!(scene.lost(&["-n=kinds", "svc/hook"], 1)[0]["restart"]["possible"], "unknown");
    // Helm needs every API to answer.
    cluster.kubectl(&["delete", &api_service]).success();
}

pub fn a_release_takes_its_own_references_but_not_its_crds(scene: &Scene) {
    let (cluster, target) = (&scene.cluster, Target::new("chart", "hook"));
    let (chart, deployment) = (cluster.folder().join("chart"), objects::deployment(&target));
    let mut kept = Kind::Mutating.object("kept", &target);
    kept["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    for (path, object) in [
        ("Chart.yaml", &json!({"apiVersion": "v2", "name": "chart", "version": "1.0.0"})),
        ("crds/left.yaml", &Kind::Crd.object("left", &target)),
        ("templates/crd.yaml", &Kind::Crd.object("templated", &target)),
        ("templates/service.yaml", &objects::service(&target)),
        ("templates/deployment.yaml", &deployment),
        ("templates/webhook.yaml", &Kind::Validating.object("chart", &target)),
        ("templates/kept.yaml", &kept),
    ] {
        fs::create_dir_all(chart.join(path).parent().unwrap()).unwrap();
        fs::write(chart.join(path), format!("{object:#}")).unwrap();
    }
    cluster.namespace("chart");
    cluster.helm(Program::Helm3, &["install", "-n=chart", "shop", chart.to_str().unwrap()]).success();
    cluster.run_on(&target, &cluster.pods_of(&deployment), &["spare"]);

    assert_contains(&scene.run(&["--release=shop"]).exits(2).stderr, "so pass -n chart");
    let expected = [
        "breaks CustomResourceDefinition widgets.left.lab.test",
        "breaks MutatingWebhookConfiguration kept",
        "removed CustomResourceDefinition widgets.templated.lab.test",
        "removed ValidatingWebhookConfiguration chart",
    ];
    assert_eq!(outcomes(&scene.lost(&["-n=chart", "--release=shop"], 1)[0]), expected);
    assert!(outcomes(&scene.lost(&["ns/chart"], 1)[0]).iter().all(|line| line.starts_with("breaks")));

    // A Service outside the release loses the release's pods.
    let outsider = Target::new("chart", "outsider");
    let mut service = objects::service(&outsider);
    service["spec"]["selector"] = json!({"app": "hook"});
    create(cluster, &service);
    create(cluster, &Kind::Validating.object("outsider", &outsider));
    cluster.wait_endpoints(&outsider, 1);
    let lost = scene.lost(&["-n=chart", "--release=shop"], 1);
    assert_eq!(lost[1]["cause"], "its only ready pod would go with Deployment hook");

    cluster.helm(Program::Helm3, &["uninstall", "-n=chart", "shop"]).success();
    cluster.wait_endpoints(&outsider, 0);
    let scan = cluster.command(BIN).args(["scan", "--grace=0", "-o=json"]).run().json();
    let in_chart = scan["findings"].as_array().unwrap().iter().filter(|it| it["service"]["namespace"] == "chart");
    let mut broken: Vec<_> = in_chart.filter(|it| it["severity"] == "error").map(|it| &it["name"]).collect();
    broken.dedup();
    assert_eq!(broken, ["outsider", "kept", "widgets.left.lab.test"]);
}

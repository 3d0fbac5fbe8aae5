//! What kubectl and Helm print during a healthy install and uninstall, and for a Service in the wrong place.

use std::fs;

use lab::{Cluster, Kind, Output, Program, Target, objects};
use serde_json::{Value, json};

use super::{Seen, node, own_words};

fn printed(output: Output) -> Vec<String> {
    output.success().stderr.lines().filter_map(|line| own_words(line.trim_end_matches('"'))).collect()
}

/// Three CRDs, a Service with no pod, and two configurations.
fn install(id: &str, target: &Target) -> Vec<Value> {
    let crds = (0..3).map(|n| Kind::Crd.object(&format!("{id}-{n}"), target));
    let configurations = [Kind::Mutating, Kind::Validating].map(|kind| kind.object(id, target));
    crds.chain([objects::service(target)]).chain(configurations).collect()
}

fn helm_install(cluster: &Cluster, release: &str, objects: &[Value]) -> Output {
    let chart = cluster.folder().join(release);
    fs::create_dir_all(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: own, version: 1.0.0}").unwrap();
    for (number, object) in objects.iter().enumerate() {
        fs::write(chart.join(format!("templates/{number}.yaml")), object.to_string()).unwrap();
    }
    cluster.helm(Program::Helm3, &["install", release, chart.to_str().unwrap()])
}

#[test]
fn a_healthy_install_prints_each_notice_once_and_every_finding_is_recorded() {
    let cluster = Cluster::start_with(lab::ClusterOptions { audit_log: true, ..Default::default() });
    let node = node(&cluster, &[]);
    cluster.namespace("kube-old");
    // With more, only timing keeps Helm from getting a copy from each.
    node.helm(Program::Helm3, "undangle", "undangle-system", &json!({"mode": "enforce", "replicas": 1})).success();
    node.wait_armed();
    let notice = |check, name, state, during| {
        format!(
            "{check}: Service kube-old/{name} {state}. This is normal during {during}; if it lasts, run `undangle scan`."
        )
    };
    let missing = |name| notice("service-missing", name, "does not exist yet", "an install");

    let file =
        json!({"apiVersion": "v1", "kind": "List", "items": install("plain", &Target::new("kube-old", "plain"))});
    let unready = notice("no-endpoints", "plain", "has no ready endpoint", "an install");
    assert_eq!(printed(cluster.kubectl_with(&["apply", "-f", "-"], file)), [missing("plain"), unready]);

    assert_eq!(
        printed(helm_install(&cluster, "chart", &install("chart", &Target::new("kube-old", "chart")))),
        [missing("chart")]
    );
    lab::wait_for("a log line for each object", || {
        node.logs().iter().filter(|line| line["event"] == "finding" && line["service"] == "kube-old/chart").count() == 5
    });
    lab::wait_for("an audit annotation for each object", || {
        let events = cluster.audit_events();
        events.iter().filter(|event| event["annotations"].to_string().contains("Service kube-old/chart ")).count() == 5
    });
    let in_use = notice("service-in-use", "chart", "is still referenced", "an uninstall");
    assert_eq!(printed(cluster.helm(Program::Helm3, &["uninstall", "chart"])), [in_use]);

    // What the release leaves behind will dangle.
    let mut kept = install("kept", &Target::new("kube-old", "kept"));
    kept[0]["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    helm_install(&cluster, "kept", &kept).success();
    let lines = printed(cluster.helm(Program::Helm3, &["uninstall", "kept"]));
    assert!(lines.concat().contains("service-in-use: CustomResourceDefinition widgets.kept-0.lab.test"), "{lines:?}");
}

#[test]
fn creating_the_near_miss_of_a_dangling_reference_warns() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    cluster.namespace("scaler");
    client.create(&Kind::Crd.object("scaler", &Target::new("kube-system", "scaler"))).success();
    client.create(&Kind::Validating.object("typo", &Target::new("default", "policy-wbehook"))).success();
    node.install("strict");
    let create = |namespace, name| Seen::of(&client.create(&objects::service(&Target::new(namespace, name))));

    create("scaler", "scaler").warned("Service kube-system/scaler does not exist");
    create("default", "policy-webhook").warned("did it mean default/policy-webhook, which is being created?");
    create("default", "database").silent();
    create("default", "policy-wbehook-metrics").silent();
    node.undangle(&["allow", "default/policy-wbehook"]).success();
    create("default", "policy-wbehooks").silent();
    create("kube-system", "scaler").silent();
    create("default", "scaler").silent();
}

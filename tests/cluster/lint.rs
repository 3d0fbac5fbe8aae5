//! `lint --cluster`, and lint's reading of a webhook's scope beside the API server's own.

use lab::{Cluster, Kind, Output, Run, Target, objects, wait_for};
use serde_json::{Value, json};

fn lint(cluster: &Cluster, flags: &[&str], objects: &[Value]) -> Output {
    let mut command = cluster.command(env!("CARGO_BIN_EXE_undangle"));
    command.args(["lint", "-o", "json", "-"]).args(flags).run_with(json!(objects).to_string())
}

/// Each finding as "error port-missing".
fn found(output: &Output) -> Vec<String> {
    assert_ne!(output.code, 2, "{output}");
    let line = |finding: &Value| format!("{} {}", finding["severity"], finding["check"]).replace('"', "");
    output.json()["findings"].as_array().unwrap().iter().map(line).collect()
}

scenarios!(shared_lint:
    First [
        the_cluster_supplies_what_the_files_lack,
        a_read_that_fails_is_neither_missing_nor_clean,
        a_deadlock_is_found_exactly_when_the_api_server_blocks_the_pod,
    ]
);

fn the_cluster_supplies_what_the_files_lack(cluster: &Cluster) {
    let (ready, down) = (Target::new("shop", "hook"), Target::new("shop", "down"));
    cluster.ready_service(&ready);
    cluster.unready_service(&down);
    let hook = |target: &Target| Kind::Validating.object("a", target);
    let live = |objects: &[Value]| found(&lint(cluster, &["--cluster", "--grace", "0"], objects));

    assert_eq!(found(&lint(cluster, &[], &[hook(&ready)])), ["error service-missing"]);
    assert_eq!(live(&[hook(&ready)]), [""; 0]);
    assert_eq!(live(&[hook(&ready.clone().port(1))]), ["error port-missing"]);
    assert_eq!(live(&[hook(&down)]), ["error no-endpoints"]);
    assert_eq!(found(&lint(cluster, &["--cluster"], &[hook(&down)])), ["warning no-endpoints"]);
    let elsewhere = lint(cluster, &["--cluster"], &[hook(&Target::new("bank", "hook"))]).exits(1);
    assert!(elsewhere.stdout.contains("A Service of this name is in `shop`"), "{elsewhere}");

    // With --each, the Service in one path is no answer to the reference in another.
    let (new, file) = (Target::new("shop", "new"), cluster.folder().join("other.json"));
    std::fs::write(&file, json!([hook(&new), objects::service(&new), objects::deployment(&new)]).to_string()).unwrap();
    let each =
        lint(cluster, &[file.to_str().unwrap(), "--each", "--cluster"], &[hook(&new), Kind::Crd.object("b", &ready)]);
    assert_eq!(found(&each), ["error service-missing"]);
    assert_eq!(each.json()["findings"][0]["path"], "-");

    // Without it, each copy of the webhook is checked with its own Service, or else with the cluster's.
    let both = [file.to_str().unwrap(), "--cluster"];
    assert_eq!(found(&lint(cluster, &both, &[hook(&new)])), ["error service-missing"]);
    assert_eq!(found(&lint(cluster, &both, &[hook(&ready)])), [""; 0]);

    // The files count first: they are about to be applied.
    assert_eq!(live(&[hook(&down), objects::deployment(&down)]), [""; 0]);
    assert_eq!(live(&[hook(&ready), objects::service(&ready.clone().port(1))]), ["error port-missing"]);
    let without_pods = [hook(&ready), objects::service(&ready)];
    assert_eq!(found(&lint(cluster, &[], &without_pods)), ["warning no-workload"]);
    assert_eq!(live(&without_pods), [""; 0]);
    assert_eq!(live(&[hook(&new), objects::service(&new)]), ["warning no-workload"]);
}

fn a_read_that_fails_is_neither_missing_nor_clean(cluster: &Cluster) {
    cluster.namespace("powerless");
    let powerless = cluster.kubeconfig_for("powerless", "default");
    let flags = ["--cluster", "--kubeconfig", powerless.to_str().unwrap()];
    let output = lint(cluster, &flags, &[Kind::Crd.object("a", &Target::new("shop", "absent"))]).exits(2);
    assert!(output.stderr.contains("Service shop/absent") && output.stderr.contains("forbidden"), "{output}");
    assert_eq!(output.json()["findings"], json!([]));
}

fn a_deadlock_is_found_exactly_when_the_api_server_blocks_the_pod(cluster: &Cluster) {
    let (client, target) = (cluster.client(), Target::new("own", "hook"));
    cluster.namespace("own");
    cluster.kubectl(&["label", "namespace", "own", "team=red"]).success();
    let require =
        |key, operator, values| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    let cases = [
        ("/rules/0/resources", json!(["pods/*"]), true),
        ("/rules/0/resources", json!(["*/status"]), false),
        ("/rules/0/scope", json!("Namespaced"), true),
        ("/rules/0/scope", json!("Cluster"), false),
        ("/rules/0/operations", json!(["UPDATE"]), false),
        ("/rules/0/apiVersions", json!(["v2"]), false),
        ("/namespaceSelector", require("team", "NotIn", json!(["blue"])), true),
        ("/namespaceSelector", require("team", "DoesNotExist", json!([])), false),
        ("/objectSelector", require("tier", "NotIn", json!(["web"])), true),
        ("/objectSelector", require("app", "NotIn", json!(["hook"])), false),
    ];
    let dry_run = client.with_query("dryRun=All");
    for (number, (field, value, blocks)) in cases.into_iter().enumerate() {
        let mut webhook = objects::webhook("own", &target);
        webhook["rules"][0]["resources"] = json!(["pods"]);
        webhook["rules"][0]["scope"] = json!("*");
        (webhook["namespaceSelector"], webhook["objectSelector"]) = (json!({}), json!({}));
        *webhook.pointer_mut(field).unwrap() = value.clone();
        // A second webhook shows when the API server has loaded this version of the configuration.
        let marker = format!("marker-{number}");
        let mut configuration = Kind::Validating.object("own", &target);
        configuration["webhooks"] = json!([webhook, objects::webhook(&marker, &target)]);
        client.apply(&configuration).success();
        wait_for("the configuration", || {
            // An admitted ConfigMap comes back with the marker too, in its label.
            let answer = dry_run.create(&objects::config_map(&marker, "own", "a"));
            !answer.is_success() && answer.message().contains(&marker)
        });

        let answer = dry_run.create(&objects::pod(&target));
        assert_eq!(!answer.is_success(), blocks, "{field} {value}: {answer}");
        let files = [configuration, objects::service(&target), objects::deployment(&target)];
        let warned = found(&lint(cluster, &["--cluster"], &files)).contains(&"warning self-deadlock".into());
        assert_eq!(warned, blocks, "{field} {value}");
    }
}

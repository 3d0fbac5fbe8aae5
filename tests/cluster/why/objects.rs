//! Stuck objects: each shows the real failure, is explained, and ends with the command that `why` printed.

use lab::objects::{self, config_map, path, widget};
use lab::{Cluster, Kind, Output, Patch, Target, wait_for, wait_until};
use serde_json::{Value, json};

use crate::repair::support::*;

scenarios!(shared_stuck:
    // It holds up every namespace.
    First [a_dead_api_service_holds_a_namespace]
    Main [
        a_dead_conversion_holds_a_namespace,
        a_dead_delete_webhook_holds_a_namespace,
        a_finalizer_alone_holds_a_namespace,
        an_add_ons_finalizer_holds_a_crd,
        a_pod_webhook_blocks_its_own_replacement,
        webhooks_are_matched_as_the_api_server_does,
    ]
);

/// Deletes the namespace, and waits until its controller reports these words.
fn stuck(cluster: &Cluster, name: &str, words: &str) -> Value {
    let namespace = objects::namespace(name);
    cluster.client().delete(&path(&namespace)).success();
    wait_until("the namespace to be stuck", || match cluster.client().get(&path(&namespace)).success() {
        response if response.body["status"]["conditions"].to_string().contains(words) => Ok(()),
        response => Err(response),
    });
    namespace
}

fn follow(cluster: &Cluster, why: &Output, id: &str) {
    paste(cluster, &format!("{} --yes --backup {id}.json", suggested(why, "undangle fix"))).success();
}

fn a_dead_api_service_holds_a_namespace(cluster: &Cluster) {
    cluster.namespace("metered");
    create(cluster, &Kind::ApiService.object("metrics", &Target::new("monitoring", "adapter")));
    let namespace = stuck(cluster, "metered", "stale GroupVersion discovery: metrics.api.lab.test/v1");
    let chain =
        ["Namespace metered is being deleted", "APIService v1.metrics.api.lab.test", "monitoring/adapter does not"];
    let why = says(undangle(cluster, "why ns/metered").exits(1), &chain);
    says(undangle(cluster, "why ns default").exits(1), &["not being deleted", "deleting it needs APIService"]);
    says(undangle(cluster, "why gauges.metrics.api.lab.test/a").exits(1), &["lists no kind", "APIService"]);
    let status = cluster.kubectl(&["get", "namespace", "metered", "-o", "yaml"]);
    says(why_of(cluster, says(status, &["unable to retrieve", "complete list"]).stdout).exits(1), &chain[1..]);
    follow(cluster, &why, "metrics");
    wait_gone(cluster, &namespace);
    says(undangle(cluster, "why ns/metered").success(), &["does not exist", "No broken webhook"]);
    says(undangle(cluster, "why gauge/a").exits(2), &["lists no kind"]);
}

fn a_dead_conversion_holds_a_namespace(cluster: &Cluster) {
    cluster.namespace("converted");
    create(cluster, &Kind::Crd.object("old", &Target::new("operators", "converter")));
    create(cluster, &widget("old", "v1", "converted", "left"));
    let namespace = stuck(cluster, "converted", "conversion webhook for old.lab.test/v1, Kind=Widget failed");
    let cause = ["CustomResourceDefinition widgets.old.lab.test", "operators/converter does not", "--drop-conversion"];
    says(says(undangle(cluster, "why -n converted widget/left").exits(1), &["cannot be read"]), &cause);
    let why = says(says(undangle(cluster, "why namespace/converted").exits(1), &["cannot be listed"]), &cause);
    follow(cluster, &why, "old");
    wait_gone(cluster, &namespace);
}

fn a_dead_delete_webhook_holds_a_namespace(cluster: &Cluster) {
    cluster.namespace("guarded");
    for name in ["a", "b"] {
        create(cluster, &config_map("keeper", "guarded", name));
    }
    let mut keeper = Kind::Validating.object("keeper", &Target::new("policy", "engine"));
    keeper["webhooks"][0]["rules"][0]["operations"] = json!(["DELETE"]);
    create(cluster, &keeper);
    let namespace = stuck(cluster, "guarded", "failed calling webhook");
    let chain =
        ["ConfigMap guarded/a (like 1 more)", "deleting it calls", "keeper.lab.test", "policy/engine does not exist"];
    let why = says(undangle(cluster, "why namespace/guarded").exits(1), &chain);
    let refused = cluster.kubectl(&["-n", "guarded", "create", "configmap", "new"]).exits(1);
    says(why_of(cluster, refused.stderr).exits(1), &chain);
    let log = std::fs::read(cluster.folder().with_file_name("kube-controller-manager.log")).unwrap();
    says(why_of(cluster, log).exits(1), &["Calling webhook keeper.lab.test failed", "policy/engine does not exist"]);
    follow(cluster, &why, "keeper");
    wait_gone(cluster, &namespace);
}

/// A Role's name is free text, which must reach kubectl as it is.
fn a_finalizer_alone_holds_a_namespace(cluster: &Cluster) {
    cluster.namespace("orphaned");
    let metadata =
        json!({"name": "a'; touch pwned $(touch pwned) \u{1b}[2J", "finalizers": ["lab.test/a", "lab.test/b"]});
    let roles = "/apis/rbac.authorization.k8s.io/v1/namespaces/orphaned/roles";
    cluster.client().post(roles, &json!({"metadata": metadata})).success();
    let namespace = stuck(cluster, "orphaned", "lab.test/a in 1 resource");
    let chain =
        ["Role orphaned/a'", "?[2J", "finalizers lab.test/a, lab.test/b", "operator is gone", "No broken webhook"];
    let why = says(undangle(cluster, "why namespace/orphaned").success(), &chain);
    paste(cluster, suggested(&why, "kubectl")).success();
    wait_gone(cluster, &namespace);
    assert!(!cluster.folder().join("pwned").exists());
}

fn an_add_ons_finalizer_holds_a_crd(cluster: &Cluster) {
    let mut crd = Kind::Crd.object("snapshots", &Target::new("unused", "unused"));
    crd["spec"]["conversion"].take();
    let mut snapshot = widget("snapshots", "v1", "default", "nightly");
    snapshot["metadata"]["finalizers"] = json!(["snapshot.storage.kubernetes.io/protection"]);
    let keeper = Kind::Validating.object("snapshots", &Target::new("storage", "validator"));
    for object in [&crd, &snapshot, &matching(keeper, "DELETE", "snapshots.lab.test", "widgets")] {
        create(cluster, object);
    }
    wait_refused("failed calling webhook", || cluster.client().with_query("dryRun=All").delete(&path(&snapshot)));
    cluster.client().delete(&path(&crd)).success();
    wait_for("the deletion to pass the dead webhook", || {
        cluster.client().get(&path(&snapshot)).body["metadata"]["deletionTimestamp"].is_string()
    });
    let why = undangle(cluster, "why crd/widgets.snapshots.lab.test").success();
    paste(cluster, suggested(&says(why, &["operator is gone"]), "kubectl")).success();
    wait_gone(cluster, &crd);
}

fn a_pod_webhook_blocks_its_own_replacement(cluster: &Cluster) {
    let target = Target::new("mesh", "injector");
    cluster.namespace("mesh");
    create(cluster, &objects::service(&target));
    let injector = only_in(matching(Kind::Mutating.object("injector", &target), "CREATE", "", "pods"), "mesh");
    create(cluster, &injector);
    let dry_run = cluster.client().with_query("dryRun=All");
    wait_refused("failed calling webhook", || dry_run.create(&objects::pod(&target)));
    let deployment = create(cluster, &objects::deployment(&target));
    wait_for("the refusal", || cluster.client().get(&path(&deployment)).text.contains("failed calling webhook"));

    let chain = ["creating its pods calls", "injector.lab.test", "mesh/injector has no ready endpoint", "a deadlock"];
    let why = says(undangle(cluster, "why -n mesh deploy/injector").exits(1), &chain);
    // Nothing here schedules the pod that it lets in.
    paste(cluster, &format!("{} --yes --timeout 3s --backup injector.json", suggested(&why, "undangle fix"))).exits(1);
    let pod = wait_until("the pod", || {
        let pods = cluster.client().get("/api/v1/namespaces/mesh/pods");
        pods.items().first().map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned()).ok_or("there is none")
    });
    cluster.set_pod_ready("mesh", &pod, true);
    undangle(cluster, "restore injector.json").success();
    assert_eq!(stored(cluster, &injector).unwrap()["webhooks"][0]["failurePolicy"], "Fail");
}

/// Each variant of a dead webhook is put to the API server and to `why`, which must agree.
fn webhooks_are_matched_as_the_api_server_does(cluster: &Cluster) {
    cluster.namespace("matched");
    let object = create(cluster, &config_map("matcher", "matched", "settings"));
    let (dry_run, dead) = (cluster.client().with_query("dryRun=All"), Target::new("matched", "nobody"));
    let rule = |key: &str, value: Value| {
        let mut rules = objects::webhook("matcher", &dead)["rules"].take();
        rules[0][key] = value;
        json!({"rules": rules})
    };
    let label = |key, operator| json!({"matchExpressions": [{"key": key, "operator": operator}]});
    let condition =
        json!({"matchConditions": [{"name": "by-name", "expression": "object.metadata.name == 'settings'"}]});
    // Blocking and harmless ones take turns, so that each wait is for a change.
    for (change, blocks) in [
        (json!({}), true),
        (rule("operations", json!(["CREATE"])), false),
        (rule("resources", json!(["*/*"])), true),
        (rule("resources", json!(["configmaps/status"])), false),
        (json!({"namespaceSelector": label("team", "DoesNotExist")}), true),
        (json!({"namespaceSelector": label("team", "Exists")}), false),
        (rule("scope", json!("Namespaced")), true),
        (
            json!({"objectSelector": label("lab.test/webhook", "DoesNotExist"), "namespaceSelector": label("x", "Exists")}),
            false,
        ),
        (rule("apiVersions", json!(["*"])), true),
        (json!({"failurePolicy": "Ignore"}), false),
        (condition.clone(), true),
    ] {
        let mut configuration = Kind::Validating.object("matcher", &dead);
        for (key, value) in change.as_object().unwrap() {
            configuration["webhooks"][0][key] = value.clone();
        }
        cluster.client().apply(&configuration).success();
        let write = || dry_run.patch(&path(&object), Patch::Merge, &json!({"data": {"a": "b"}}));
        wait_for(&format!("the API server to follow {change}"), || write().is_success() != blocks);
        let why = undangle(cluster, "why -n matched cm/settings").exits(blocks.into());
        assert_eq!(
            why.stdout.contains("unsure: it depends on the matchCondition by-name"),
            change == condition,
            "{why}"
        );
    }
}

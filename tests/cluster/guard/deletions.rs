//! `service-in-use`, and the fence's `conversion-broken`.

use lab::{Cluster, Kind, Target, objects};
use serde_json::{Value, json};

use super::{Seen, node, wait_for_fence, wait_for_gates};

#[test]
fn deleting_a_service_or_namespace_that_is_in_use() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    let target = Target::new("shop", "hook");
    let (service, namespace) = (objects::path(&objects::service(&target)), "/api/v1/namespaces/shop");
    cluster.ready_service(&target);
    let referrer = Kind::Validating.object("hook", &target);
    client.create(&referrer).success();
    let dry_run = client.with_query("dryRun=All");

    node.install("strict");
    for path in [&service, namespace, "/api/v1/namespaces/shop/services"] {
        Seen::of(&dry_run.delete(path)).warned("service-in-use: ValidatingWebhookConfiguration hook");
    }
    Seen::of(&dry_run.delete("/api/v1/namespaces/undangle-system")).silent();

    node.set_env("UNDANGLE_ACTION", "service-in-use=deny");
    node.install("warn");
    Seen::of(&client.delete(&service)).rejected("service-in-use");
    Seen::of(&client.delete(namespace)).rejected("service-in-use");

    // The namespace controller finishes what was let through.
    let operator = client.impersonate("system:serviceaccount:shop:operator", &["system:masters"]);
    Seen::of(&operator.delete(namespace)).warned("self-registration");
    lab::wait_for("the namespace to go", || client.get(namespace).status == 404);

    // In the order of a healthy uninstall, however fast.
    for round in 0..10 {
        let target = Target::new("default", format!("hook-{round}"));
        client.create(&objects::service(&target)).success();
        client.apply(&Kind::Mutating.object("quick", &target)).success();
        let service = objects::path(&objects::service(&target));
        lab::wait_for("the reference to be known", || !Seen::of(&dry_run.delete(&service)).warnings.is_empty());
        client.delete(&objects::path(&Kind::Mutating.object("quick", &target))).success();
        Seen::of(&client.delete(&service)).silent();
    }
}

#[test]
fn the_fence_holds_only_crds_whose_conversion_is_broken() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    let (gone, down) = (Target::new("default", "gone"), Target::new("default", "down"));
    cluster.unready_service(&down);
    let mut single = Kind::Crd.object("single", &gone);
    single["spec"]["versions"].as_array_mut().unwrap().truncate(1);
    let mut retired = Kind::Crd.object("retired", &gone);
    retired["spec"]["versions"][1]["served"] = json!(false);
    for crd in [Kind::Crd.object("broken", &gone), Kind::Crd.object("down", &down), single, retired] {
        client.create(&crd).success();
    }
    let fenced = || {
        let fence = client.get("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/undangle-fence");
        let rules = fence.body["webhooks"][0]["rules"].as_array().cloned().unwrap_or_default();
        rules.iter().map(|rule| rule["apiGroups"][0].clone()).collect::<Vec<Value>>()
    };
    let widget = |id, version, name| objects::widget(id, version, "default", name);
    let dry_run = client.with_query("dryRun=All");
    let wait_for_fence = || wait_for_fence(client, &widget("broken", "v1", "probe"));

    node.install("warn");
    wait_for_fence();
    assert_eq!(fenced(), ["broken.lab.test"]);

    node.install("enforce");
    wait_for_fence();
    for version in ["v1", "v2"] {
        Seen::of(&client.with_query("fieldManager=helm").create(&widget("broken", version, "a")))
            .rejected("conversion-broken");
    }
    Seen::of(&dry_run.create(&widget("broken", "v1", "a"))).warned("Allowance: dry-run.");
    Seen::of(&client.create(&widget("single", "v1", "a"))).silent();
    let mut restored = widget("broken", "v1", "restored");
    restored["metadata"]["labels"] = json!({"velero.io/restore-name": "monday"});
    Seen::of(&client.create(&restored)).warned("Allowance: restore.");
    Seen::of(&client.delete(&objects::path(&restored))).silent();

    // What `empty-crd` lets in, the fence guards.
    cluster.namespace("kube-old");
    Seen::of(&client.create(&Kind::Crd.object("empty", &Target::new("kube-old", "gone")))).noticed("service-missing");
    super::wait_for_fence(client, &widget("empty", "v1", "a"));
    Seen::of(&client.create(&widget("empty", "v1", "a"))).rejected("`undangle allow kube-old/gone`");
    client.delete(&objects::path(&Kind::Crd.object("empty", &gone))).success();

    // The fence may be a moment behind, but the webhook reads live.
    client.create(&objects::service(&gone)).success();
    Seen::of(&client.create(&widget("broken", "v1", "a"))).silent();
    lab::wait_for("the fence to open", || fenced().is_empty());
    wait_for_gates(client, &gone, |seen| seen.warnings.concat().contains("no-endpoints"));
}

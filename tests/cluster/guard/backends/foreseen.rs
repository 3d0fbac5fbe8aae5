//! Changes that admission, `lint --cluster` and `impact` have to foresee alike.

use lab::{Authority, Run};

use super::*;
use crate::guard::node;
use crate::repair::support::matching;
use crate::scan::{BIN, assert_contains};

#[test]
fn admission_lint_and_impact_foresee_the_same_harm() {
    let cluster = Cluster::start();
    let node = node(&cluster, &[]);
    let backend = cluster.backend(&Target::new("shop", "hook"));
    apply(&cluster, &Kind::Validating.object("hook", &backend.target), "");
    node.install("warn");
    warning(&cluster, "delete pod hook --dry-run=server");

    a_replaced_bundle(&cluster, &backend.target);
    the_widest_effect_comes_first(&cluster, &backend.target);
    a_removed_selector(&cluster, &backend.target);
    a_webhook_that_blocks_its_namespace(&cluster);
    any_update_that_stops_the_old_pod_first(&cluster);
}

fn any_update_that_stops_the_old_pod_first(cluster: &Cluster) {
    let target = Target::new("own", "hook");
    cluster.deploy_on(&target, &["lab"]);
    let mut object = Kind::Validating.object("own", &target);
    object["webhooks"][0]["objectSelector"] = json!({});
    object["webhooks"][0]["rules"][0]["resources"] = json!(["pods"]);
    assert!(!lint(cluster, &object).stdout.contains("has no ready pod yet"));
    cluster.client().create(&object).success();
    let mut deployment = objects::deployment(&target);
    deployment["spec"]["strategy"] = json!({"type": "Recreate"});
    lint(cluster, &deployment).success();
    deployment["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "A", "value": "b"}]);
    assert_contains(&lint(cluster, &deployment).exits(1).stdout, "before a new one starts");

    object["metadata"]["name"] = json!("new");
    object["webhooks"][0]["clientConfig"] = Target::new("new", "hook").client_config();
    object["webhooks"][0]["namespaceSelector"] =
        json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["new"]}]});
    let shown = lint(cluster, &object);
    assert_contains(&(shown.stdout + &shown.stderr), "has no ready pod yet");
}

fn apply(cluster: &Cluster, object: &Value, flags: &str) -> Vec<String> {
    let args = Vec::from_iter(["apply", "--server-side", "-f=-"].into_iter().chain(flags.split_whitespace()));
    said(cluster.kubectl_with(&args, object).success())
}

fn lint(cluster: &Cluster, object: &Value) -> Output {
    cluster.command(BIN).args(["lint", "--cluster", "-"]).run_with(object.to_string())
}

fn a_replaced_bundle(cluster: &Cluster, target: &Target) {
    let with = |bundle: &str| Kind::Validating.object("hook", &target.clone().ca_bundle(bundle));
    let (placeholder, other) = (with("Cg=="), with(&Authority::default().bundle()));
    let warns = |object: &Value, words: &str| {
        wait_until(words, || {
            let shown = apply(cluster, object, "--dry-run=server");
            if shown.len() == 1 && shown[0].contains(words) { Ok(()) } else { Err(format!("{shown:?}")) }
        });
    };
    warns(&placeholder, "leaves no certificate in its caBundle");
    lint(cluster, &placeholder).exits(1);
    assert_contains(&lint(cluster, &other).exits(1).stdout, "does not chain to");

    // A CRD reaches undangle's webhook, which can ask the pod for its certificate.
    apply(cluster, &Kind::Crd.object("hook", target), "");
    let other = Kind::Crd.object("hook", &target.clone().ca_bundle(Authority::default().bundle()));
    warns(&other, "does not chain to");

    let mut injected = placeholder;
    injected["metadata"]["annotations"] = json!({"cert-manager.io/inject-ca-from": "shop/hook"});
    assert_eq!(apply(cluster, &injected, "--dry-run=server"), [""; 0]);
    lint(cluster, &injected).success();
}

fn the_widest_effect_comes_first(cluster: &Cluster, target: &Target) {
    let on = |name: &str, group: &str, resource: &str| {
        let object = matching(Kind::Validating.object(name, target), "CREATE", group, resource);
        cluster.client().create(&object).success();
        object
    };
    let added = [on("a-rare", "rare.lab.test", "things"), on("z-pods", "", "pods")];
    wait_until("the pods to lead", || {
        let shown = said(kubectl(cluster, "delete service hook --dry-run=server").success());
        let leads = shown.first().is_some_and(|first| first.contains("z-pods") && first.contains("creating any Pod"));
        if leads { Ok(()) } else { Err(format!("{shown:?}")) }
    });
    added.iter().for_each(|object| drop(cluster.client().delete(&objects::path(object)).success()));
}

fn a_removed_selector(cluster: &Cluster, target: &Target) {
    let words = "removes the selector of Service shop/hook";
    let mut service = objects::service(target);
    service["spec"]["selector"].take();
    assert_contains(&lint(cluster, &service).exits(1).stdout, words);
    let remove = r#"patch service hook -p={"spec":{"selector":null}}"#;
    says(&warning(cluster, &format!("{remove} --dry-run=server")), &[words]);

    kubectl(cluster, remove).success();
    assert_contains(&cluster.command(BIN).arg("scan").run().stdout, "its endpoints are stale");
    assert_contains(&crate::list::row(&cluster.command(BIN).arg("list").run().stdout, "hook.lab.test"), "stale");
}

fn a_webhook_that_blocks_its_namespace(cluster: &Cluster) {
    let target = Target::new("owner", "hook");
    cluster.ready_service(&target);
    let uid = cluster.client().get("/api/v1/namespaces/owner").body["metadata"]["uid"].take();
    let mut object = Kind::Validating.object("owned", &target);
    object["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "Namespace", "name": "owner", "uid": uid}]);
    object["webhooks"][0]["objectSelector"] = json!({});
    object["webhooks"][0]["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": "owner"}});
    object["webhooks"][0]["rules"][0]["operations"] = json!(["DELETE"]);
    cluster.client().create(&object).success();
    let shown = cluster.command(BIN).args(["impact", "--fail-on=lasting", "ns/owner"]).run().exits(1).stdout;
    assert_contains(&shown, "The namespace can then hang in Terminating");
    assert_contains(&warning(cluster, "delete namespace owner --dry-run=server"), "Delete this webhook first");
}

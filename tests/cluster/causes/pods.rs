//! Webhooks in the life of a pod: its creation, its binding and its eviction.

use lab::objects::{self, config_map, path};
use lab::{Cluster, Kind, Target};
use serde_json::json;

use super::expect::*;
use super::hook::*;
use crate::repair::support::*;

scenarios!(shared_causes:
    Main [
        a_webhook_on_bindings,
        a_webhook_on_evictions,
        two_that_gate_each_other,
        a_webhook_on_its_own_config_maps,
        a_webhook_on_tokens,
        webhooks_on_reviews,
    ]
);

/// A dead webhook on a subresource of pods, and the path of a pod called `tenant` that it matches.
fn dead_on<'a>(cluster: &'a Cluster, id: &str, subresource: &str) -> (Hook<'a>, String) {
    let mut hook = Manifest::of(Kind::Mutating, id).gating(subresource, &[id, "kube-system"]).install(cluster);
    hook.backend.stop();
    (hook, path(&create(cluster, &objects::pod(&Target::new(id, "tenant")))))
}

fn a_webhook_on_bindings(cluster: &Cluster) {
    let (hook, pod) = dead_on(cluster, "placing", "pods/binding");
    let binding = json!({"metadata": {"name": "tenant"}, "target": {"kind": "Node", "name": "lab"}});
    let dry_run = cluster.client().with_query("dryRun=All");
    let error = wait_refused("failed calling webhook", || dry_run.post(&format!("{pod}/binding"), &binding));
    for report in [lint(cluster, "", &hook.manifest.objects()), hook.run("scan -o json")] {
        finds(&report, "warning self-deadlock", &[]);
        finds(&report, "warning blocks-system", &[]);
    }
    names(why_of(cluster, error).exits(1), &["placing.lab.test"]);
    names(undangle(cluster, "why -n placing pod/tenant").exits(1), &["placing.lab.test"]);
}

fn a_webhook_on_evictions(cluster: &Cluster) {
    let (hook, pod) = dead_on(cluster, "draining", "pods/eviction");
    cluster.set_pod_ready("draining", "tenant", true);
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "tenant"}});
    let dry_run = cluster.client().with_query("dryRun=All");
    let error = wait_refused("failed calling webhook", || dry_run.post(&format!("{pod}/eviction"), &eviction));
    for report in [lint(cluster, "", &hook.manifest.objects()), hook.run("scan -o json")] {
        finds(&report, "warning blocks-system", &[]);
        finds_no(&report, "self-deadlock");
    }
    names(why_of(cluster, error).exits(1), &["draining.lab.test"]);
    names(undangle(cluster, "why -n draining pod/tenant").exits(1), &["draining.lab.test"]);
}

fn two_that_gate_each_other(cluster: &Cluster) {
    let hooks = [("castor", "pollux"), ("pollux", "castor")]
        .map(|(id, other)| Manifest::of(Kind::Mutating, id).gating("pods", &[other]).install(cluster));
    let both = ["castor.lab.test", "pollux.lab.test"];
    let scan = undangle(cluster, "scan mwc/castor mwc/pollux -o json");
    hooks.iter().for_each(Hook::scale_to_zero);
    let dry_run = cluster.client().with_query("dryRun=All");
    for hook in &hooks {
        wait_refused("no endpoints available", || dry_run.create(&objects::pod(&hook.manifest.target)));
    }
    hooks.iter().for_each(Hook::scale_up_in_vain);

    finds(&scan, "warning self-deadlock", &both);
    let files = hooks.each_ref().map(|hook| hook.manifest.objects());
    finds(&lint(cluster, "", &files.concat()), "warning self-deadlock", &both);
    finds_no(&lint(cluster, "", &files[0]), "self-deadlock");
    names(undangle(cluster, "why -n castor deployment/castor-server").exits(1), &both);
}

fn a_webhook_on_its_own_config_maps(cluster: &Cluster) {
    let mut manifest = Manifest::new("hungry").gating("configmaps", &["hungry"]);
    finds_no(&lint(cluster, "", &manifest.objects()), "self-deadlock");
    manifest.deployment["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "a", "configMap": {"name": "settings"}}]);
    finds(&lint(cluster, "", &manifest.objects()), "warning self-deadlock", &["ConfigMap settings"]);
    let hook = manifest.install(cluster);
    let settings = create(cluster, &config_map("none", "hungry", "settings"));
    cluster.set_pod_ready("hungry", &cluster.pods_of(&hook.manifest.deployment)[0], false);
    cluster.wait_endpoints(&hook.manifest.target, 0);
    hook.refused("no endpoints available");
    finds(&hook.run("scan -o json"), "warning self-deadlock", &["ConfigMap settings"]);
    names(undangle(cluster, "why -n hungry deployment/hungry-server").exits(1), &["itself the backend of"]);

    cluster.client().delete("/api/v1/namespaces/hungry/configmaps/kube-root-ca.crt").success();
    finds(&hook.run("scan -o json").exits(1), "error self-deadlock", &["kube-root-ca.crt", "--unblock"]);
    cluster.client().delete(&path(&settings)).success();
    names(hook.run("why").exits(1), &["a deadlock", "the missing ConfigMap", "--unblock"]);
}

fn a_webhook_on_tokens(cluster: &Cluster) {
    let mut hook = Manifest::new("minting").gating("serviceaccounts/token", &["minting"]).install(cluster);
    hook.backend.stop();
    let token = "/api/v1/namespaces/minting/serviceaccounts/default/token";
    wait_refused("failed calling webhook", || cluster.client().post(token, &json!({"spec": {}})));
    for report in [lint(cluster, "", &hook.manifest.objects()), hook.run("scan -o json")] {
        finds(&report, "warning self-deadlock", &["token"]);
    }
}

/// They are stored nowhere, and still pass admission. The condition keeps the other scenarios' reviews out.
fn webhooks_on_reviews(cluster: &Cluster) {
    let configuration = Kind::Validating.object("reviewing", &Target::new("default", "absent"));
    let mut configuration = matching(configuration, "CREATE", "authentication.k8s.io", "tokenreviews");
    finds(&lint(cluster, "", std::slice::from_ref(&configuration)), "warning blocks-system", &["TokenReviews"]);
    configuration["webhooks"][0]["matchConditions"] =
        json!([{"name": "own", "expression": "object.spec.token == 'x'"}]);
    create(cluster, &configuration);
    let review = json!({"spec": {"token": "x"}});
    wait_refused("failed calling webhook", || {
        cluster.client().post("/apis/authentication.k8s.io/v1/tokenreviews", &review)
    });
}

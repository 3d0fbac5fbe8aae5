//! Webhooks in the life of a pod: its creation, its binding and its eviction.

use lab::objects::{self, path};
use lab::{Cluster, Kind, Target};
use serde_json::json;

use super::expect::*;
use super::hook::*;
use crate::repair::support::*;

pub const SCENARIOS: &[fn(&Cluster)] = &[a_webhook_on_bindings, a_webhook_on_evictions, two_that_gate_each_other];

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

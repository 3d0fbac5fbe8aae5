//! The grace is for a pod that is starting. An outage is an error at once.

use lab::Cluster;
use lab::objects::{self, path};

use crate::causes::expect::*;
use crate::causes::fault::Fault;
use crate::causes::hook::*;
use crate::repair::support::wait_refused;

scenarios!(shared_repair: Main [scaled_to_zero, a_workload_that_is_gone, locked_out, a_pod_that_is_starting]);

#[track_caller]
fn is_an_error_at_once(hook: &Hook) {
    finds(&hook.run("scan -o json").exits(1), "error no-endpoints", &[]);
    finds(&hook.run("why -o json").exits(1), "error no-endpoints", &[]);
}

fn scaled_to_zero(cluster: &Cluster) {
    let mut hook = Manifest::new("parked").install(cluster);
    Fault::ScaledToZero.provoke(&mut hook);
    is_an_error_at_once(&hook);
}

fn a_workload_that_is_gone(cluster: &Cluster) {
    let hook = Manifest::new("deserted").install(cluster);
    cluster.client().delete(&path(&hook.manifest.deployment)).success();
    cluster.pods_of(&hook.manifest.clone().replicas(0).deployment);
    cluster.wait_endpoints(&hook.manifest.target, 0);
    hook.refused("no endpoints available");
    is_an_error_at_once(&hook);
    // A removal keeps the grace.
    let before = hook.stored();
    hook.run("fix --yes --backup deserted.json").exits(1);
    assert_eq!(hook.stored(), before);
}

fn locked_out(cluster: &Cluster) {
    let hook = Manifest::new("keyless").gating("pods", &["keyless"]).install(cluster);
    hook.scale_to_zero();
    let pod = objects::pod(&hook.manifest.target);
    wait_refused("no endpoints available", || cluster.client().with_query("dryRun=All").create(&pod));
    hook.scale_up_in_vain();
    is_an_error_at_once(&hook);
    hook.run("fix --unblock --yes --backup keyless.json").success();
    assert_eq!(hook.stored()["webhooks"][0]["failurePolicy"], "Ignore");
}

fn a_pod_that_is_starting(cluster: &Cluster) {
    let hook = Manifest::new("waking").install(cluster);
    hook.scale_to_zero();
    hook.scale(1);
    cluster.set_pod_ready("waking", &cluster.pods_of(&hook.manifest.deployment)[0], false);
    finds(&hook.run("scan -o json").success(), "warning no-endpoints", &[]);
}

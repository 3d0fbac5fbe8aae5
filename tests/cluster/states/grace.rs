//! The grace period is only for what may still be starting.

use lab::objects::{self, path};
use lab::{Cluster, Kind, Output, Run, Target, wait_for, wait_until};
use serde_json::json;

use super::cases::working;
use crate::causes::expect::*;
use crate::causes::hook::Manifest;
use crate::client::proxy::{Action, Proxy};
use crate::repair::support::*;

scenarios!(shared_states:
    Main [
        a_new_install_is_a_warning_at_each_step,
        a_reinstall_has_not_answered_before,
        new_pods_do_not_start_it_again,
        it_is_measured_on_the_api_servers_clock,
        it_still_delays_a_removal,
    ]
);

fn scan(cluster: &Cluster, arguments: &str) -> Output {
    undangle(cluster, &format!("scan -o json {arguments}"))
}

fn a_new_install_is_a_warning_at_each_step(cluster: &Cluster) {
    let target = Target::new("arriving", "hook");
    let mut backend = cluster.backend_for_pod(&target, cluster.unready_service(&target));
    let configuration = create(cluster, &Kind::Validating.object("arriving", &target));
    assert_eq!(each(&scan(cluster, "vwc/arriving").success(), "check"), ["no-endpoints"]);
    cluster.set_ready(&target, true);
    finds(&scan(cluster, "vwc/arriving").success(), "warning unreachable", &[]);
    backend.start();
    finds(&scan(cluster, "vwc/arriving").success(), "warning ca-invalid", &[]);

    backend.stop();
    let inject = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": backend.target.ca_bundle}]);
    cluster.client().patch(&path(&configuration), lab::Patch::Json, &inject).success();
    finds(&scan(cluster, "vwc/arriving").exits(1), "error unreachable", &[]);
}

/// The API server's counts are by name, and outlast an uninstall.
fn a_reinstall_has_not_answered_before(cluster: &Cluster) {
    let hook = working(Manifest::new("returning"), cluster);
    let Manifest { configuration, service, deployment, .. } = &hook.manifest;
    for object in [configuration, service, deployment] {
        cluster.client().delete(&path(object)).success();
    }
    cluster.pods_of(&hook.manifest.clone().replicas(0).deployment);
    for object in [service, deployment, configuration] {
        create(cluster, object);
    }
    cluster.set_pod_ready("returning", &cluster.pods_of(deployment)[0], false);
    finds(&scan(cluster, "vwc/returning").success(), "warning no-endpoints", &[]);
}

fn new_pods_do_not_start_it_again(cluster: &Cluster) {
    let manifest = Manifest::new("churning");
    let target = manifest.target.clone().ca_bundle(lab::Authority::default().bundle());
    cluster.namespace("churning");
    for object in [&manifest.service, &manifest.deployment, &Kind::Validating.object("churning", &target)] {
        create(cluster, object);
    }
    wait_until("an error, although each pod is new", || {
        let pod = &cluster.pods_of(&manifest.deployment)[0];
        cluster.set_pod_ready("churning", pod, false);
        let report = scan(cluster, "vwc/churning --grace 20s");
        cluster.client().delete(&path(&objects::pod(&Target::new("churning", pod)))).success();
        if report.code == 1 { Ok(finds(&report, "error no-endpoints", &[])) } else { Err(report) }
    });
}

fn it_is_measured_on_the_api_servers_clock(cluster: &Cluster) {
    let target = Target::new("skewed", "hook").ca_bundle(lab::Authority::default().bundle());
    cluster.unready_service(&target);
    create(cluster, &Kind::Validating.object("skewed", &target));
    let proxy = Proxy::start(cluster, cluster.kubeconfig());
    let run = || command(cluster, "scan vwc/skewed").env("KUBECONFIG", &proxy.kubeconfig).run();
    names(run().success(), &["warning[no-endpoints]"]);
    proxy.set_rule(|_| Action::Date(jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1)));
    names(run().exits(1), &["error[no-endpoints]"]);
}

fn it_still_delays_a_removal(cluster: &Cluster) {
    let hook = working(Manifest::new("leaving"), cluster);
    cluster.client().delete(&path(&hook.manifest.deployment)).success();
    cluster.pods_of(&hook.manifest.clone().replicas(0).deployment);
    wait_for("an error", || hook.run("scan").code == 1);
    let fix = hook.run("fix --yes -o json").exits(1);
    assert_eq!(each(&fix, "decision"), ["within-grace"], "{fix}");
}

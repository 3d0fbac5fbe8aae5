//! The pods are healthy, and the fault is in the control plane's own network.

use lab::{Behavior, Cluster, Kind, wait_for};
use serde_json::json;

use super::expect::*;
use super::hook::*;
use crate::repair::support::*;

fn two_unrelated(cluster: &Cluster) -> [Hook<'_>; 2] {
    ["north", "south"].map(|id| Manifest::new(id).with("timeoutSeconds", json!(2)).install(cluster))
}

/// `scan` reports the cause once, and `fix` changes nothing.
fn is_one_cause(cluster: &Cluster, hooks: &[Hook], words: &str) {
    let before = Vec::from_iter(hooks.iter().map(Hook::stored));
    let (scan, fix) = std::thread::scope(|scope| {
        let scan = scope.spawn(|| undangle(cluster, "scan"));
        let fix = undangle(cluster, "fix --unblock --grace 0 --yes");
        (scan.join().unwrap(), fix)
    });
    for output in [scan, fix] {
        let output = names(output.exits(1), &["north.lab.test", "south.lab.test"]);
        assert_eq!(output.stdout.matches(words).count(), 1, "{output}");
        omits(output, "logs");
    }
    assert_eq!(Vec::from_iter(hooks.iter().map(Hook::stored)), before);
}

/// Needs `Egress::Selector`.
pub fn a_tunnel(cluster: &Cluster) {
    let tunnel = cluster.working_proxy();
    let mut hooks = two_unrelated(cluster);
    let api = create(cluster, &Kind::ApiService.object("north", &hooks[0].backend.target));
    undangle(cluster, "wait --all").success();

    drop(tunnel);
    let tunnel = cluster.refusing_proxy("503 Service Unavailable");
    let error = hooks[0].refused("proxy error from");
    is_one_cause(cluster, &hooks, "tunnel from the control plane to the nodes is down");
    cluster.client().delete(&lab::objects::path(&api)).success();
    let why = names(why_of(cluster, &error).exits(1), &["konnectivity"]);
    omits(omits(why, "--unblock"), "firewall");

    drop(tunnel);
    names(why_of(cluster, hooks[0].refused("dial unix")).exits(1), &["konnectivity"]);

    let _tunnel = cluster.working_proxy();
    hooks[0].wait_called();
    names(why_of(cluster, &error).success(), &["konnectivity", "the error is old"]);

    // Nothing drops packets in the lab, so the pods play a firewall.
    hooks[0].backend.start_as(Behavior::Silent);
    omits(hooks[0].run("scan").exits(1), "any pod");
    hooks[1].backend.start_as(Behavior::Silent);
    std::thread::scope(|scope| {
        scope.spawn(|| names(hooks[0].run("why").exits(1), &["cannot reach any pod", &POD_PORT.to_string()]));
        is_one_cause(cluster, &hooks, "probably cannot reach any pod");
    });
}

/// Needs `Egress::Environment`.
pub fn a_proxy_and_an_overlay(cluster: &Cluster) {
    let hooks = two_unrelated(cluster);
    let proxy = cluster.refusing_proxy("504 Gateway Timeout");
    let error = hooks[0].refused("Gateway Timeout");
    omits(names(why_of(cluster, error).exits(1), &["NO_PROXY", ".svc"]), "logs");
    is_one_cause(cluster, &hooks, "through an HTTP proxy");

    // Go's error is the text of the proxy's status, so this one plays EKS.
    drop(proxy);
    let _proxy = cluster.refusing_proxy("403 Address is not allowed");
    let error = hooks[0].refused("Address is not allowed");
    names(why_of(cluster, error).exits(1), &["overlay network", "hostNetwork"]);
    names(why_of(cluster, "Address is not allowed").exits(1), &["overlay network", "south.lab.test"]);
    is_one_cause(cluster, &hooks, "on an overlay network");

    hooks[0].run("fix --unblock --yes --backup north.json").success();
    wait_for("the named webhook to be skipped", || hooks[0].write().is_success());
}

//! What concerns a whole cluster: `--unblock` with no object named, and what the audit says afterwards.

use lab::{Cluster, Kind, Node, Target, wait_for};

use super::support::*;
use crate::causes::expect::*;
use crate::causes::fault::Fault;
use crate::causes::hook::{Manifest, POD_PORT};

scenarios!(shared_observed:
    // It repairs whatever it can.
    First [with_no_name_only_what_is_down_is_unblocked]
    Main [it_is_reported_until_it_is_restored, one_version_is_a_warning_in_the_audit]
);

fn with_no_name_only_what_is_down_is_unblocked(cluster: &Cluster, _: &Node) {
    let faults = [("forged", Fault::ForeignCertificate), ("misported", Fault::WrongPort), ("lost", Fault::NotFound)];
    let hooks = faults.map(|(id, fault)| {
        let mut hook = Manifest::new(id).install(cluster);
        fault.provoke(&mut hook);
        (hook.stored(), hook)
    });
    let fix = undangle(cluster, "fix --unblock --probe --grace 0 --yes --backup unnamed.json").exits(1);
    for (before, hook) in hooks {
        assert_eq!(hook.stored(), before, "{fix}");
    }
}

fn it_is_reported_until_it_is_restored(cluster: &Cluster, _: &Node) {
    let mut hook = Manifest::new("ajar").install(cluster);
    Fault::ScaledToZero.provoke(&mut hook);
    let before = hook.stored();
    hook.run("fix --unblock --grace 0 --yes --backup ajar.json").success();
    let while_down = hook.run("scan -o json");

    hook.scale(1);
    let ips = cluster.ready_pods(&hook.manifest.deployment);
    let certificate = hook.backend.authority.issue(&hook.manifest.target.dns_name());
    hook.backend = cluster.backend_for_pods(&hook.manifest.target, &ips, POD_PORT);
    hook.backend.start_with(&certificate);
    hook.wait_called();

    let message = |report| finds(report, "warning left-unblocked", &[])["message"].to_string();
    assert!(!message(&while_down).contains("again"), "{while_down}");
    let when_back = hook.run("scan --probe -o json");
    assert!(message(&when_back).contains("again"), "{when_back}");
    wait_for("the audit's Event", || {
        let events = cluster.client().get("/api/v1/events?fieldSelector=involvedObject.name=ajar");
        events.items().iter().any(|event| event["message"].to_string().contains("left-unblocked"))
    });

    undangle(cluster, "restore ajar.json").success();
    assert_eq!(hook.stored(), before);
    finds_no(&hook.run("scan -o json").success(), "left-unblocked");
}

fn one_version_is_a_warning_in_the_audit(cluster: &Cluster, node: &Node) {
    let mut crd = Kind::Crd.object("single", &Target::new("default", "needless"));
    crd["spec"]["versions"].as_array_mut().unwrap().truncate(1);
    create(cluster, &crd);
    let count = |labels: &[(&str, &str)]| -> f64 {
        node.replicas().iter().map(|replica| replica.metrics().sum("undangle_dangling_references", labels)).sum()
    };
    let of_crds = ("kind", "CustomResourceDefinition");
    wait_for("the audit to count it", || count(&[of_crds]) > 0.0);
    assert_eq!(count(&[of_crds, ("severity", "error")]), 0.0);
}

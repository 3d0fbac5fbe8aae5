//! Whatever happens to undangle, healthy writes pass, and afterwards it guards again with no help.

use std::time::Duration;

use lab::{Cluster, Kind, Node, NodeOptions, Replica, Signal, Target};

use super::stream::{Stream, wait_until_rejecting};
use super::{BIN, Seen, try_write, variables, wait_for_gates};

/// With no grace, no allowance can hide a wrong finding.
fn armed(cluster: &Cluster) -> (Node, Stream<'_>) {
    let env = variables(&[("UNDANGLE_GRACE", "0"), ("UNDANGLE_INDEX_TTL", "12s")]);
    let node = cluster.node_with(BIN, NodeOptions { env, relayed: true });
    node.install("enforce");
    (node, Stream::new(cluster))
}

fn leader(node: &Node) -> Replica {
    lab::wait_until("a leader", || {
        let leads = |replica: &Replica| replica.is_ready() && replica.metrics().sum("undangle_leader", &[]) == 1.0;
        node.replicas().into_iter().find(leads).ok_or("none")
    })
}

fn new_service(cluster: &Cluster, name: &str) -> Target {
    let target = Target::new("default", name);
    cluster.ready_service(&target);
    target
}

fn wait_until_passing(cluster: &Cluster, target: &Target) {
    for kind in [Kind::Validating, Kind::Crd] {
        lab::wait_until("a write that names the new Service to pass", || {
            try_write(cluster.client(), kind, "new", target).into_result()
        });
    }
}

/// The index has learned of `target`, and rejects again.
fn wait_until_recovered(cluster: &Cluster, target: &Target) {
    wait_for_gates(cluster.client(), target, |seen| *seen == Seen::default());
    wait_until_rejecting(cluster);
}

#[test]
fn replicas_that_die_or_hang() {
    let cluster = Cluster::start();
    let (node, stream) = armed(&cluster);
    stream.through(|| {
        node.hold(true);
        leader(&node).signal(Signal::Kill);
        wait_until_recovered(&cluster, &new_service(&cluster, "one-killed"));
        node.hold(false);
        node.wait_armed();

        let hung = leader(&node);
        hung.signal(Signal::Stop);
        wait_until_passing(&cluster, &new_service(&cluster, "one-hung"));
        hung.signal(Signal::Cont);
        wait_until_recovered(&cluster, &Target::new("default", "one-hung"));
        node.wait_armed();

        node.hold(true);
        node.replicas().iter().for_each(|replica| replica.signal(Signal::Kill));
        let target = new_service(&cluster, "both-killed");
        wait_until_passing(&cluster, &target);
        assert!(node.undangle(&["status"]).exits(1).stdout.contains("has no ready endpoint"));
        node.hold(false);
        wait_until_recovered(&cluster, &target);
    });
}

#[test]
fn planned_changes() {
    let cluster = Cluster::start();
    let (node, stream) = armed(&cluster);
    let deployment = |args: &[&str]| {
        cluster.kubectl(&[&["-n", "undangle-system"], args, &["deployment/undangle"]].concat()).success()
    };
    let dangling =
        || Seen::of(&try_write(cluster.client(), Kind::Validating, "dangling", &Target::new("default", "missing")));
    stream.through(|| {
        let old = leader(&node);
        deployment(&["rollout", "restart"]);
        let target = new_service(&cluster, "while-rolling");
        node.wait_armed();
        assert!(old.log_text().contains("draining"));
        wait_until_recovered(&cluster, &target);

        node.install("warn");
        lab::wait_for("the new mode", || dangling().rejection.is_none());
        node.install("strict");
        wait_until_rejecting(&cluster);

        cluster.kubectl(&["delete", "backendindexes", "--all", "--wait=false"]).success();
        wait_until_recovered(&cluster, &new_service(&cluster, "index-deleted"));

        // From zero replicas, with an index that knows a Service which has gone and lacks one which has come.
        deployment(&["scale", "--replicas=0"]);
        lab::wait_for("the pods to go", || {
            cluster.client().get("/api/v1/namespaces/undangle-system/pods").items().is_empty()
        });
        cluster.client().delete("/api/v1/namespaces/default/services/while-rolling").success();
        let came = new_service(&cluster, "while-away");
        deployment(&["scale", "--replicas=2"]);
        wait_until_recovered(&cluster, &came);
        wait_for_gates(cluster.client(), &target, |seen| seen.rejection.is_some());
    });
}

#[test]
fn a_lost_path_or_lost_permissions() {
    let cluster = Cluster::start();
    let (node, stream) = armed(&cluster);
    let only_warns = || {
        lab::wait_for("the index to expire", || {
            let seen = Seen::of(&try_write(
                cluster.client(),
                Kind::Validating,
                "dangling",
                &Target::new("default", "missing"),
            ));
            seen.warnings.concat().contains("Allowance: unconfirmed.")
        });
    };
    stream.through(|| {
        node.cut_path_to_api_server();
        let target = new_service(&cluster, "cut-off");
        // The cache cannot know of this Service, and no live read can say otherwise.
        let response = try_write(cluster.client(), Kind::Crd, "new", &target);
        assert!(response.is_success(), "{response}");
        only_warns();
        wait_until_passing(&cluster, &target);
        lab::wait_for("the silence to be noticed", || {
            node.replicas()[0].metrics().sum("undangle_watches_healthy", &[]) == 0.0
        });
        node.heal();
        wait_until_recovered(&cluster, &target);

        node.cut_path_from_api_server();
        wait_until_passing(&cluster, &new_service(&cluster, "unreachable"));
        only_warns();
        let status = node.undangle(&["status", "-o", "json"]).exits(1).json();
        assert_eq!(status["gates"], serde_json::json!({"webhook": "silent", "policy": "silent"}));
        assert!(status["problems"].to_string().contains("firewall blocks their port 10250"), "{status}");
        assert_eq!(leader(&node).metrics().sum("undangle_canary_success", &[("gate", "webhook")]), 0.0);
        node.heal();
        wait_until_recovered(&cluster, &Target::new("default", "unreachable"));

        cluster
            .kubectl(&["delete", "clusterrolebinding,rolebinding", "-A", "-l", "app.kubernetes.io/name=undangle"])
            .success();
        let target = new_service(&cluster, "no-permissions");
        only_warns();
        wait_until_passing(&cluster, &target);
        node.apply("enforce").success();
        wait_until_recovered(&cluster, &target);
    });
}

#[test]
fn a_restart_of_the_api_server() {
    let cluster = Cluster::start();
    let (_node, stream) = armed(&cluster);
    let failures = stream.failures_during(|| {
        cluster.restart_api_servers();
        wait_until_recovered(&cluster, &new_service(&cluster, "after-restart"));
    });
    // While it is down or starting, the API server fails writes by itself.
    let by_undangle: Vec<_> = failures.iter().filter(|failure| failure.text.contains("undangle")).collect();
    assert!(by_undangle.is_empty(), "{}", by_undangle[0]);
}

#[test]
fn with_undangle_gone_nothing_is_rejected_after_two_minutes_or_one_command() {
    let cluster = Cluster::start();
    let node = super::node(&cluster, &[]);
    node.install("strict");
    let passes = |kind| try_write(cluster.client(), kind, "dangling", &Target::new("default", "missing")).into_result();

    super::switch_off(&cluster);
    for kind in Kind::ALL {
        lab::wait_until("the switch to work", || passes(kind));
    }
    lab::wait_for("the leader to expire the index", || {
        let spec = &cluster.client().get(super::SHARDS).body["items"][0]["spec"];
        spec["expires"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap() < jiff::Timestamp::now()
    });
    let status = node.undangle(&["status"]).exits(1).stdout;
    assert!(status.contains("undangle is switched off, so no write is checked"), "{status}");
    assert!(status.contains("apply its manifests again") && !status.contains("has expired"), "{status}");

    node.install("strict");
    node.hold(true);
    node.replicas().iter().for_each(|replica| replica.signal(Signal::Kill));
    assert!(passes(Kind::Validating).is_err(), "the index outlives the server for a while");
    lab::wait_within(Duration::from_secs(120), "the index to expire", || passes(Kind::Validating));
}

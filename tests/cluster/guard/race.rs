//! A client that names what it created a moment ago is never told that it is missing.
//!
//! A Service's creation waits for the index for one second at most, so `cargo xtask test` runs each of these alone.

use std::ops::Range;

use lab::{Client, Cluster, ClusterOptions, Kind, Patch, Target, objects};
use serde_json::json;

use super::{Seen, node, try_write, wait_for_gates};

const ROUNDS: usize = 200;
/// The usual one, an unusual one, and one that is commonly plain text.
const PORTS: [u16; 3] = [443, 4343, 8080];

/// The Service goes to one API server, and the reference at once to the next.
fn race(clients: &[Client], prefix: &str, rounds: Range<usize>) {
    for round in rounds {
        let id = format!("{prefix}-{round}");
        let target = Target::new("default", &id).port(PORTS[round % PORTS.len()]);
        clients[round % clients.len()].create(&objects::service(&target)).success();
        let response = try_write(&clients[(round + 1) % clients.len()], Kind::Validating, &id, &target);
        Seen::of(&response).noticed("no-endpoints");
    }
}

fn race_side_by_side(clients: &[Client], prefix: &str) {
    std::thread::scope(|scope| {
        for share in 0..8 {
            scope.spawn(move || race(clients, prefix, share * ROUNDS / 2..(share + 1) * ROUNDS / 2));
        }
    });
}

#[test]
fn a_new_service_namespace_or_port_is_known_at_once() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    node.install("enforce");
    let growing = Target::new("default", "growing");
    cluster.ready_service(&growing);
    for round in 0..30 {
        let namespace = format!("fresh-{round}");
        client.create(&objects::namespace(&namespace)).success();
        Seen::of(&try_write(client, Kind::Mutating, "fresh", &Target::new(namespace, "later")))
            .noticed("service-missing");

        let port = json!([{"op": "add", "path": "/spec/ports/-", "value": {"name": format!("p{round}"), "port": 1000 + round}}]);
        client.patch(&objects::path(&objects::service(&growing)), Patch::Json, &port).success();
        let seen = Seen::of(&try_write(client, Kind::Mutating, "port", &growing.clone().port(1000 + round)));
        assert!(seen.rejection.is_none() && !seen.warnings.concat().contains("port-missing"), "{seen:?}");
    }

    race(cluster.clients(), "alone", 0..ROUNDS);
    // These make the one shard split under the clients' hands.
    race_side_by_side(cluster.clients(), "side-by-side");
    assert!(node.replicas()[0].metrics().sum("undangle_index_shards", &[]) > 1.0);
}

#[test]
fn a_burst_on_a_plain_text_port_ends_in_no_rejection_and_audit_blames_no_service_that_came_first() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    node.install("enforce");
    for round in 0..100 {
        let target = Target::new("default", format!("burst-{round}")).port(8080);
        client.create(&objects::service(&target)).success();
    }
    let last = Target::new("default", "burst-99").port(8080);
    assert_eq!(Seen::of(&try_write(client, Kind::Validating, "burst", &last)).rejection, None);
    Seen::of(&try_write(client, Kind::Validating, "burst", &Target::new("default", "missing")))
        .rejected("service-missing");

    node.install("audit");
    for (round, port) in PORTS.into_iter().cycle().take(60).enumerate() {
        let target = Target::new("default", format!("audited-{round}")).port(port);
        client.create(&objects::service(&target)).success();
        Seen::of(&client.create(&Kind::Validating.object(&target.name, &target))).silent();
    }
    let findings = || node.logs().into_iter().filter(|line| line["service"].to_string().contains("audited-"));
    lab::wait_for("a finding for each", || findings().count() >= 60);
    assert!(findings().all(|line| line["check"] == "no-endpoints" && line["would_reject"] == false));
}

/// A shard that the leader has only just written may still be unconfirmed, and then only warns.
#[track_caller]
fn finds_the_port(response: &lab::Response) {
    let seen = Seen::of(response);
    assert!(seen.rejection.iter().chain(&seen.warnings).any(|text| text.contains("port-missing")), "{seen:?}");
}

#[test]
fn with_ten_thousand_services_two_replicas_and_two_api_servers() {
    let cluster = Cluster::start_with(ClusterOptions { api_servers: 2, ..Default::default() });
    cluster.seed_services(0..10_000);
    let node = node(&cluster, &[]);
    node.install("enforce");
    for client in cluster.clients() {
        wait_for_gates(client, &Target::new("default", "missing"), |seen| !seen.warnings.is_empty());
        for number in [0, 4321, 9999] {
            Seen::of(&try_write(client, Kind::Validating, "seeded", &Target::seeded(number))).silent();
            finds_the_port(&try_write(client, Kind::Validating, "seeded", &Target::seeded(number).port(1)));
        }
    }
    // As many Services as the manual promises for one configuration, with the fault in the last.
    let neighbours = (0..10_000).map(Target::seeded).filter(|target| target.namespace == Target::seeded(0).namespace);
    let targets = neighbours.cycle().take(75).chain([Target::seeded(0).port(1)]);
    let mut wide = Kind::Mutating.object("wide", &Target::seeded(0));
    wide["webhooks"] = targets.enumerate().map(|(n, target)| objects::webhook(&format!("w{n}"), &target)).collect();
    finds_the_port(&cluster.client().with_query("dryRun=All").create(&wide));

    race(cluster.clients(), "alone", 0..ROUNDS);
    race_side_by_side(cluster.clients(), "side-by-side");
}

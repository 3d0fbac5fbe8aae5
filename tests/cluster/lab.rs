//! The lab is a real cluster, and leaves nothing behind.

use lab::objects::{self, path};
use lab::{Cluster, ClusterOptions, Kind, Target, days_from_now, wait_for, wait_until};

#[test]
fn the_api_server_really_calls_backends() {
    let cluster = Cluster::start_with(ClusterOptions { audit_log: true, ..ClusterOptions::default() });
    let client = cluster.client();
    let mut backend = cluster.backend(&Target::new("shop", "hook"));
    for kind in Kind::ALL {
        client.create(&kind.object("a", &backend.target)).success();
    }

    let dry_run = client.with_query("dryRun=All");
    let write = || dry_run.create(&objects::config_map("a", "shop", "one"));
    wait_for("a review", || write().is_success() && backend.reviews() > 0);
    let widget = objects::widget("a", "v2", "shop", "one");
    wait_until("a conversion", || client.apply(&widget).into_result());
    wait_until("discovery", || client.get("/apis/a.api.lab.test/v1").into_result());

    let fails_with = |cause: &str| {
        wait_until(cause, || match write() {
            response if response.message().contains(cause) => Ok(()),
            response => Err(response),
        });
    };
    let name = backend.target.dns_name();
    let past = days_from_now(-2)..days_from_now(-1);
    backend.start_with(&backend.authority.issue_valid(&name, past));
    fails_with("certificate has expired");
    backend.stop();
    fails_with("connection refused");
    cluster.set_ready(&backend.target, false);
    fails_with("no endpoints available");

    let stranger = client.impersonate("stranger", &[]);
    assert_eq!(stranger.get(&path(&widget)).status, 403);
    wait_for("the audit log", || {
        let events = cluster.audit_events();
        let mut users = events.iter().map(|e| &e["impersonatedUser"]["username"]);
        users.any(|user| user == "stranger")
    });

    let mut misspelt = objects::namespace("typo");
    misspelt["spek"] = 1.into();
    let warnings = client.create(&misspelt).success().warnings;
    assert_eq!(warnings, [r#"unknown field "spek""#]);

    cluster.seed_services(90..110);
    let slices = cluster.kubectl(&["get", "endpointslices", "-n", "seed-001", "-o", "name"]);
    assert_eq!(slices.success().stdout.lines().count(), 10);
}

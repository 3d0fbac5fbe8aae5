//! The continuous audit, and what `audit` mode records.

mod backends;
mod outages;

use jiff::{SignedDuration, Timestamp};
use lab::{Authority, Cluster, Kind, Node, Patch, Target, days_from_now, objects};
use serde_json::{Value, json};

use super::{Seen, node};

fn events(cluster: &Cluster, reason: &str) -> Vec<Value> {
    cluster.kubectl(&["get", "events", "--field-selector", &format!("reason={reason}"), "-o", "json"]).success().json()
        ["items"]
        .as_array()
        .unwrap()
        .clone()
}

fn total(node: &Node, metric: &str, labels: &[(&str, &str)]) -> f64 {
    node.replicas().iter().map(|replica| replica.metrics().sum(metric, labels)).sum()
}

fn logged(node: &Node, event: &str) -> Vec<Value> {
    node.logs().into_iter().filter(|line| line["event"] == event).collect()
}

#[test]
fn observe_reports_once_what_outlasts_the_grace_and_clears_it() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[("UNDANGLE_GRACE", "2s")]));
    let trusted = |name| Target::new("default", name).ca_bundle(Authority::default().bundle());
    let (deleted, crashed, fine) = (trusted("deleted"), trusted("crashed"), trusted("fine"));
    for target in [&deleted, &crashed, &fine] {
        cluster.ready_service(target);
    }
    let expiring = fine.clone().ca_bundle(Authority::valid(days_from_now(-360)..days_from_now(5)).bundle());
    let expired = fine.clone().ca_bundle(Authority::valid(days_from_now(-9)..days_from_now(-1)).bundle());
    for (kind, id, target) in
        [(Kind::Crd, "deleted", &deleted), (Kind::Mutating, "crashed", &crashed), (Kind::Validating, "fine", &fine)]
    {
        client.create(&kind.object(id, target)).success();
    }
    node.apply("observe").success();
    node.wait_armed();
    let in_the_path =
        cluster.kubectl(&["get", "validatingwebhookconfigurations,validatingadmissionpolicies", "-o", "name"]);
    assert!(!in_the_path.success().stdout.contains("undangle"));

    client.delete(&objects::path(&objects::service(&deleted))).success();
    cluster.set_ready(&crashed, false);
    for (id, target) in [("expiring", &expiring), ("expired", &expired), ("port", &fine.clone().port(1))] {
        client.create(&Kind::Validating.object(id, target)).success();
    }
    lab::wait_for("five Events", || events(&cluster, "Dangling").len() >= 5);
    let checks = ["ca-expiring", "ca-invalid", "no-endpoints", "port-missing", "service-missing"];
    let mut reported: Vec<_> =
        logged(&node, "dangling").iter().map(|line| line["check"].as_str().unwrap().to_owned()).collect();
    reported.sort();
    assert_eq!(reported, checks);
    for check in checks {
        lab::wait_for("the metric", || total(&node, "undangle_dangling_references", &[("check", check)]) == 1.0);
    }
    let described = cluster.kubectl(&["describe", "mutatingwebhookconfiguration", "crashed"]).success();
    assert!(described.stdout.contains("no-endpoints: MutatingWebhookConfiguration crashed"), "{described}");

    cluster.set_ready(&crashed, true);
    lab::wait_for("the repair's Event", || events(&cluster, "Repaired").len() == 1);
    assert_eq!(total(&node, "undangle_dangling_references", &[]), 4.0);
    assert_eq!((logged(&node, "dangling").len(), events(&cluster, "Dangling").len()), (5, 5));
}

#[test]
fn an_outage_is_reported_after_one_grace_and_until_it_is_repaired() {
    const GRACE: SignedDuration = SignedDuration::from_secs(6);
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[("UNDANGLE_GRACE", &format!("{GRACE:#}"))]));
    let expiring = Authority::valid(days_from_now(-360)..days_from_now(5)).bundle();
    let (hook, fine) = (Target::new("default", "hook").ca_bundle(expiring), Target::new("default", "fine"));
    cluster.ready_service(&hook);
    cluster.ready_service(&fine);
    node.apply("observe").success();
    node.wait_armed();
    let reported = |check: &str| {
        lab::wait_until(check, || {
            let mut events = events(&cluster, "Dangling").into_iter();
            let event = events.find(|event| event["message"].as_str().unwrap().starts_with(check)).ok_or("no Event")?;
            Ok::<Timestamp, &str>(event["firstTimestamp"].as_str().unwrap().parse().unwrap())
        })
    };
    // An Event's time is in whole seconds.
    let now = || Timestamp::from_second(Timestamp::now().as_second()).unwrap();

    let (no_ca, created) = (Kind::Mutating.object("no-ca", &fine), now());
    client.create(&no_ca).success();
    client.create(&Kind::Validating.object("hook", &hook)).success();
    let took = reported("ca-invalid").duration_since(created);
    assert!(GRACE <= took && took < 2 * GRACE, "{took:#}");
    reported("ca-expiring");
    // A write that leaves the bundle empty repairs nothing.
    client.patch(&objects::path(&no_ca), Patch::Merge, &json!({"metadata": {"labels": {"a": "b"}}})).success();

    // The old warning does not age a new outage.
    let began = now();
    cluster.set_ready(&hook, false);
    assert!(reported("no-endpoints").duration_since(began) >= GRACE);

    let service = objects::service(&hook);
    let stays_counted_until = |check| {
        lab::wait_for(check, || {
            assert_eq!(total(&node, "undangle_dangling_references", &[("severity", "error")]), 2.0);
            total(&node, "undangle_dangling_references", &[("check", check)]) == 1.0
        });
        reported(check);
    };
    client.delete(&objects::path(&service)).success();
    stays_counted_until("service-missing");
    client.create(&objects::service(&hook.clone().port(1))).success();
    stays_counted_until("port-missing");
    assert_eq!(events(&cluster, "Repaired"), [] as [Value; 0]);

    // Nor does the warning hide the repair.
    client
        .patch(&objects::path(&service), Patch::Merge, &json!({"spec": {"ports": service["spec"]["ports"]}}))
        .success();
    cluster.set_ready(&hook, true);
    lab::wait_for("the repair's Event", || events(&cluster, "Repaired").len() == 1);
    assert_eq!(total(&node, "undangle_dangling_references", &[("kind", "ValidatingWebhookConfiguration")]), 1.0);
}

#[test]
fn audit_mode_tells_what_enforce_would_have_rejected() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    node.install("audit");
    cluster.namespace("fresh");
    for kind in Kind::ALL {
        Seen::of(&client.create(&kind.object("allowed", &Target::new("fresh", "missing")))).silent();
        Seen::of(&client.create(&kind.object("bad", &Target::new("default", "missing")))).silent();
    }
    lab::wait_for("an Event for each kind", || events(&cluster, "WouldReject").len() >= 4);
    lab::wait_for("a log line for each write", || logged(&node, "finding").len() >= 8);
    let events = events(&cluster, "WouldReject");
    assert!(
        events.len() == 4 && events.iter().all(|event| event["involvedObject"]["name"].to_string().contains("bad"))
    );
    assert_eq!(total(&node, "undangle_would_reject_total", &[]), 4.0);
    assert_eq!(total(&node, "undangle_findings_total", &[("check", "service-missing"), ("action", "audit")]), 8.0);
    for line in logged(&node, "finding") {
        let bad = line["name"].to_string().contains("bad");
        assert_eq!(line["would_reject"], bad, "{line}");
        let from_a_watch = line["kind"].to_string().contains("Webhook");
        assert_eq!(line["message"].to_string().contains("self-registration may apply"), bad && from_a_watch, "{line}");
    }
    // Nothing has outlasted the default grace.
    assert_eq!(logged(&node, "dangling").len(), 0);
}

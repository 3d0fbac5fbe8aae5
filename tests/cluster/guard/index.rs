//! The index under forged requests, past its limit, as an earlier release stored it, and where there can be none.

use lab::{Client, Cluster, ClusterOptions, Kind, Kubernetes, Program, Target, objects};
use serde_json::json;

use super::{SHARDS, Seen, node, review, try_write, wait_for_gates, wide_services};

fn forge(replica: &Client, operation: &str, target: &Target, uid: usize) {
    let mut service = objects::service(target);
    service["metadata"]["uid"] = json!(format!("{uid:x}"));
    let old = (operation != "CREATE").then(|| json!({"metadata": service["metadata"]}));
    let kind = json!({"group": "", "version": "v1", "kind": "Service"});
    review(replica, &json!({"uid": "1", "kind": kind, "operation": operation, "object": service, "oldObject": old}));
}

#[test]
fn forged_requests_cause_no_rejection_and_no_growth() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[("UNDANGLE_ACTION", "service-missing=warn")]));
    let (ready, dead) = (Target::new("default", "ready"), Target::new("default", "dead"));
    cluster.ready_service(&ready);
    cluster.unready_service(&dead);
    node.install("strict");
    let replica = node.replicas()[0].https();
    let spec = || client.get(SHARDS).items()[0]["spec"].clone();
    let write = |target: &Target| Seen::of(&try_write(client, Kind::Validating, "x", target));
    let listed = spec()["services"].clone();

    for operation in ["CREATE", "UPDATE", "DELETE"] {
        for target in [&ready, &ready.clone().port(1), &dead, &Target::new("default", "a 443\ndefault/b")] {
            forge(&replica, operation, target, 1);
        }
    }
    write(&ready).silent();
    write(&dead).rejected("no-endpoints");
    // Without the forged entry this is `service-missing`, which only warns here.
    forge(&replica, "CREATE", &Target::new("default", "ghost"), 2);
    write(&Target::new("default", "ghost").port(1)).warned("Service default/ghost");

    std::thread::scope(|scope| {
        for share in 0..8 {
            let replica = &replica;
            scope.spawn(move || {
                (0..250).for_each(|n| forge(replica, "CREATE", &Target::new(format!("f{share}-{n}"), "forged"), n))
            });
        }
    });
    // A replica counts by its own copy of the index, which is a few writes behind.
    assert!((256..400).contains(&spec()["pending"].as_object().unwrap().len()));
    assert_eq!(spec()["services"], listed);
    assert!(node.replicas()[0].metrics().sum("undangle_index_writes_total", &[("writer", "announcer")]) < 400.0);
    // A true pre-registration finds no room now, so the shard rejects nothing, and that shows.
    write(&dead).noticed("no-endpoints");
    assert!(node.undangle(&["status"]).exits(1).stdout.contains("not keeping up"));

    lab::wait_for("the entries to run out", || spec()["pending"] == json!({}));
    wait_for_gates(client, &dead, |seen| seen.rejection.is_some());
}

#[test]
fn pending_entries_are_judged_and_slow_pre_registrations_stop_the_rejecting() {
    let cluster = Cluster::start();
    let client = cluster.client();
    // A time that Kubernetes takes from any client, and that is past the end of many a calendar library.
    let mut odd = objects::service(&Target::new("default", "odd"));
    let stored = client.create(&odd).success();
    odd["metadata"] = stored.body["metadata"].clone();
    odd["metadata"]["managedFields"][0]["manager"] = json!("far-off");
    odd["metadata"]["managedFields"][0]["time"] = json!("9999-12-31T23:59:59Z");
    assert!(client.replace(&odd).success().text.contains("9999-12-31"));
    let node = node(&cluster, &[]);
    node.install("enforce");
    let write = |target: &Target| Seen::of(&try_write(client, Kind::Validating, "x", target));

    // These stay pending, because they never come true.
    let (replica, registered) = (node.replicas()[0].https(), Target::new("default", "announced"));
    forge(&replica, "CREATE", &registered, 1);
    let namespace = json!({"metadata": {"name": "announced", "uid": "2"}});
    review(&replica, &json!({"uid": "1", "kind": {"kind": "Namespace"}, "operation": "CREATE", "object": namespace}));
    lab::wait_for("the policy to have both", || write(&Target::new("announced", "missing")).rejection.is_none());
    write(&Target::new("announced", "missing")).noticed("service-missing");
    write(&registered).noticed("no-endpoints");
    write(&registered.port(1)).rejected("use one that it has: 443.");

    // Another webhook that never answers makes each write to the index take a second.
    let silent = cluster.listen();
    let mut slow = Kind::Validating.object("slow", &Target::new("default", "unused"));
    let webhook = &mut slow["webhooks"][0];
    webhook["clientConfig"] = json!({"url": format!("https://{}/", silent.local_addr().unwrap())});
    (webhook["failurePolicy"], webhook["timeoutSeconds"], webhook["objectSelector"]) =
        (json!("Ignore"), json!(1), json!({}));
    (webhook["rules"][0]["apiGroups"], webhook["rules"][0]["resources"]) = (json!(["undangle.dev"]), json!(["*"]));
    client.create(&slow).success();
    let mut number = 0;
    lab::wait_for("the shard to only warn", || {
        number += 1;
        client.create(&objects::service(&Target::new("default", format!("slow-{number}")))).success();
        write(&Target::new("default", "missing")).rejection.is_none()
    });
    assert_eq!(node.undangle(&["status", "-o", "json"]).exits(1).json()["index"]["strained"], 1);
}

#[test]
fn a_full_index_admits_and_says_so() {
    let cluster = Cluster::start();
    let client = cluster.client();
    wide_services(&cluster, "default", 70);
    let node = node(&cluster, &[("UNDANGLE_INDEX_SHARDS", "1")]);
    node.apply("enforce").success();
    let missing = Target::new("default", "missing");
    lab::wait_until("the policy to say that the index is full", || {
        let response = try_write(client, Kind::Validating, "x", &missing).success();
        if response.warnings.concat().contains("index is full") { Ok(()) } else { Err(response) }
    });
    lab::wait_for("status to say so", || node.undangle(&["status"]).exits(1).stdout.contains("Raise --index-shards"));
    assert!(node.replicas().iter().any(|replica| replica.metrics().sum("undangle_index_unguarded_shards", &[]) == 1.0));

    node.set_env("UNDANGLE_INDEX_SHARDS", "8");
    node.install("strict");
    wait_for_gates(client, &missing, |seen| seen.rejection.is_some());

    // And it shrinks again.
    client.delete("/api/v1/namespaces/default/services?fieldSelector=metadata.name!=kubernetes").success();
    lab::wait_for("one shard", || client.get(SHARDS).items().len() == 1);
    wait_for_gates(client, &Target::new("default", "wide-7").port(1000), |seen| {
        format!("{seen:?}").contains("service-missing")
    });
}

#[test]
fn an_index_of_format_1_is_read_by_the_policy_and_taken_over() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    node.hold(true);
    node.apply("enforce").success();
    let stored = lab::repository("tests/fixtures/index-v1.yaml");
    lab::wait_until("the CRD to be served", || {
        cluster.kubectl(&["apply", "-f", stored.to_str().unwrap()]).into_result()
    });
    // The policy needs the fields that a leader adds when it takes such an index over.
    let settings =
        json!({"overridden": [], "withoutAllowances": [], "exemptions": [], "enforceOnly": [], "notices": true});
    let added = json!({"spec": {"settings": settings, "exemptions": {}, "dangling": []}});
    client.patch(&format!("{SHARDS}/undangle-6e340b9cffb37a98"), lab::Patch::Merge, &added).success();
    let write = |name| Seen::of(&try_write(client, Kind::Validating, "x", &Target::new("shop", name)));
    lab::wait_for("the policy", || !write("missing").warnings.is_empty());
    write("missing").warned("Service shop/missing does not exist");
    write("hook").silent();
    write("external").silent();
    write("down").warned("no-endpoints");

    // The same entries, while the index has not expired.
    let now = jiff::Timestamp::now();
    let term = json!({"spec": {"renewed": now, "expires": now + jiff::SignedDuration::from_hours(1)}});
    client.patch(&format!("{SHARDS}/undangle-6e340b9cffb37a98"), lab::Patch::Merge, &term).success();
    lab::wait_for("the policy to reject", || write("missing").rejection.is_some());
    write("hook").silent();
    write("down").rejected("no-endpoints");
    // Only its pending entry says that this Service exists, and on which port.
    write("announced").rejected("no-endpoints");
    let other_port = Target::new("shop", "announced").port(1);
    Seen::of(&try_write(client, Kind::Validating, "x", &other_port)).rejected("use one that it has: 443.");

    cluster.kubectl(&["replace", "-f", stored.to_str().unwrap()]).success();
    node.hold(false);
    node.wait_armed();
    wait_for_gates(client, &Target::new("shop", "hook"), |seen| seen.warnings.concat().contains("service-missing"));
}

#[test]
fn before_kubernetes_1_30_the_webhook_gate_works_alone() {
    let cluster = Cluster::start_with(ClusterOptions { kubernetes: Kubernetes::V1_29, ..Default::default() });
    let node = node(&cluster, &[]);
    node.helm(Program::Helm3, "undangle", "undangle-system", &json!({"mode": "enforce"})).success();
    let status = lab::wait_until("the webhook gate", || {
        let status = node.undangle(&["status", "-o", "json"]).exits(1).json();
        if status["gates"] == json!({"webhook": "fires", "policy": "off"}) { Ok(status) } else { Err(status) }
    });
    assert!(status["problems"].to_string().contains("Webhook configurations are not guarded"), "{status}");
    let missing = Target::new("default", "missing");
    lab::wait_for("a rejection", || {
        Seen::of(&try_write(cluster.client(), Kind::Crd, "x", &missing)).rejection.is_some()
    });
    Seen::of(&try_write(cluster.client(), Kind::Validating, "x", &missing)).silent();
}

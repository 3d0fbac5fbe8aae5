//! What has worked gets no grace, with the default settings, and also when no replica can lead.

use std::thread::sleep;
use std::time::Duration;

use lab::{Behavior, Cluster, Kind, Patch, Target, objects, wait_for};
use serde_json::json;

use super::backends::{reported, wait_events};
use super::{logged, node, total};
use crate::repair::support::{create, matching, only_in, undangle, wait_refused};

/// Every wait here is shorter than the grace of 5 minutes, and fails if that applies.
#[test]
fn what_has_worked_is_reported_without_the_grace_even_if_the_lease_and_events_are_blocked() {
    let cluster = &Cluster::start();
    let (client, node) = (cluster.client(), node(cluster, &[]));
    let [deleted, crashed, blanked, mut served, restarted, mut gate] =
        ["deleted", "crashed", "blanked", "served", "restarted", "gate"]
            .map(|it| cluster.backend(&Target::new("shop", it)));
    for backend in [&deleted, &crashed, &blanked, &restarted] {
        create(cluster, &Kind::Validating.object(&backend.target.name, &backend.target));
    }
    create(cluster, &Kind::ApiService.object("served", &served.target));
    let mut leases = matching(Kind::Validating.object("gate", &gate.target), "*", "coordination.k8s.io", "leases");
    let events = json!({"operations": ["*"], "apiGroups": [""], "apiVersions": ["*"], "resources": ["events"]});
    leases["webhooks"][0]["rules"].as_array_mut().unwrap().push(events);
    create(cluster, &leases);
    undangle(cluster, "wait --all").success();
    node.apply("observe").success();
    node.wait_armed();
    wait_for("the audit to have seen them", || total(&node, "undangle_backend_pods", &[]) > 0.0);

    create(cluster, &Kind::Validating.object("installing", &Target::new("shop", "not-yet")));
    cluster.set_ready(&restarted.target, false);
    cluster.set_ready(&restarted.target, true);
    client.delete(&objects::path(&objects::service(&deleted.target))).success();
    cluster.set_ready(&crashed.target, false);
    let blank = json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]);
    client.patch(&objects::path(&Kind::Validating.object("blanked", &blanked.target)), Patch::Json, &blank).success();
    served.start_as(Behavior::Fixed { get: "500 Internal Server Error", post: "500 Internal Server Error" });
    let risk = ["blocks-system gate"];
    let outages =
        ["service-missing deleted", "no-endpoints crashed", "ca-invalid blanked", "unreachable v1.served.api.lab.test"];
    wait_events(cluster, "Dangling", &[&outages[..], &risk].concat(), || ());
    let errors = || total(&node, "undangle_dangling_references", &[("severity", "error")]);
    assert_eq!(errors(), 4.0, "only the leader counts them");

    cluster.set_ready(&gate.target, false);
    gate.stop();
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"namespace": "shop", "name": "a"}});
    wait_refused("no endpoints available", || client.with_query("dryRun=All").create(&lease));
    wait_for("a replica to count it", || {
        let has_all = |replica: &lab::Replica| {
            replica.metrics().sum("undangle_dangling_references", &[("severity", "error")]) == 5.0
        };
        total(&node, "undangle_leader", &[]) == 0.0 && node.replicas().iter().any(has_all)
    });
    assert!(logged(&node, "dangling").iter().any(|line| line["name"] == "gate" && line["check"] == "no-endpoints"));
    assert!(!reported(cluster, "Dangling").contains("no-endpoints gate"), "Events are blocked too");

    gate.start();
    cluster.set_ready(&gate.target, true);
    wait_events(cluster, "Dangling", &[&outages[..], &risk, &["no-endpoints gate"]].concat(), || ());
    let broken_now = || {
        let query = ["get", "events", "-n", "default", "--field-selector", "reason=Dangling,type=Warning", "-o=name"];
        cluster.kubectl(&query).success().stdout.lines().count()
    };
    wait_for("its Event to be no warning any more", || broken_now() == outages.len() + 1);
    wait_for("the leader alone to count again", || total(&node, "undangle_leader", &[]) == 1.0 && errors() == 4.0);

    // New replicas have seen nothing work, and one backend is repaired while none runs.
    node.hold(true);
    node.replicas().iter().for_each(|replica| replica.signal(lab::Signal::Kill));
    client.create(&objects::service(&deleted.target)).success();
    cluster.wait_endpoints(&deleted.target, 1);
    node.hold(false);
    wait_for("its Event to end", || broken_now() == outages.len());
    node.wait_armed();
    wait_for("the others to be counted with no new grace", || errors() == 3.0);
}

#[test]
fn a_backend_that_flaps_is_reported_and_status_shows_that_its_event_cannot_be_written() {
    let cluster = &Cluster::start();
    let (node, backend) = (node(cluster, &[]), cluster.backend(&Target::new("shop", "flapping")));
    create(cluster, &Kind::Validating.object("flapping", &backend.target));
    node.apply("observe").success();
    node.wait_armed();
    wait_for("the audit to have seen it", || total(&node, "undangle_backend_pods", &[]) > 0.0);
    cluster.kubectl(&["delete", "rolebinding", "undangle-events", "-n", "default"]).success();

    wait_for("a report of the flapping", || {
        // These times are the fault: each outage alone is too short to be reported.
        for (is_ready, seconds) in [(false, 8), (true, 2)] {
            cluster.set_ready(&backend.target, is_ready);
            sleep(Duration::from_secs(seconds));
        }
        logged(&node, "dangling").iter().any(|line| line["message"].to_string().contains("failed several times"))
    });
    wait_for("status to say so", || node.undangle(&["status"]).stdout.contains("undangle cannot write Events"));
    assert_eq!(total(&node, "undangle_events_failing", &[]), 1.0);

    node.apply("observe").success();
    wait_events(cluster, "Dangling", &["no-endpoints flapping"], || ());
    wait_for("status to pass", || node.undangle(&["status"]).stdout.lines().all(|line| !line.contains("Events")));
    node.undangle(&["status"]).success();
}

#[test]
fn a_warning_that_no_person_sees_becomes_an_event_and_so_does_a_possible_deadlock() {
    let cluster = &Cluster::start();
    let node = node(cluster, &[]);
    node.install("warn");
    let argo = cluster.client().with_query("fieldManager=argocd-controller");
    let synced = |mut object: serde_json::Value| {
        object["metadata"]["annotations"] = json!({"argocd.argoproj.io/tracking-id": "shop:x/y:z"});
        argo.create(&object).success()
    };
    let mut open = Kind::Mutating.object("open", &Target::new("default", "absent"));
    open["webhooks"][0]["failurePolicy"] = json!("Ignore");
    synced(open);
    let target = Target::new("shop", "hook").ca_bundle(lab::Authority::default().bundle());
    cluster.deploy_on(&target, &["lab"]);
    let gate = matching(Kind::Validating.object("gate", &target), "CREATE", "", "pods");
    let mut gate = only_in(gate, "shop");
    gate["webhooks"][0]["objectSelector"] = json!({"matchLabels": {"app": "hook"}});
    synced(gate);
    wait_events(cluster, "Dangling", &["self-deadlock gate"], || ());
    assert_eq!(
        total(&node, "undangle_dangling_references", &[("check", "self-deadlock"), ("severity", "warning")]),
        1.0
    );

    let deployment = objects::path(&objects::deployment(&target));
    let to_zero = |client: &lab::Client| client.patch(&deployment, Patch::Merge, &json!({"spec": {"replicas": 0}}));
    wait_for("the backend to be known", || !to_zero(&argo.with_query("dryRun=All")).warnings.is_empty());
    to_zero(&argo).success();
    wait_events(cluster, "AdmissionWarning", &["service-missing open", "breaks-reference gate"], || ());
    for event in super::events(cluster, "AdmissionWarning") {
        assert!(event["message"].as_str().unwrap().ends_with("belongs to Argo CD application shop."), "{event}");
    }
}

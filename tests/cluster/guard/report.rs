//! The record that `undangle report` shows.

use lab::{Cluster, Kind, Node, Patch, Signal, Target, objects, wait_for, wait_until};
use serde_json::{Value, json};

use super::{Seen, node, review};

const CONFIG_MAP: &str = "/api/v1/namespaces/undangle-system/configmaps/undangle-report";

fn report(node: &Node, what: &str, mut holds: impl FnMut(&Value) -> bool) -> Value {
    wait_until(what, || {
        let output = node.undangle(&["report", "-o=json"]);
        let report = serde_json::from_str(&output.stdout).ok().filter(|report: &Value| report["error"].is_null());
        report.filter(&mut holds).ok_or(output)
    })
}

fn entry<'a>(report: &'a Value, id: &str) -> &'a Value {
    let mut entries = report["entries"].as_array().unwrap().iter();
    entries.find(|entry| entry["name"].as_str().unwrap().contains(id)).unwrap_or(&Value::Null)
}

#[test]
fn it_tells_early_writes_from_mistakes_and_outlasts_a_change_of_mode() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    assert!(node.undangle(&["report"]).exits(2).stderr.contains("undangle-report does not exist"));
    node.install("audit");
    report(&node, "an empty record", |_| true);
    assert!(node.undangle(&["report"]).exits(2).stdout.contains("too short to tell"));
    let old = json!({"data": {"record.json": r#"{"completeSince":"2026-01-01T00:00:00Z","entries":[]}"#}});
    client.patch(CONFIG_MAP, Patch::Merge, &old).success();
    assert!(node.undangle(&["report"]).exits(0).stdout.contains("enforce would have rejected no write"));
    let of_each = node.undangle(&["report", "--all-contexts", "-o=json"]).exits(0).json()["contexts"].take();
    assert!(of_each[0]["context"].is_string() && of_each[0]["tooShort"] == false, "{of_each}");
    let status = node.undangle(&["status", "--all-contexts"]).success().stdout;
    assert!(status.lines().all(|line| line.starts_with('[')) && status.contains("] Mode"), "{status}");
    let target = |name: &str| Target::new("default", name);

    // The server sees all of these at once, when both Services exist already.
    node.replicas().iter().for_each(|replica| replica.signal(Signal::Stop));
    let installer = client.with_query("fieldManager=installer");
    let plain = |name| target(name).port(8080);
    installer.create(&Kind::Validating.object("early", &plain("early"))).success();
    installer.create(&objects::service(&plain("early"))).success();
    installer.create(&objects::service(&plain("in-order"))).success();
    installer.create(&Kind::Validating.object("in-order", &plain("in-order"))).success();
    node.replicas().iter().for_each(|replica| replica.signal(Signal::Cont));
    let waiting = report(&node, "the early write", |report| entry(report, "early")["outcome"] == "not-ready");
    assert_eq!(waiting["verdict"]["exemptions"], json!([]));
    cluster.ready_service(&plain("early"));
    report(&node, "its pod", |report| entry(report, "early")["healthy"] == true);

    let alice = client.impersonate("alice", &["system:masters"]);
    alice.create(&Kind::Crd.object("typo", &target("typo"))).success();
    let operator = client.impersonate("system:serviceaccount:default:operator", &["system:masters"]);
    operator.create(&Kind::Crd.object("own", &target("own"))).success();
    alice.with_query("dryRun=All").create(&Kind::Crd.object("dry", &target("dry"))).success();
    let [removed, corrected] = ["removed", "corrected"].map(|id| Kind::Mutating.object(id, &target(id)));
    for round in 1..=2 {
        client.create(&removed).success();
        let removals = |report: &Value| report["verdict"]["wouldReject"] == 2 + round;
        report(&node, "the write", removals);
        client.delete(&objects::path(&removed)).success();
        report(&node, "the deletion", |report| {
            entry(report, "removed")["count"] == round && entry(report, "removed")["outcome"] == "deleted"
        });
    }
    client.apply(&corrected).success();
    report(&node, "the write", |report| entry(report, "corrected")["outcome"] == "dangling");
    client.apply(&Kind::Mutating.object("corrected", &plain("in-order"))).success();
    let before = report(&node, "the correction", |report| entry(report, "corrected")["outcome"] == "changed");

    assert_eq!(before["entries"].as_array().unwrap().len(), 4, "{before}");
    assert_eq!(
        (&entry(&before, "typo")["user"], &entry(&before, "early")["fieldManager"]),
        (&json!("alice"), &json!("installer"))
    );
    assert_eq!((&before["verdict"]["wouldReject"], &before["verdict"]["healthy"]), (&json!(5), &json!(1)));
    let events = cluster.kubectl(&["events", "--for=customresourcedefinition/widgets.typo.lab.test"]).success().stdout;
    assert!(events.contains("It was written by user alice.") && !events.contains("does not know"), "{events}");
    let text = node.undangle(&["report", "--since=7d"]).exits(1).stdout;
    for words in
        ["the Service came", "still dangling", "2 times", "exemptions:\n  - service: default/early\n", "audit log"]
    {
        assert!(text.contains(words), "no {words}: {text}");
    }
    node.undangle(&["report", "--since=1ms"]).exits(0);

    // The suggestion works as it stands.
    node.set_env("UNDANGLE_EXEMPTIONS", &before["verdict"]["exemptions"].to_string());
    node.install("enforce");
    Seen::of(&alice.create(&Kind::ApiService.object("refused", &target("refused")))).rejected("service-missing");
    let after = report(&node, "the rejection", |report| entry(report, "refused")["rejected"] == true);
    assert!(node.undangle(&["report"]).stdout.contains("not stored, and the Service has not come"));
    assert_eq!(after["entries"].as_array().unwrap()[..4], before["entries"].as_array().unwrap()[..]);
    assert_eq!((&entry(&after, "refused")["confirmed"], &after["verdict"]["exemptions"]), (&json!(false), &json!([])));
    client.delete(&objects::path(&objects::service(&plain("early")))).success();
    Seen::of(&installer.create(&Kind::Crd.object("again", &plain("early")))).warned("Allowance: exempt.");

    // The API server counts the configurations that the policy rejects, and no canary is among them.
    assert_eq!(after["rejectedConfigurations"]["count"], 0);
    for kind in [Kind::Validating, Kind::Mutating] {
        Seen::of(&alice.create(&kind.object("refused", &target("refused")))).rejected("service-missing");
    }
    node.undangle(&["status"]).success();
    report(&node, "their count", |report| report["rejectedConfigurations"]["count"] == 2);

    // Without one of these, that count would be wrong.
    for (kind, name, is_counted) in [
        ("ValidatingAdmissionPolicyBinding", "undangle-count", false),
        ("ValidatingAdmissionPolicyBinding", "undangle", false),
        ("ValidatingAdmissionPolicy", "undangle", false),
        ("ValidatingAdmissionPolicyBinding", "undangle-warn", true),
    ] {
        let mut object = cluster.kubectl(&["get", kind, name, "-o", "json"]).success().json();
        cluster.kubectl(&["delete", kind, name]).success();
        let missing = format!("{kind} {name} is missing");
        lab::wait_for(&missing, || node.undangle(&["status"]).stdout.contains(&missing));
        report(&node, &missing, |report| report["rejectedConfigurations"].is_object() == is_counted);
        object["metadata"]["resourceVersion"].take();
        client.create(&object).success();
    }

    // A later release's record is neither misread nor overwritten.
    client
        .patch(CONFIG_MAP, Patch::Merge, &json!({"metadata": {"annotations": {"undangle.dev/format": "2"}}}))
        .success();
    assert!(node.undangle(&["report"]).exits(2).stderr.contains("has format 2"));
    client.delete(&objects::path(&Kind::Crd.object("typo", &target("typo")))).success();
    wait_for("the server to refuse", || node.logs().iter().any(|line| line["error"].to_string().contains("format 2")));
}

#[test]
fn no_write_is_lost_or_counted_twice_when_replicas_die_or_are_replaced() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    node.install("audit");
    let mut written = 0;
    let mut write = || {
        for kind in [Kind::Validating, Kind::ApiService] {
            written += 1;
            client.create(&kind.object(&format!("write-{written}"), &Target::new("default", "absent"))).success();
        }
        written
    };
    let wait_recorded = |count: usize| {
        let all = report(&node, "every write", |report| report["entries"].as_array().unwrap().len() == count);
        assert_eq!([&all["verdict"]["wouldReject"], &all["verdict"]["unconfirmed"]], [count, 0], "{all}");
    };

    let leader = node.replicas().into_iter().find(|it| it.metrics().sum("undangle_leader", &[]) == 1.0).unwrap();
    node.hold(true);
    (0..4).for_each(|_| _ = write());
    leader.signal(Signal::Kill);
    wait_recorded((0..4).map(|_| write()).max().unwrap());

    node.hold(false);
    node.wait_armed();
    let count = (0..4).map(|_| write()).max().unwrap();
    node.replicas().iter().for_each(|replica| replica.signal(Signal::Term));
    wait_recorded(count);
}

#[test]
fn forged_requests_are_marked_bounded_and_suggest_nothing() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    node.install("audit");
    client.create(&Kind::ApiService.object("real", &Target::new("default", "real"))).success();
    report(&node, "the real write", |report| entry(report, "real")["confirmed"] == true);
    let version = || client.get(CONFIG_MAP).body["metadata"]["resourceVersion"].take();

    let (replica, forged) = (node.replicas()[0].https(), Target::new("default", "forged"));
    let (mut versions, began) = (std::collections::BTreeSet::new(), std::time::Instant::now());
    for number in 0..100 {
        let request = json!({
            "uid": "forged",
            "kind": {"group": "apiregistration.k8s.io", "version": "v1", "kind": "APIService"},
            "operation": "CREATE",
            "userInfo": {"username": "\u{1b}[31madmin"},
            "object": Kind::ApiService.object(&format!("forged-{number}"), &forged),
        });
        review(&replica, &request).silent();
        versions.insert(version().to_string());
    }
    cluster.ready_service(&forged);
    let full = report(&node, "the quota", |report| {
        versions.insert(version().to_string());
        report["verdict"]["unconfirmed"] == 50 && entry(report, "forged")["outcome"] == "resolved"
    });
    assert!(versions.len() <= 2 + began.elapsed().as_secs() as usize, "{versions:?}");
    assert_eq!((&full["verdict"]["healthy"], &full["verdict"]["exemptions"]), (&json!(0), &json!([])));
    assert_eq!((&entry(&full, "real")["count"], &entry(&full, "forged")["user"]), (&json!(1), &json!("?[31madmin")));
    let text = node.undangle(&["report"]).exits(1).stdout;
    assert!(text.contains("would be rejected (unconfirmed)") && text.contains("These numbers leave out"), "{text}");
    let own_events = cluster.kubectl(&["get", "events", "--field-selector=source=undangle"]).success().stdout;
    assert!(own_events.contains("real") && !own_events.contains("forged"), "{own_events}");

    // The way out that the message gives for a damaged record works.
    client.patch(CONFIG_MAP, Patch::Merge, &json!({"data": {"record.json": "{oops"}})).success();
    assert!(node.undangle(&["report"]).exits(2).stderr.contains("remove its key record.json"));
    client.patch(CONFIG_MAP, Patch::Merge, &json!({"data": {"record.json": null}})).success();
    report(&node, "a new record", |report| entry(report, "real").is_null());

    client.delete(CONFIG_MAP).success();
    cluster.kubectl(&["delete", "validatingwebhookconfiguration/undangle-backends"]).success();
    let status = node.undangle(&["status"]).exits(1).stdout;
    assert!(
        status.contains("undangle-backends is missing") && status.contains("undangle-report is missing"),
        "{status}"
    );
}

//! What undangle's account can do to other products' objects.

use std::collections::BTreeSet;

use lab::objects::path;
use lab::{Client, Cluster, Kind, Patch, Program, Response, Target, repository, wait_for};
use serde_json::{Value, json};
use undangle::judge::{OwnPods, OwnWorkload};

use super::ACCOUNT;
use crate::repair::support::create;

fn condition(kinds: &[&str], labels: &[&str]) -> String {
    let workload = |kind: &&str| {
        let [namespace, service, name, service_account] = ["shop", "hook", "hook.v1", "hook"].map(String::from);
        let labels = labels.iter().map(|key| (key.to_string(), "hook".into())).collect();
        OwnWorkload { namespace, service, kind: kind.to_string(), name, labels, service_account }
    };
    OwnPods::for_self_repair(&BTreeSet::from_iter(kinds.iter().map(workload)), None, jiff::Timestamp::UNIX_EPOCH)
        .expression()
}

const KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

/// `INSTA_UPDATE=always` rewrites the file, as it does the snapshots. Run `cargo xtask codegen` afterwards.
#[test]
fn the_chart_has_the_form_of_the_condition() {
    let form_of = |kinds: &[&str], labels: &[&str]| {
        let text = condition(kinds, labels);
        Vec::from_iter(text.split_once('\n').unwrap().1.split('"').step_by(2)).join("\"\"")
    };
    let bare = form_of(&[], &[]);
    let (start, end) = bare.split_at(bare.rfind('\n').unwrap());
    let clause = |kind, labels: &[&str]| form_of(&[kind], labels)[start.len()..].strip_suffix(end).unwrap().to_owned();
    let (without, with) = (clause(KINDS[0], &[]), clause(KINDS[0], &["app"]));
    let before_labels = without[..without.find("\n      &&").unwrap()].to_owned();
    let label = &with[before_labels.len()..][..with.len() - without.len()];
    let literally = |it: char| if ".?[]()".contains(it) { format!("\\{it}") } else { it.into() };
    let form = json!({
        "start": start,
        "clauseStart": before_labels,
        "labelsPattern": format!("^({})*", String::from_iter(label.chars().map(literally))),
        "clauseEnds": BTreeSet::from(KINDS.map(|kind| clause(kind, &[])[before_labels.len()..].to_owned())),
        "end": end,
    });
    lab::assert_generated("deploy/chart/files/own-pods-form.json", &format!("{form:#}\n"));
}

/// A dry run of an update that sets these fields, each named by a JSON pointer.
fn try_setting(token: &Client, object: &Value, fields: &[(&str, Value)]) -> Response {
    let mut live = token.get(&path(object)).success().body;
    for (pointer, value) in fields {
        let (parent, field) = pointer.rsplit_once('/').unwrap();
        live.pointer_mut(parent).unwrap()[field] = value.clone();
    }
    token.with_query("dryRun=All").replace(&live)
}

fn is_confined(response: &Response) -> bool {
    response.status == 403 && response.message().contains("'undangle-self-repair' denied request")
}

#[test]
fn its_account_can_make_the_repairs_that_are_on_and_nothing_else() {
    let cluster = &Cluster::start();
    let (client, token) = (cluster.client(), &cluster.client().impersonate(ACCOUNT, &[]));
    let backend = cluster.backend(&Target::new("shop", "hook"));
    let [gate, opted_out, open] = ["gate", "opted-out", "open"].map(|id| {
        let mut object = Kind::Mutating.object(id, &backend.target);
        object["metadata"]["annotations"] =
            json!({"undangle.dev/self-repair": if id == "opted-out" { "off" } else { "on" }});
        object["webhooks"][0]["failurePolicy"] = json!(if id == "open" { "Ignore" } else { "Fail" });
        object["webhooks"][0]["matchConditions"] = json!([{"name": "own", "expression": "true"}]);
        create(cluster, &object)
    });
    let served = create(cluster, &Kind::ApiService.object("served", &backend.target));
    let dead = create(cluster, &Kind::ApiService.object("dead", &Target::new("shop", "absent")));
    cluster.kubectl(&["wait", "--for=condition=Available", "apiservice/v1.served.api.lab.test"]).success();
    // No replica is needed to test the account.
    let install = |kinds: &[&str]| {
        let (chart, kinds) = (repository("deploy/chart"), format!("--set-json=selfRepair={}", json!(kinds)));
        let release = ["upgrade", "--install", "undangle", chart.to_str().unwrap(), "--create-namespace"];
        cluster.helm(Program::Helm4, &[&release[..], &["--namespace=undangle-system", &kinds]].concat()).success();
    };
    let ignore = [("/webhooks/0/failurePolicy", json!("Ignore"))];
    let with = |expression: &str| {
        let both =
            json!([{"name": "own", "expression": "true"}, {"name": "undangle.dev/own-pods", "expression": expression}]);
        [("/webhooks/0/matchConditions", both)]
    };
    let right = condition(&KINDS, &["app", "example.com/part"]);
    let delete = |path: &str| token.with_query("dryRun=All").delete(path);
    let lacks_the_permission = |response: Response| response.status == 403 && response.message().contains("cannot");

    install(&[]);
    wait_for("its usual role", || token.get(&path(&gate)).is_success());
    assert!(lacks_the_permission(try_setting(token, &gate, &ignore)) && lacks_the_permission(delete(&path(&dead))));

    install(&["deadlocks"]);
    wait_for("the policy", || is_confined(&try_setting(token, &gate, &ignore)));
    try_setting(token, &gate, &with(&right)).success();
    assert!(lacks_the_permission(delete(&path(&dead))));

    install(&["orphans"]);
    wait_for("the new policy", || try_setting(token, &gate, &ignore).is_success());
    assert!(is_confined(&try_setting(token, &gate, &with(&right))));

    install(&["orphans", "deadlocks"]);
    wait_for("the new policy", || try_setting(token, &gate, &with(&right)).is_success());
    try_setting(token, &gate, &with(&condition(&KINDS[..1], &[]))).success();
    delete(&path(&dead)).success();
    for object in [path(&served), "/apis/apiregistration.k8s.io/v1/apiservices/v1.apps".into()] {
        assert!(is_confined(&delete(&object)), "{object}");
    }
    assert!(lacks_the_permission(delete(&path(&gate))));
    let owner = json!([{"apiVersion": "v1", "kind": "Namespace", "name": "a", "uid": "a"}]);
    let by_label = json!({"matchLabels": {"a": "b"}});
    for field in [
        ("/webhooks/0/clientConfig", json!({"url": "https://other.test"})),
        ("/webhooks/0/rules", json!([])),
        ("/webhooks/0/namespaceSelector", by_label.clone()),
        ("/webhooks/0/objectSelector", by_label),
        ("/webhooks/0/timeoutSeconds", json!(1)),
        ("/webhooks/0/reinvocationPolicy", json!("IfNeeded")),
        ("/webhooks/0/name", json!("other.lab.test")),
        ("/webhooks/0/matchConditions", json!([])),
        ("/webhooks/0/matchConditions", json!([{"name": "own", "expression": "false"}])),
        ("/webhooks", json!([])),
        ("/metadata/labels", json!({"a": "b"})),
        ("/metadata/finalizers", json!(["lab.test/a"])),
        ("/metadata/annotations", json!({})),
        ("/metadata/annotations", json!({"undangle.dev/self-repair": "on", "cert-manager.io/inject-ca-from": "a/b"})),
    ] {
        let response = try_setting(token, &gate, std::slice::from_ref(&field));
        assert!(is_confined(&response), "{field:?}: {response}");
    }
    assert_eq!(try_setting(token, &gate, &[("/metadata/ownerReferences", owner)]).status, 403);
    let (comment, code) = right.split_once('\n').unwrap();
    for wrong in [
        "false".into(),
        format!("{right} && false"),
        format!("{comment}\nfalse && {code}"),
        right.replace("resource == 'nodes/status'", "true"),
        right.replace("ns == \"shop\"", "ns == \"shop\" || \"a\" == \"a\""),
        right.replace("ns == \"shop\"", "ns == \"sh\\u006fp\""),
        right.replace(" && user == \"", " || user != \""),
    ] {
        let response = try_setting(token, &gate, &with(&wrong));
        assert!(wrong != right && is_confined(&response), "{wrong}: {response}");
    }
    assert!(
        is_confined(&try_setting(token, &opted_out, &ignore))
            && is_confined(&try_setting(token, &opted_out, &with(&right)))
    );
    assert!(is_confined(&try_setting(token, &open, &[("/webhooks/0/failurePolicy", json!("Fail"))])));
    client.patch(&path(&gate), Patch::Merge, &json!({"metadata": {"labels": {"by": "anyone-else"}}})).success();

    // Deleting the gates' bindings by undangle's usual label leaves the permissions confined.
    cluster
        .kubectl(&["delete", "validatingadmissionpolicybindings", "-l", "app.kubernetes.io/name=undangle"])
        .success();
    cluster.kubectl(&["get", "validatingadmissionpolicybinding", "undangle-self-repair"]).success();
    crate::guard::switch_off(cluster);
    wait_for("the permission to go", || lacks_the_permission(try_setting(token, &gate, &ignore)));

    install(&["orphans"]);
    let binding = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/undangle-self-repair";
    client.delete(binding).success();
    let status = crate::repair::support::undangle(cluster, "status").exits(1).stdout;
    assert!(status.contains("the policy that confines self-repair, or its binding, is missing"), "{status}");
}

#[test]
fn an_uninstall_removes_the_permissions_before_the_policy() {
    let cluster = &Cluster::start_with(lab::ClusterOptions { audit_log: true, ..Default::default() });
    let (chart, overlay) = (repository("deploy/chart"), cluster.overlay("warn", "self-repair"));
    let mut log = cluster.audit_log();
    let mut assert_order = || {
        let mut deleted = Vec::new();
        wait_for("the audit log", || {
            let events = log.new_events().into_iter();
            let own = events.filter(|it| it["verb"] == "delete" && it["objectRef"]["name"] == "undangle-self-repair");
            deleted.extend(own.map(|it| it["objectRef"]["resource"].as_str().unwrap().to_owned()));
            deleted.iter().filter(|it| it.starts_with("validatingadmission")).count() == 2
        });
        let place =
            |start: &str| deleted.iter().position(|it| it.starts_with(start)).unwrap_or_else(|| panic!("{deleted:?}"));
        assert!(place("clusterrole") < place("validatingadmission"), "{deleted:?}");
    };
    for helm in [Program::Helm3, Program::Helm4] {
        cluster.helm(helm, &["install", "undangle", chart.to_str().unwrap(), "--set=selfRepair={orphans}"]).success();
        cluster.helm(helm, &["uninstall", "undangle"]).success();
        assert_order();
    }
    cluster.kubectl(&["apply", "-k", &overlay]).success();
    cluster.kubectl(&["delete", "-k", &overlay, "--wait=false"]).success();
    assert_order();

    let too_old = ["template", chart.to_str().unwrap(), "--kube-version=1.29.0", "--set=selfRepair={deadlocks}"];
    assert!(cluster.helm(Program::Helm4, &too_old).exits(1).stderr.contains("selfRepair needs Kubernetes 1.30"));
}

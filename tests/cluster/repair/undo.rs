//! `restore` after a kill, after other writers, under Helm, and from a stored file.

use std::fs;

use lab::objects::{path, webhook};
use lab::{Cluster, Kind, Patch, Program, Run, Target, repository};
use serde_json::{Value, json};

use super::relay;
use super::support::*;

scenarios!(shared_backups:
    Main [
        after_fix_is_killed_at_any_write,
        after_restore_is_killed_at_any_write,
        but_not_over_a_later_change,
        with_helms_ownership,
        from_version_1,
    ]
    Last [in_strict_mode]
);

/// Objects that `fix` deletes, edits and deletes, with the flags that make it do so.
fn three_objects(cluster: &Cluster, id: &str) -> (Vec<Value>, String) {
    let objects = [Kind::Validating, Kind::Crd, Kind::ApiService].map(|kind| kind.object(id, &Target::new(id, "none")));
    let names = format!("vwc/{id} crd/widgets.{id}.lab.test apiservice/v1.{id}.api.lab.test");
    let objects = objects.iter().map(|object| create(cluster, object)).collect();
    (objects, format!("fix {names} --grace 0 --drop-conversion --yes"))
}

fn unchanged(cluster: &Cluster, objects: &[Value]) -> usize {
    objects.iter().filter(|&object| stored(cluster, object).as_ref() == Some(object)).count()
}

fn after_fix_is_killed_at_any_write(cluster: &Cluster) {
    let (objects, fix) = three_objects(cluster, "killed");
    for moment in 0..2 * objects.len() {
        assert!(relay::kill_at(cluster, &format!("{fix} --backup killed-{moment}.json"), moment));
        assert!(unchanged(cluster, &objects) >= objects.len() - moment.div_ceil(2));
        assert!(moment == 0 || unchanged(cluster, &objects) < objects.len());
        undangle(cluster, &format!("restore killed-{moment}.json")).success();
        assert_eq!(unchanged(cluster, &objects), objects.len(), "killed at {moment}");
    }
}

fn after_restore_is_killed_at_any_write(cluster: &Cluster) {
    let (objects, fix) = three_objects(cluster, "halted");
    undangle(cluster, &format!("{fix} --backup halted.json")).success();
    // Each run gets one write further. An object takes two: its content, and then its owners.
    let runs = (0..20).take_while(|_| relay::kill_at(cluster, "restore halted.json", 1)).count();
    assert!((2 * objects.len()..20).contains(&runs), "{runs} runs");
    assert_eq!(unchanged(cluster, &objects), objects.len());
}

fn but_not_over_a_later_change(cluster: &Cluster) {
    let (objects, fix) = three_objects(cluster, "since");
    undangle(cluster, &format!("{fix} --backup since.json")).success();
    let (colleague, label) =
        (cluster.client().with_query("fieldManager=colleague"), json!({"metadata": {"labels": {"a": "b"}}}));
    colleague.patch(&path(&objects[1]), Patch::Merge, &label).success();
    let mut reinstalled = Kind::Validating.object("since", &Target::new("since", "new"));
    reinstalled["webhooks"] = json!([webhook("since-again", &Target::new("since", "new"))]);
    colleague.create(&reinstalled).success();
    let theirs = [&objects[0], &objects[1]].map(|object| stored(cluster, object).unwrap());

    let texts =
        ["Created APIService", "warning: Service since/none does not exist", "Restored", "created again", "colleague"];
    says(says(undangle(cluster, "restore since.json").exits(2), &texts), &["1 of 3"]);
    assert_eq!(unchanged(cluster, &theirs[..1]), 1);
    let restored = stored(cluster, &objects[1]).unwrap();
    assert_eq!((&restored["spec"], &restored["metadata"]["labels"]["a"]), (&objects[1]["spec"], &json!("b")));
    undangle(cluster, "restore since.json --force").success();
    assert_eq!(stored(cluster, &objects[0]).unwrap()["webhooks"], objects[0]["webhooks"]);

    cluster.client().delete(&path(&objects[1])).success();
    wait_gone(cluster, &objects[1]);
    says(undangle(cluster, "restore since.json").exits(2), &["deleted since"]);
    undangle(cluster, "restore since.json --force").success();
    assert_eq!(unchanged(cluster, &objects[1..]), 2);
}

/// Both gates refuse these very writes from anyone else.
fn in_strict_mode(cluster: &Cluster) {
    let (mut objects, fix) = three_objects(cluster, "strict");
    let mut mixed = Kind::Mutating.object("strict", &Target::new("strict", "none"));
    let mut by_url = webhook("by-url", &Target::new("strict", "none"));
    let (_outside, url) = cluster.backend_at_a_url();
    by_url["clientConfig"] = url;
    mixed["webhooks"].as_array_mut().unwrap().push(by_url);
    objects.push(create(cluster, &mixed));
    let node = cluster.node(BIN);
    node.install("strict");

    undangle(cluster, &format!("{fix} mwc/strict --backup strict.json")).success();
    for object in &objects {
        let mut body = object.clone();
        body["metadata"] = json!({"name": object["metadata"]["name"]});
        wait_refused("service-missing", || cluster.client().with_query("dryRun=All").apply(&body));
    }
    undangle(cluster, "restore strict.json").success();
    assert_eq!(unchanged(cluster, &objects), objects.len());
}

/// Helm 4 applies on the server, so it can change only the fields that it still owns.
fn with_helms_ownership(cluster: &Cluster) {
    let down = Target::new("owned", "unready");
    cluster.unready_service(&down);
    let upgrade = |port: u16, policy: &str| {
        let gone = Target::new("owned", "removed").port(port);
        let mut objects = Kind::ALL.map(|kind| kind.object("owned", &gone));
        let mut unblocked = webhook("owned-unblocked", &down);
        unblocked["failurePolicy"] = json!(policy);
        objects[1]["webhooks"].as_array_mut().unwrap().push(unblocked);
        let helm = ["upgrade", "--install", "owned", &chart(cluster, "owned", &objects), "-n", "owned"];
        (cluster.helm(Program::Helm4, &helm), objects)
    };
    let (installed, objects) = upgrade(443, "Fail");
    installed.success();
    let rendered = objects[1].clone();
    let objects = objects.map(|object| stored(cluster, &object).unwrap());
    assert_eq!(objects[0]["metadata"]["managedFields"][0]["operation"], "Apply");

    let names = "vwc/owned mwc/owned crd/widgets.owned.lab.test apiservice/v1.owned.api.lab.test";
    let fix = format!("fix {names} --grace 0 --unblock --drop-conversion --yes --backup owned.json");
    says(undangle(cluster, &fix).success(), &["Helm release owned/owned undoes this repair"]);
    assert_eq!(unchanged(cluster, &objects), 0);
    let as_helm = cluster.client().with_query("fieldManager=helm&dryRun=All");
    as_helm.patch(&path(&rendered), Patch::Apply, &rendered).success();
    undangle(cluster, "restore owned.json").success();
    assert_eq!(unchanged(cluster, &objects), 4);
    upgrade(8443, "Ignore").0.success();
}

/// The file was written by the first release. It must restore for ever: add new ones, and never edit it.
fn from_version_1(cluster: &Cluster) {
    let file = repository("tests/fixtures/backup/v1.json");
    let text = fs::read_to_string(&file).unwrap();
    let restore = |flags: &str, input: &[u8]| command(cluster, &format!("restore - {flags}")).run_with(input);
    says(restore("", text.as_bytes()).exits(2), &["of another cluster"]);
    cluster.namespace("unsure");
    let mut unprivileged = command(cluster, "restore -");
    unprivileged.env("KUBECONFIG", cluster.kubeconfig_for("unsure", "default"));
    says(unprivileged.run_with(&text).exits(2), &["cannot tell whether the backup is of this cluster"]);
    for (bad, reason) in [
        (text.replace("\"version\": 1", "\"version\": 2"), "use a newer undangle"),
        (text[..text.len() / 2].to_owned(), "damaged"),
        (text.replace("\"after\"", "\"later\""), "missing field `after`"),
        (text.replace("\"APIService\"", "\"Secret\""), "not a webhook configuration, CRD or APIService"),
        ("apiVersion: v1\nkind: List\n".into(), "not a backup"),
        (String::new(), "not a backup"),
    ] {
        says(restore("--force", bad.as_bytes()).exits(2), &["cannot restore", reason]);
    }

    // Bring this cluster to where that `fix` left its own.
    let backup: Value = serde_json::from_str(&text).unwrap();
    let changes = backup["changes"].as_array().unwrap();
    assert!(changes.iter().all(|change| stored(cluster, &change["before"]).is_none()));
    for after in changes.iter().map(|change| &change["after"]).filter(|after| after.is_object()) {
        cluster.client().with_query("fieldManager=undangle-fix").create(after).success();
    }
    let this_cluster = cluster.client().get("/api/v1/namespaces/kube-system").body["metadata"]["uid"].to_string();
    let ours = text.replace(&backup["cluster"].to_string(), &this_cluster);
    let as_powershell_saves_it = format!("\u{feff}{}", ours.replace('\n', "\r\n"));
    restore("", &as_powershell_saves_it.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).success();
    for before in changes.iter().map(|change| &change["before"]) {
        let now = stored(cluster, before).unwrap();
        for part in ["/webhooks", "/spec", "/metadata/labels", "/metadata/annotations", "/metadata/managedFields/0"] {
            assert_eq!(now.pointer(part), before.pointer(part), "{part}");
        }
    }
}

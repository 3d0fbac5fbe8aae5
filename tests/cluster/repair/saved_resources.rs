//! `--drop-conversion` can cost fields for good, so the backup holds the custom resources.

use std::fs;

use lab::objects::{collection, path, widget};
use lab::{Cluster, Kind, Patch, Target, wait_until};
use serde_json::{Value, json};

use super::support::*;
use crate::causes::expect::names;

pub const SCENARIOS: &[fn(&Cluster)] = &[what_can_be_read_is_saved];

/// A namespace with objects stored in two versions can be listed in neither.
fn what_can_be_read_is_saved(cluster: &Cluster) {
    let crd = create(cluster, &Kind::Crd.object("heirloom", &Target::new("attic", "appraiser")));
    let store = |version, namespace, name| {
        cluster.namespace(namespace);
        let mut object = widget("heirloom", version, namespace, name);
        object["spec"] = json!({"carats": 18});
        create(cluster, &object)
    };
    let readable = store("v1", "legible", "ring");
    store("v1", "jumbled", "older");
    let storage = |index, on| json!({"op": "replace", "path": format!("/spec/versions/{index}/storage"), "value": on});
    cluster.client().patch(&path(&crd), Patch::Json, &json!([storage(0, false), storage(1, true)])).success();
    store("v2", "jumbled", "newer");
    let list = |version, namespace| {
        cluster.client().with_query("limit=500").get(&collection(&widget("heirloom", version, namespace, "")))
    };
    wait_until("the readable namespace", || list("v1", "legible").into_result());
    for version in ["v1", "v2"] {
        wait_refused("conversion webhook for", || list(version, "jumbled"));
    }

    let line = "fix crd/widgets.heirloom.lab.test --drop-conversion --grace 0 --yes --backup heirloom.json";
    names(undangle(cluster, line).success(), &["jumbled"]);
    let backup: Value = serde_json::from_slice(&fs::read(cluster.folder().join("heirloom.json")).unwrap()).unwrap();
    let saved = &backup["changes"][0]["customResources"];
    let ring = saved["items"].as_array().into_iter().flatten().find(|item| item["metadata"]["name"] == "ring");
    assert_eq!(ring.map(|ring| &ring["spec"]), Some(&readable["spec"]), "{saved}");
    let unreadable = saved["unreadable"].to_string();
    assert!(unreadable.contains("jumbled") && !unreadable.contains("legible"), "{saved}");
    undangle(cluster, "restore heirloom.json").success();
}

//! `--drop-conversion` can cost fields for good, so the backup holds the custom resources.

use std::fs;

use lab::objects::{collection, path, widget};
use lab::{Cluster, Kind, Patch, Target, wait_until};
use serde_json::{Value, json};

use super::support::*;
use crate::causes::expect::names;

scenarios!(shared_repair: Main [what_can_be_read_is_saved]);

/// A namespace with objects stored in two versions can be listed in neither, and a version that is not served in none.
fn what_can_be_read_is_saved(cluster: &Cluster) {
    let crd = create(cluster, &Kind::Crd.object("heirloom", &Target::new("attic", "appraiser")));
    let store = |version, namespace, name| {
        cluster.namespace(namespace);
        let mut object = widget("heirloom", version, namespace, name);
        object["spec"] = json!({"carats": 18});
        create(cluster, &object)
    };
    let readable = store("v1", "legible", "ring");
    for name in ["a-older", "c-older"] {
        store("v1", "jumbled", name);
    }
    let storage = |index, on| json!({"op": "replace", "path": format!("/spec/versions/{index}/storage"), "value": on});
    cluster.client().patch(&path(&crd), Patch::Json, &json!([storage(0, false), storage(1, true)])).success();
    for name in ["b-newer", "d-newer"] {
        store("v2", "jumbled", name);
    }
    let list = |version, namespace| {
        cluster.client().with_query("limit=500").get(&collection(&widget("heirloom", version, namespace, "")))
    };
    wait_until("the readable namespace", || list("v1", "legible").into_result());
    for version in ["v1", "v2"] {
        wait_refused("conversion webhook for", || list(version, "jumbled"));
    }

    let saved = |backup: &str, tokens: &[&str]| {
        let line = format!("fix crd/widgets.heirloom.lab.test --drop-conversion --grace 0 --yes --backup {backup}");
        names(undangle(cluster, &line).success(), tokens);
        undangle(cluster, &format!("restore {backup}")).success();
        let mut backup: Value = serde_json::from_slice(&fs::read(cluster.folder().join(backup)).unwrap()).unwrap();
        backup["changes"][0]["customResources"].take()
    };
    let column =
        |rows: &Value, field| json!(Vec::from_iter(rows.as_array().unwrap().iter().map(|it| it.pointer(field))));

    let all = saved("heirloom.json", &[]);
    assert_eq!(column(&all["items"], "/metadata/name"), json!(["a-older", "b-newer", "c-older", "d-newer", "ring"]));
    assert_eq!((&all["items"][4]["spec"], &all["unreadable"]), (&readable["spec"], &json!([])));

    let unserved = json!([{"op": "replace", "path": "/spec/versions/1/served", "value": false}]);
    cluster.client().patch(&path(&crd), Patch::Json, &unserved).success();
    wait_refused("404 page not found", || list("v2", "jumbled"));
    wait_refused("conversion webhook for", || list("v1", "jumbled"));
    let part = saved("heirloom-in-part.json", &["jumbled"]);
    assert_eq!(column(&part["items"], "/metadata/name"), json!(["a-older", "ring"]));
    assert_eq!(column(&part["unreadable"], "/namespace"), json!(["jumbled"]));
}

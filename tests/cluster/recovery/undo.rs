//! `restore` puts back fields, with or without a backup.

use lab::objects::{self, path};
use lab::{Authority, Cluster, Kind, Patch, RunningPods, Target, wait_until};
use serde_json::{Value, json};

use super::deadlocks::deadlocked;
use super::scene::*;
use crate::causes::expect::*;
use crate::repair::support::*;

scenarios!(shared_deadlocks:
    Main [a_new_bundle_stays_and_what_got_in_is_listed, an_annotation_that_cannot_be_read_is_left_alone]
    Last [all_that_is_open_is_closed_at_once]
);

fn a_new_bundle_stays_and_what_got_in_is_listed(cluster: &Cluster, running: &RunningPods) {
    for (id, how) in [("by-file", "by-file.json"), ("by-force", "by-force.json --force"), ("by-name", "vwc/by-name")] {
        let (mut product, before) = deadlocked(cluster, running, id);
        product.backend.stop();
        let fix = undangle(cluster, &format!("fix vwc/{id} --unblock --yes --backup {id}.json")).success();
        says(fix, &["failurePolicy to Ignore", "It also gets the matchCondition"]);
        wait_until("the pod to get in", || {
            cluster.client().create(&objects::pod(&Target::new(id, "intruder"))).into_result()
        });

        product.backend.authority = Authority::default();
        product.backend.start();
        let bundle = Target::new(id, "hook").ca_bundle(product.backend.authority.bundle()).ca_bundle;
        let inject = json!([{"op": "replace", "path": "/webhooks/0/clientConfig/caBundle", "value": bundle}]);
        cluster.client().with_query("fieldManager=injector").patch(&path(&before), Patch::Json, &inject).success();
        undangle(cluster, &format!("wait vwc/{id}")).success();

        let restored = undangle(cluster, &format!("restore {how}")).success();
        omits(says(restored, &["Restored", "while they were open", &format!("Pod {id}/intruder")]), "warning");
        let (mut expected, now) = (before["webhooks"].clone(), stored(cluster, &before).unwrap());
        expected[0]["clientConfig"]["caBundle"] = json!(bundle);
        assert_eq!((&now["webhooks"], &now["metadata"]["annotations"]), (&expected, &Value::Null));
        assert!(!now["metadata"]["managedFields"].to_string().contains("undangle"), "{now}");
    }
}

fn marked(cluster: &Cluster, id: &str, annotation: &str, policy: &str) -> Value {
    let mut configuration = Kind::Validating.object(id, &Target::new(id, "down"));
    configuration["metadata"]["annotations"] = json!({"undangle.dev/unblocked": annotation});
    configuration["webhooks"][0]["failurePolicy"] = json!(policy);
    create(cluster, &configuration)
}

fn an_annotation_that_cannot_be_read_is_left_alone(cluster: &Cluster, _: &RunningPods) {
    for (id, annotation, reason) in [("damaged", "{oops", "is damaged"), ("later", r#"{"version":2}"#, "has version 2")]
    {
        let before = marked(cluster, id, annotation, "Fail");
        says(undangle(cluster, &format!("fix vwc/{id} --unblock --yes")).exits(1), &[reason]);
        says(undangle(cluster, &format!("restore vwc/{id} --force")).exits(2), &[reason]);
        assert_eq!(stored(cluster, &before).unwrap(), before);
        cluster.client().delete(&path(&before)).success();
    }
}

fn all_that_is_open_is_closed_at_once(cluster: &Cluster, running: &RunningPods) {
    let record = r#"{"time":"2026-01-14T09:30:00Z","check":"no-endpoints","failurePolicy":"Fail"}"#;
    let released = marked(
        cluster,
        "released",
        &format!(r#"{{"version":1,"webhooks":{{"released.lab.test":{record}}}}}"#),
        "Ignore",
    );
    let (mut product, before) = deadlocked(cluster, running, "ajar");
    product.backend.stop();
    undangle(cluster, "fix vwc/ajar --yes --timeout 0 --backup ajar.json").exits(1);

    undangle(cluster, "restore --all --dry-run").success();
    assert!(has_the_condition(cluster, &before));
    let results = undangle(cluster, "restore --all -o json").success().json()["results"].take();
    assert_eq!(Vec::from_iter(results.as_array().unwrap().iter().map(|it| &it["name"])), ["ajar", "released"]);
    assert_eq!(stored(cluster, &before).unwrap(), before);
    assert_eq!(stored(cluster, &released).unwrap()["webhooks"][0]["failurePolicy"], "Fail");
    says(undangle(cluster, "restore --all").success(), &["Nothing to restore"]);
}

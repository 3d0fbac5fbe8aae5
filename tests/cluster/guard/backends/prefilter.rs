//! The CEL that keeps rolling updates away from undangle, against the Rust that judges those which arrive.

use lab::Patch;
use undangle::evidence::objects::rollout;
use undangle::judge::Workload;

use super::*;
use crate::guard::node;
use crate::repair::support::matching;

#[test]
fn exactly_the_updates_that_stop_every_pod_first_reach_undangle() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    let workloads = ["Deployment", "StatefulSet", "DaemonSet"].map(|kind| behind_its_own_webhook(&cluster, kind));
    node.install("warn");

    let dry_run = client.with_query("dryRun=All");
    for workload in &workloads {
        let (kind, name) = (workload["kind"].as_str().unwrap(), workload["metadata"]["name"].as_str().unwrap());
        warning(&cluster, &format!("delete {kind} {name} --dry-run=server"));
        let field = if kind == "Deployment" { "strategy" } else { "updateStrategy" };
        let (calls, mut warned, mut quiet) = (cluster.webhook_calls("backends.undangle.dev"), 0, 0);
        for (replicas, strategy) in strategies(kind) {
            let spec = json!({"replicas": replicas, field: strategy, "template": {"spec": {"hostname": "new"}}});
            let response = dry_run.patch(&objects::path(workload), Patch::Merge, &json!({"spec": spec}));
            // Not every mix of the two numbers is valid.
            if response.status == 422 {
                continue;
            }
            let (shown, stored) = (response.warnings.concat(), response.success().body["spec"].take());
            let rollout = rollout(kind, Some(&stored[field]));
            let stops =
                Workload { kind: kind.into(), replicas, rollout, ..Workload::default() }.stops_every_pod_first(1);
            assert_eq!(shown.contains("before a new one starts"), stops, "{kind} {spec}: {shown}");
            *(if stops { &mut warned } else { &mut quiet }) += 1;
        }
        assert!(warned > 0 && quiet > 0, "{kind}");
        if kind == "Deployment" {
            assert_eq!(cluster.webhook_calls("backends.undangle.dev") - calls, warned);
        }
    }
}

fn strategies(kind: &str) -> Vec<(Option<u32>, Value)> {
    let whole = if kind == "Deployment" { "Recreate" } else { "OnDelete" };
    let mut all = vec![json!({"type": whole, "rollingUpdate": null}), json!({"type": "RollingUpdate"})];
    for unavailable in [json!(0), json!(1), json!(2), json!("25%"), json!("50%"), json!("100%")] {
        for surge in [json!(0), json!("0%"), json!(1), json!("25%")] {
            let rolling = json!({"maxUnavailable": unavailable, "maxSurge": surge});
            all.push(json!({"type": "RollingUpdate", "rollingUpdate": rolling}));
        }
    }
    let replicas = if kind == "DaemonSet" { &[None][..] } else { &[Some(1), Some(2), Some(3)] };
    replicas.iter().flat_map(|replicas| all.iter().map(|strategy| (*replicas, strategy.clone()))).collect()
}

/// With one ready pod.
fn behind_its_own_webhook(cluster: &Cluster, kind: &str) -> Value {
    let (client, target) = (cluster.client(), Target::new("shop", kind.to_lowercase()));
    let mut workload = objects::deployment(&target);
    workload["kind"] = json!(kind);
    if kind == "Deployment" {
        cluster.deploy_on(&target, &["lab"]);
    } else {
        // Their controllers do not run here.
        let uid = client.create(&workload).success().body["metadata"]["uid"].take();
        let mut pod = objects::pod(&target);
        pod["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "apps/v1", "kind": kind, "name": target.name, "uid": uid, "controller": true}]);
        client.create(&pod).success();
        cluster.ready_service(&target);
    }
    let mut referrer = matching(Kind::Validating.object(&target.name, &target), "CREATE", "", "pods");
    referrer["webhooks"][0]["objectSelector"] = json!({"matchLabels": {"app": target.name}});
    client.create(&referrer).success();
    workload
}

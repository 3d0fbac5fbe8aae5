//! Self-repair, on a real control plane and under the shipped RBAC.

mod confinement;
mod deadlocks;
mod orphans;

use lab::objects::path;
use lab::{Cluster, Node, Program, wait_for};
use serde_json::{Value, json};

use crate::guard::node;

const ACCOUNT: &str = "system:serviceaccount:undangle-system:undangle";

/// In `enforce`, with a grace that a test can wait out.
pub fn install(cluster: &Cluster, kinds: &[&str]) -> Node {
    let (node, values) = (node(cluster, &[]), json!({"mode": "enforce", "grace": "8s", "selfRepair": kinds}));
    node.helm(Program::Helm4, "undangle", "undangle-system", &values).success();
    node.wait_armed();
    node
}

fn first_webhook(cluster: &Cluster, configuration: &Value) -> Value {
    cluster.client().get(&path(configuration)).success().body["webhooks"][0].take()
}

/// Also waits until undangle has given the field back to its owner.
#[track_caller]
fn wait_policy(cluster: &Cluster, configuration: &Value, policy: &str) {
    wait_for(&format!("{} to be {policy}", path(configuration)), || {
        let live = cluster.client().get(&path(configuration));
        live.body["webhooks"][0]["failurePolicy"] == policy && !live.text.contains("undangle-self-repair")
    });
}

/// What the replicas have logged that they did to this object, in order of time.
fn actions(node: &Node, name: &str) -> Vec<String> {
    let mut lines = node.logs();
    lines.retain(|line| line["event"] == "self-repair" && line["name"] == name);
    lines.sort_by_key(|line| line["timestamp"].to_string());
    lines.iter().map(|line| line["action"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn wait_event(cluster: &Cluster, reason: &str, name: &str) -> String {
    let events = format!("/api/v1/events?fieldSelector=reason={reason},involvedObject.name={name}");
    lab::wait_until(&events, || {
        cluster.client().get(&events).items().first().map(|event| event["message"].to_string()).ok_or("there is none")
    })
}

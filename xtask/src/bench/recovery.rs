//! The time from a deadlock to the last pod, with `fix` and by hand.

use lab::objects::{self, path};
use lab::{Cluster, ClusterOptions, Kind, Patch, Run, Target, wait_for};
use serde_json::{Value, json};

use super::table::{Row, time};
use super::{Bench, Group, seconds};

const APPLICATIONS: usize = 10;
const REPLICAS: usize = 3;
const WEBHOOK: &str = "policy.lab.test";

pub fn measure(bench: &mut Bench) {
    let own = recovery(|cluster| {
        cluster.command(&bench.binary).args(["fix", "--yes"]).current_dir(cluster.folder()).run().success();
    });
    let by_hand = recovery(|cluster| {
        let set_policy = |policy| {
            let patch = json!([{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": policy}]).to_string();
            cluster.kubectl(&["patch", "validatingwebhookconfiguration/policy", "--type=json", "-p", &patch]).success();
        };
        set_policy("Ignore");
        cluster.kubectl(&["-n", "engine", "rollout", "restart", "deployment/hook"]).success();
        cluster.kubectl(&["-n", "engine", "rollout", "status", "deployment/hook"]).success();
        set_policy("Fail");
        cluster.kubectl(&["-n", "shop", "rollout", "restart", "deployment"]).success();
    });
    let result = format!("{} ({APPLICATIONS} Deployments of {REPLICAS} pods)", time(own));
    let row = Row::new("From a deadlock to the last pod", None, result);
    bench.table.add(
        Group::Recovery,
        row.beside(format!("five kubectl commands {}", time(by_hand))).goal("under 60 s", own < 60.0),
    );
}

/// The seconds from the start of `repair` until every application has all its pods ready.
fn recovery(repair: impl Fn(&Cluster)) -> f64 {
    let cluster = &Cluster::start_with(ClusterOptions { scheduler: true, ..Default::default() });
    let (client, running) = (cluster.client(), cluster.running_pods());
    let backend = running.backend(&Target::new("engine", "hook"));
    ["engine", "shop"].into_iter().for_each(|name| cluster.namespace(name));
    let mut configuration = Kind::Validating.object("policy", &backend.target);
    configuration["webhooks"][0]["objectSelector"].take();
    configuration["webhooks"][0]["rules"] =
        json!([{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["*"], "resources": ["pods"]}]);
    client.create(&objects::service(&backend.target)).success();
    client.create(&configuration).success();
    let probe = objects::pod(&Target::new("shop", "probe"));
    wait_for("the webhook to refuse pods", || !client.with_query("dryRun=All").create(&probe).is_success());

    client.create(&objects::deployment(&backend.target)).success();
    for number in 0..APPLICATIONS {
        let application = objects::deployment(&Target::new("shop", format!("web-{number}")));
        client.create(&application).success();
        client.patch(&path(&application), Patch::Merge, &json!({"spec": {"replicas": REPLICAS}})).success();
    }
    let replica_sets = || client.get("/apis/apps/v1/replicasets").items().to_vec();
    wait_for("the ReplicaSets", || replica_sets().len() == APPLICATIONS + 1);
    let with_its_kind = |it: Value| json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": it["metadata"]});
    cluster.deepen_back_off(&Vec::from_iter(replica_sets().into_iter().map(with_its_kind)), WEBHOOK);

    let is_whole = |it: &Value| it["status"]["readyReplicas"].as_u64() >= Some(REPLICAS as u64);
    seconds(|| {
        repair(cluster);
        wait_for("the last pod", || {
            client.get("/apis/apps/v1/namespaces/shop/deployments").items().iter().all(is_whole)
        });
    })
}

//! The search of `fix`, with many leftovers and many custom kinds, on a cluster of its own.

use anyhow::ensure;
use lab::{Cluster, ClusterOptions, Kind, Run, Target, objects, wait_for};
use serde_json::json;

use super::table::{Row, count, time};
use super::{Bench, Group, seconds};

const LEFTOVERS: usize = 30;
const CRDS: usize = 500;
const USER: &str = "system:serviceaccount:default:default";

pub fn measure(bench: &mut Bench) -> anyhow::Result<()> {
    let cluster = &Cluster::start_with(ClusterOptions { audit_log: true, ..Default::default() });
    let binding = ["create", "clusterrolebinding", "fix", "--clusterrole=cluster-admin", &format!("--user={USER}")];
    cluster.kubectl(&binding).success();
    for number in 0..CRDS {
        let mut crd = Kind::Crd.object(&format!("kind-{number}"), &Target::new("default", "unused"));
        crd["spec"]["conversion"].take();
        crd["spec"]["versions"] = json!([crd["spec"]["versions"][0]]);
        cluster.client().create(&crd).success();
    }
    // An API server sets a kind's storage up at its first request. In a cluster in use, that was long ago.
    for number in 0..CRDS {
        let all = objects::collection(&objects::widget(&format!("kind-{number}"), "v1", "default", ""));
        wait_for("the kind to be served", || cluster.client().get(&all).status == 200);
    }
    for id in (0..LEFTOVERS).map(|number| format!("product-{number}")) {
        cluster.namespace(&id);
        cluster.client().create(&Kind::Validating.object(&id, &Target::new(&id, format!("{id}-webhook")))).success();
    }

    let mut fix = cluster.command(&bench.binary);
    fix.args(["fix", "--grace=0", "--yes"]).current_dir(cluster.folder());
    fix.env("KUBECONFIG", cluster.kubeconfig_for("default", "default"));
    let took = seconds(|| fix.run().success());
    let left = cluster.client().get("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations").success();
    ensure!(left.items().is_empty(), "fix left {} configurations", left.items().len());
    let requests = cluster.audit_events().iter().filter(|event| event["user"]["username"] == USER).count();
    let result = format!("{} requests, {} ({LEFTOVERS} leftovers, {CRDS} CRDs)", count(requests as f64), time(took));
    bench.table.add(Group::Fix, Row::new("`fix`", None, result));
    Ok(())
}

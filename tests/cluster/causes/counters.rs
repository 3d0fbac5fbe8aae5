//! What the API server counts for each kind of call, as undangle reads it.

use lab::{Behavior, Cluster, Kind, Target, objects, wait_for};
use serde_json::json;
use undangle::cluster::{Api, CallStats};
use undangle::judge::{self, Callee, Counts};

use super::hook::Manifest;
use crate::repair::support::create;

pub const SCENARIOS: &[fn(&Cluster)] = &[a_denial_is_no_failed_call, conversions_are_counted_by_crd];

fn stats(cluster: &Cluster, kind: judge::Kind, name: &str) -> CallStats {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let read = async { Api::connect(Some(cluster.kubeconfig()), None).await.unwrap().call_counters().await.unwrap() };
    runtime.block_on(read).callees.remove(&Callee { kind, name: name.into() }).unwrap_or_default()
}

fn a_denial_is_no_failed_call(cluster: &Cluster) {
    let answered = Counts { calls: 1, answered: 1, ..Counts::default() };
    for (kind, counted_as, id, policy) in [
        (Kind::Validating, judge::Kind::Validating, "counted-closed", "Fail"),
        (Kind::Mutating, judge::Kind::Mutating, "counted-open", "Ignore"),
    ] {
        let mut hook = Manifest::of(kind, id).with("failurePolicy", json!(policy)).install(cluster);
        hook.wait_called();
        let read = || stats(cluster, counted_as, &format!("{id}.lab.test"));
        let failed = Counts { calls: 1, answered: 0, failed: 1, failed_open: (policy == "Ignore").into() };
        let mut last = read();
        for (behavior, expected) in [
            (Behavior::Healthy, answered),
            (Behavior::Denies(503), answered),
            (Behavior::FailsReviews("403 Forbidden"), failed),
            (Behavior::Fixed { get: "200 OK", post: "200 OK" }, failed),
        ] {
            hook.backend.start_as(behavior);
            hook.write();
            let before = std::mem::replace(&mut last, read());
            assert_eq!(last.counts.since(before.counts), Some(expected), "{behavior:?} under {policy}");
        }
        assert_eq!(last.latency.count, last.counts.calls);
        assert!(last.latency.mean() <= last.latency.quantile(1.0) && !last.latency.sum.is_zero(), "{last:?}");
    }
}

fn conversions_are_counted_by_crd(cluster: &Cluster) {
    let mut backend = cluster.backend(&Target::new("counted-crd", "converter"));
    create(cluster, &Kind::Crd.object("counted", &backend.target));
    let mut widget = objects::widget("counted", "v2", "counted-crd", "");
    widget["metadata"]["generateName"] = json!("widget-");
    let write = || cluster.client().create(&widget).is_success();
    wait_for("a conversion", write);
    let read = || stats(cluster, judge::Kind::Crd, "widgets.counted.lab.test").counts;
    let before = read();
    assert!(before.answered > 0, "{before:?}");
    backend.start_as(Behavior::ServerError);
    let was_written = write();
    backend.start();
    assert!(!was_written && read().failed > before.failed);
}

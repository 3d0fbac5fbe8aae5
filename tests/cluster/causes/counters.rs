//! What the API server counts for each kind of call, and what `scan` and `why` make of it.

use std::path::PathBuf;
use std::thread;

use lab::{Behavior, Cluster, Kind, Run, Target, objects, wait_for};
use serde_json::json;
use undangle::cluster::{Api, CallStats};
use undangle::judge::{self, Callee, Counts};

use super::expect::*;
use super::fault::Fault;
use super::hook::{Hook, Manifest};
use crate::repair::support::*;
use crate::roles::Role;

scenarios!(shared_evidence:
    Main [
        a_denial_is_no_failed_call,
        conversions_are_counted_by_crd,
        a_handler_that_never_answered,
        a_handler_that_worked_before,
        a_handler_that_has_become_slow,
        two_webhooks_of_one_name,
    ]
);

fn stats(cluster: &Cluster, kind: judge::Kind, name: &str) -> CallStats {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let read = async { Api::connect(Some(cluster.kubeconfig()), None).await.unwrap().call_counters().await.unwrap() };
    runtime.block_on(read).callees.remove(&Callee { kind, name: name.into() }).unwrap_or_default()
}

/// Only the counts can show it a fault that no probe shows.
fn without_dry_runs(cluster: &Cluster, name: &str) -> PathBuf {
    Role::documented("docs/scan.md").account(cluster, name)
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

/// A probe is answered in each case, so only the counts show the fault.
fn a_handler_that_never_answered(cluster: &Cluster) {
    let statuses = ["401 Unauthorized", "403 Forbidden", "308 Permanent Redirect"];
    for (place, status) in statuses.map(Some).into_iter().chain([None]).enumerate() {
        let mut hook = Manifest::new(&format!("never-{place}")).install(cluster);
        let words = match status {
            Some(status) => {
                hook.backend.start_as(Behavior::FailsReviews(status));
                hook.refused("failed calling webhook");
                &format!("status {}", &status[..3])
            }
            None => {
                Fault::SlowHandler.provoke(&mut hook);
                "timing out"
            }
        };
        let account = without_dry_runs(cluster, &hook.manifest.id);
        let why = command(cluster, &format!("why {}", hook.name)).env("KUBECONFIG", account).run();
        names(why.exits(1), &["calls-failing", "have all failed", words]);
        if status.is_none() {
            finds(&hook.run("scan --no-probe -o json").exits(1), "error calls-failing", &[words]);
            hook.backend.start();
            hook.wait_called();
            finds_no(&hook.run("scan -o json --fail-on warning").success(), "calls-failing");
        }
    }
}

fn a_handler_that_worked_before(cluster: &Cluster) {
    let mut hook = Manifest::new("relapsed").install(cluster);
    hook.wait_called();
    let why = format!("why {}", hook.matched_object());
    omits(undangle(cluster, &why).success(), "failed calls");
    hook.backend.start_as(Behavior::ServerError);
    hook.refused(Fault::ServerError.words());

    // With no call in between, two readings cannot tell this from a webhook that has recovered.
    let account = without_dry_runs(cluster, "relapsed");
    let run = |line: &str| command(cluster, line).env("KUBECONFIG", &account).run();
    for line in ["why vwc/relapsed", "scan vwc/relapsed"] {
        names(run(line).exits(2), &["unverified", "status 500"]);
    }
    names(undangle(cluster, &why).exits(1), &["are failing", "a dry-run update of ConfigMap relapsed/"]);

    let (why, scan) = while_writing(&hook, || (run("why vwc/relapsed"), run("scan vwc/relapsed -o json")));
    names(why.exits(1), &["are failing", "status 500"]);
    finds(&scan.exits(1), "error calls-failing", &["are failing"]);

    hook.backend.start();
    hook.wait_called();
    omits(while_writing(&hook, || hook.run("scan --fail-on warning")).success(), "calls-failing");
}

/// Each call takes longer to fail than the usual time between the two readings of `scan`.
fn a_handler_that_has_become_slow(cluster: &Cluster) {
    let mut hook = Manifest::new("slowed").install(cluster);
    hook.wait_called();
    Fault::SlowHandler.provoke(&mut hook);
    finds(
        &while_writing(&hook, || hook.run("scan --no-probe -o json")).exits(1),
        "error calls-failing",
        &["timing out"],
    );
    // Other scenarios scan the whole cluster, and need not wait for this one's timeout.
    hook.scale_to_zero();
}

fn two_webhooks_of_one_name(cluster: &Cluster) {
    let [mut broken, sound] =
        ["twin-a", "twin-b"].map(|id| Manifest::new(id).with("name", json!("twin.lab.test")).install(cluster));
    Fault::ServerError.provoke(&mut broken);
    finds(&sound.run("scan --no-probe -o json").success(), "warning calls-failing", &["twin-a"]);
    finds_no(&sound.run("scan -o json").success(), "calls-failing");

    broken.scale_to_zero();
    let both = undangle(cluster, "scan -o json vwc/twin-a vwc/twin-b").exits(1);
    assert_eq!(each(&both, "check"), ["no-endpoints"]);
}

fn while_writing<T: Send>(hook: &Hook, run: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        let running = scope.spawn(run);
        wait_for("the commands to end", || {
            hook.write();
            running.is_finished()
        });
        running.join().unwrap()
    })
}

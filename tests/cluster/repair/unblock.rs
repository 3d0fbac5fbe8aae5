//! `fix --unblock` on an object that is named: it gets past every cause, with no other flag.

use lab::{Behavior, Cluster, Run};
use serde_json::json;

use super::support::*;
use crate::causes::fault::Fault;
use crate::causes::hook::Manifest;

scenarios!(shared_repair:
    Main [
        it_gets_past_a_workload_at_zero,
        it_gets_past_a_foreign_certificate,
        it_gets_past_a_wrong_port,
        it_gets_past_a_wrong_path,
        it_gets_past_a_slow_handler,
        a_hung_webhook_that_fails_open_gets_less_time,
        a_healthy_webhook_is_not_changed,
        a_404_is_unblocked_without_the_right_to_confirm_it,
        an_upgrade_that_undid_it_is_no_conflict,
    ]
);

fn it_gets_past_a_workload_at_zero(cluster: &Cluster) {
    gets_past(cluster, "idle", Fault::ScaledToZero);
}

fn it_gets_past_a_foreign_certificate(cluster: &Cluster) {
    gets_past(cluster, "untrusted", Fault::ForeignCertificate);
}

fn it_gets_past_a_wrong_port(cluster: &Cluster) {
    gets_past(cluster, "misdialled", Fault::WrongPort);
}

fn it_gets_past_a_wrong_path(cluster: &Cluster) {
    gets_past(cluster, "unrouted", Fault::NotFound);
}

fn it_gets_past_a_slow_handler(cluster: &Cluster) {
    gets_past(cluster, "dawdling", Fault::SlowHandler);
}

fn gets_past(cluster: &Cluster, id: &str, fault: Fault) {
    let mut hook = Manifest::new(id).install(cluster);
    fault.provoke(&mut hook);
    let before = hook.stored();
    let fix = hook.run(&format!("fix --unblock --yes --backup {id}.json")).success();
    assert_eq!(hook.stored()["webhooks"][0]["failurePolicy"], "Ignore", "{fix}");
    hook.wait_admitted();
    undangle(cluster, &format!("restore {id}.json")).success();
    assert_eq!(hook.stored(), before);
}

fn a_hung_webhook_that_fails_open_gets_less_time(cluster: &Cluster) {
    let mut hook = Manifest::new("lingering").with("failurePolicy", json!("Ignore")).install(cluster);
    hook.backend.start_as(Behavior::Silent);
    let before = hook.stored();
    let fix = hook.run("fix --unblock --yes --backup lingering.json").success();
    let [was, is] = [&before, &hook.stored()].map(|object| object["webhooks"][0]["timeoutSeconds"].as_u64().unwrap());
    assert!(is < was, "{fix}");
    undangle(cluster, "restore lingering.json").success();
    assert_eq!(hook.stored(), before);
}

fn a_healthy_webhook_is_not_changed(cluster: &Cluster) {
    let hook = Manifest::new("sound").install(cluster);
    hook.wait_called();
    let before = hook.stored();
    hook.run("fix --unblock --yes --backup sound.json").success();
    assert_eq!(hook.stored(), before);
}

fn a_404_is_unblocked_without_the_right_to_confirm_it(cluster: &Cluster) {
    let mut hook = Manifest::new("unconfirmed").install(cluster);
    Fault::NotFound.provoke(&mut hook);
    let mut fix = command(cluster, "fix vwc/unconfirmed --unblock --yes --backup unconfirmed.json");
    fix.env("KUBECONFIG", narrow_account(cluster, "on-call")).run().success();
    hook.wait_admitted();
}

fn an_upgrade_that_undid_it_is_no_conflict(cluster: &Cluster) {
    let mut hook = Manifest::new("upgraded").install(cluster);
    Fault::ScaledToZero.provoke(&mut hook);
    let before = hook.stored();
    hook.run("fix --unblock --yes --backup upgraded.json").success();
    hook.set("failurePolicy", json!("Fail"));
    undangle(cluster, "restore upgraded.json").success();
    let after = hook.stored();
    assert_eq!((&after["webhooks"], &after["metadata"]["annotations"]), (&before["webhooks"], &json!(null)));
}

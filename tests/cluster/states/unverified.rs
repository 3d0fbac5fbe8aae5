//! What cannot be verified never reads as healthy, and old failures never outweigh a call that works.

use std::path::Path;

use lab::{Behavior, Cluster, Kind, Output, Run, Target, objects};
use serde_json::json;

use super::cases::{only, with_a_late_ca, working};
use crate::causes::expect::*;
use crate::causes::fault::Fault;
use crate::causes::hook::Manifest;
use crate::repair::support::*;
use crate::roles::Role;

scenarios!(shared_states:
    // It scans the whole cluster.
    First [a_role_that_only_reads]
    Main [
        a_refused_get_does_not_show_a_handler,
        why_on_an_object_that_does_not_exist,
        why_on_an_object_that_an_unverified_webhook_matches,
        failures_from_before_the_ca_was_written,
        a_webhook_that_works_is_not_unblocked,
        fix_lists_every_error_of_a_reference,
    ]
);

fn run_as(cluster: &Cluster, account: &Path, line: &str) -> Output {
    command(cluster, line).env("KUBECONFIG", account).run()
}

#[track_caller]
fn last_line(output: &Output) -> &str {
    output.stdout.lines().last().unwrap_or_else(|| panic!("no output of {output}"))
}

fn a_role_that_only_reads(cluster: &Cluster) {
    let mut hook = Manifest::new("unseen").install(cluster);
    let role = Role::documented("docs/scan.md").without("services/proxy").without("pods/proxy");
    let account = role.without("pods/portforward").account(cluster, "reader");
    let run = |line: &str| run_as(cluster, &account, line);
    for (line, all_clear) in [("scan", "no findings"), ("list", "ready"), ("fix --dry-run", "Nothing to repair")] {
        let output = omits(run(line).success(), all_clear);
        assert!(last_line(&output).contains("1 unverified (you lack the permission"), "{output}");
        let output = omits(undangle(cluster, &format!("{line} --no-probe")).success(), all_clear);
        assert!(last_line(&output).contains("1 unverified (--no-probe"), "{output}");
    }
    for line in ["scan --probe", "scan vwc/unseen", "fix vwc/unseen", "why vwc/unseen", "wait vwc/unseen", "wait --all"]
    {
        names(run(line).exits(2), &["services/proxy"]);
    }
    run("scan --no-probe vwc/unseen").success();
    assert_eq!(hook.backend.connections(), 0);

    hook.backend.stop();
    hook.refused("connection refused");
    names(run("scan").exits(2), &["unverified", "counted failed calls"]);
    run("fix --dry-run").exits(2);
    for line in ["list", "scan --no-probe"] {
        run(line).success();
    }
    cluster.client().delete(&objects::path(&hook.manifest.configuration)).success();
}

fn a_refused_get_does_not_show_a_handler(cluster: &Cluster) {
    let mut hook = Manifest::new("static").install(cluster);
    hook.backend.start_as(Behavior::Fixed { get: "405 Method Not Allowed", post: "405 Method Not Allowed" });
    let only_get = json!([{"apiGroups": [""], "resources": ["services/proxy", "pods/proxy"], "verbs": ["get"]}]);
    let role = Role::documented("docs/scan.md").without("services/proxy").without("pods/proxy").with(&only_get);
    let scan = run_as(cluster, &role.account(cluster, "getter"), "scan vwc/static");
    omits(names(scan, &["unverified", "`create`"]), "no findings");
}

fn why_on_an_object_that_does_not_exist(cluster: &Cluster) {
    for name in ["vwc/absent", "mwc/absent", "crd/absent.lab.test", "apiservice/v1.absent.lab.test"] {
        omits(names(undangle(cluster, &format!("why {name}")).exits(2), &["does not exist"]), "is to blame");
    }
}

fn why_on_an_object_that_an_unverified_webhook_matches(cluster: &Cluster) {
    cluster.namespace("remote");
    create(cluster, &objects::config_map("remote", "remote", "settings"));
    let mut configuration = Kind::Validating.object("remote", &Target::new("unused", "unused"));
    configuration["webhooks"][0]["clientConfig"] = json!({"url": format!("https://{}:8443/", cluster.unused_ip())});
    configuration["webhooks"][0]["rules"][0]["operations"] = json!(["DELETE"]);
    create(cluster, &configuration);
    let why = omits(undangle(cluster, "why -n remote configmap/settings").exits(2), "is to blame");
    assert!(last_line(&why).contains("1 unverified"), "{why}");
}

/// Also where no real call can show that they have stopped.
fn failures_from_before_the_ca_was_written(cluster: &Cluster) {
    let hook = with_a_late_ca(Manifest::new("injected"), cluster);
    let account = Role::documented("docs/scan.md").account(cluster, "prober");
    finds_no(&run_as(cluster, &account, "scan vwc/injected -o json"), "calls-failing");
    run_as(cluster, &account, "wait vwc/injected --timeout 0").success();
    assert_eq!(hook.backend.reviews(), 0);
}

fn a_webhook_that_works_is_not_unblocked(cluster: &Cluster) {
    let write = json!([{"apiGroups": ["admissionregistration.k8s.io"], "resources": ["*"], "verbs": ["update"]}]);
    let role = Role::documented("docs/scan.md").with(&write);
    let (prober, without_counts) =
        (role.account(cluster, "opener"), role.without("/metrics").account(cluster, "blind"));
    let mut hook = only("CREATE", Manifest::new("sound")).install(cluster);
    Fault::SlowHandler.provoke(&mut hook);
    hook.backend.start();
    let before = hook.stored();
    for account in [&prober, &without_counts, cluster.kubeconfig()] {
        let fix = run_as(cluster, account, "fix vwc/sound --unblock --yes");
        assert_eq!(hook.stored(), before, "{fix}");
    }
}

fn fix_lists_every_error_of_a_reference(cluster: &Cluster) {
    let hook = working(Manifest::new("doubly"), cluster);
    let expired = lab::Authority::valid(lab::days_from_now(-9)..lab::days_from_now(-1));
    hook.set("clientConfig/caBundle", json!(expired.bundle()));
    hook.scale_to_zero();
    for line in ["scan", "fix --yes"] {
        names(hook.run(line).exits(1), &["no-endpoints", "ca-invalid"]);
    }
}

//! The pods are ready and can be reached, and still the call goes wrong.

use std::time::{Duration, Instant};

use lab::{Behavior, Cluster, Kind, days_from_now, wait_for};
use serde_json::json;

use super::expect::*;
use super::fault::Fault;
use super::hook::*;
use crate::repair::support::*;

scenarios!(shared_causes:
    Main [
        a_removed_handler,
        a_fault_that_only_a_post_shows,
        a_get_that_misleads,
        a_router_that_knows_only_post,
        a_hung_webhook_that_fails_open,
        a_webhook_that_fails_open_on_leases,
        a_slow_handler,
        a_server_that_is_slow_for_probes_too,
        a_handler_that_fails,
        a_server_that_fails_probes_too,
        a_certificate_near_its_end,
        an_expired_certificate,
    ]
);

fn a_removed_handler(cluster: &Cluster) {
    let mut hook = Manifest::of(Kind::Mutating, "pathless").install(cluster);
    let object = hook.matched_object();
    let error = Fault::NotFound.provoke(&mut hook);
    names(why_of(cluster, error).exits(1), &[PATH, "404"]);
    names(undangle(cluster, &format!("why {object}")).exits(1), &[PATH, "404"]);
    hook.run("wait --timeout 0").exits(1);
    hook.run("fix --probe --unblock --yes --backup pathless.json").success();
    hook.wait_admitted();
    names(undangle(cluster, "restore pathless.json --dry-run").success(), &["404"]);
}

fn a_fault_that_only_a_post_shows(cluster: &Cluster) {
    let mut hook = Manifest::new("curt").install(cluster);
    for status in ["404 Not Found", "405 Method Not Allowed", "501 Not Implemented", "503 Service Unavailable"] {
        hook.backend.start_as(Behavior::Fixed { get: "405 Method Not Allowed", post: status });
        hook.refused("failed calling webhook");
        names(hook.run("why").exits(1), &[&status[..3]]);
        hook.run("wait --timeout 0").exits(1);
    }
}

fn a_get_that_misleads(cluster: &Cluster) {
    let mut hook = Manifest::new("fickle").install(cluster);
    hook.backend.start_as(Behavior::Fixed { get: "400 Bad Request", post: "404 Not Found" });
    names(why_of(cluster, hook.refused(Fault::NotFound.words())).exits(1), &[PATH, "404"]);

    hook.backend.start_as(Behavior::PostOnly("503 Service Unavailable"));
    hook.wait_called();
    hook.run("why").success();
    hook.run("wait --timeout 0").success();
}

fn a_router_that_knows_only_post(cluster: &Cluster) {
    let mut hook = Manifest::new("picky").install(cluster);
    hook.backend.start_as(Behavior::PostOnly("404 Not Found"));
    hook.wait_called();
    hook.run("why").success();
    hook.run("wait --timeout 0").success();
    finds_no(&hook.run("scan --probe -o json").success(), "unreachable");
    let reviews = hook.backend.reviews();
    hook.run("scan --skip calls-failing").success();
    assert_eq!(hook.backend.reviews(), reviews, "a probe is no review");
}

fn a_hung_webhook_that_fails_open(cluster: &Cluster) {
    let manifest = Manifest::new("stalling").with("failurePolicy", json!("Ignore")).with("timeoutSeconds", json!(5));
    let mut hook = manifest.install(cluster);
    let object = hook.matched_object();
    hook.backend.start_as(Behavior::Silent);
    wait_for("a write to stall, and pass", || {
        let start = Instant::now();
        hook.write().is_success() && start.elapsed() >= Duration::from_secs(5)
    });
    omits(names(undangle(cluster, &format!("why {object}")).exits(1), &["stalling.lab.test", "5 s"]), "is not applied");
    names(hook.run("why").exits(1), &["5 s"]);
}

fn a_webhook_that_fails_open_on_leases(cluster: &Cluster) {
    let with_timeout = |seconds: u32| {
        let mut manifest = Manifest::new("leases").with("failurePolicy", json!("Ignore"));
        manifest.configuration = matching(manifest.configuration, "UPDATE", "*", "*");
        let manifest = manifest.with("namespaceSelector", namespaces_that_are("NotIn", &["leases"]));
        lint(cluster, "", &manifest.with("timeoutSeconds", json!(seconds)).objects())
    };
    finds_no(&with_timeout(3), "blocks-system");
    finds(&with_timeout(5), "warning blocks-system", &["Lease"]);
}

fn a_slow_handler(cluster: &Cluster) {
    let mut hook = Manifest::of(Kind::Mutating, "sluggish").install(cluster);
    let error = Fault::SlowHandler.provoke(&mut hook);
    names(why_of(cluster, error).exits(1), &["sluggish.lab.test", "timeoutSeconds"]);
}

fn a_server_that_is_slow_for_probes_too(cluster: &Cluster) {
    let mut hook = Manifest::new("tardy").with("timeoutSeconds", json!(1)).install(cluster);
    hook.backend.start_as(Behavior::SlowToAccept(Duration::from_millis(1500)));
    let error = hook.refused("failed calling webhook");
    // The API server finishes a handshake that it has given up on, and so a call can work after one that failed.
    assert_ne!(hook.run("why").code, 0);
    hook.run("wait --timeout 9s").exits(1);
    assert_ne!(why_of(cluster, error).code, 0);
}

fn a_handler_that_fails(cluster: &Cluster) {
    let mut hook = Manifest::new("crashing").install(cluster);
    let why = why_of(cluster, Fault::ServerError.provoke(&mut hook));
    names(why.exits(1), &["crashing.lab.test", "an error on the server"]);
}

/// A healthy backend may answer a probe so too, and must not hold up an install.
fn a_server_that_fails_probes_too(cluster: &Cluster) {
    let mut hook = Manifest::new("erring").install(cluster);
    hook.backend.start_as(Behavior::Fixed { get: "404 Not Found", post: "500 Internal Server Error" });
    names(hook.run("why").exits(2), &["status 500"]);
    hook.run("scan").exits(2);
    hook.refused(Fault::ServerError.words());
    names(hook.run("wait --timeout 0").success(), &["status 500"]);
}

fn a_certificate_near_its_end(cluster: &Cluster) {
    let mut hook = Manifest::new("ageing").install(cluster);
    finds_no(&hook.run("scan --probe -o json"), "cert-expiring");
    let validity = days_from_now(-360)..days_from_now(3);
    hook.backend.start_with(&hook.backend.authority.issue_valid(&hook.manifest.target.dns_name(), validity));
    hook.wait_called();
    finds_no(&hook.run("scan --no-probe -o json"), "cert-expiring");
    finds(&hook.run("scan -o json").success(), "warning cert-expiring", &[]);
    hook.run("wait --timeout 0").success();
}

fn an_expired_certificate(cluster: &Cluster) {
    let mut hook = Manifest::new("lapsed").install(cluster);
    let error = Fault::ExpiredCertificate.provoke(&mut hook);
    let of_new_pod =
        finds(&hook.run("scan -o json").exits(1), "error tls-mismatch", &["has just started"])["fix"].take();
    assert!(!of_new_pod.to_string().contains("restart"), "{of_new_pod}");
    let pod = format!("/api/v1/namespaces/lapsed/pods/{}/status", cluster.pods_of(&hook.manifest.deployment)[0]);
    cluster
        .client()
        .patch(&pod, lab::Patch::Merge, &json!({"status": {"startTime": "2020-01-01T00:00:00Z"}}))
        .success();
    let why = why_as_json(cluster, &error).exits(1);
    let of_why = finds(&why, "error tls-mismatch", &[])["command"].take();
    let of_scan = finds(&hook.run("scan --probe -o json").exits(1), "error tls-mismatch", &[])["fix"].take();
    for command in [of_why.to_string(), of_scan.to_string()] {
        assert!(command.contains("rollout restart") && command.contains("lapsed-server"), "{command}");
    }
}

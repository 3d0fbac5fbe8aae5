//! Errors that are old, of another API server, or of no backend that is named.

use lab::objects::{self, path};
use lab::{Authority, Behavior, Cluster, Kind, Kubernetes, Patch, Target};
use serde_json::json;

use super::expect::*;
use super::fault::Fault;
use super::hook::*;
use crate::repair::support::*;

scenarios!(shared_evidence:
    // A line that names no backend makes `why` call all of them, so these go before the others.
    Early [
        a_timeout_that_was_never_counted,
        a_certificate_error_beside_another_fault,
        a_backends_own_log_line,
        a_placeholder_on_a_crd,
        a_url_of_the_provider,
    ]
);

fn error_of(id: &str, end: &str) -> String {
    format!(
        r#"failed calling webhook "{id}.lab.test": Post "https://{id}-server.{id}.svc:443{PATH}?timeout=3s": {end}"#
    )
}

fn a_timeout_that_was_never_counted(cluster: &Cluster) {
    let hook = Manifest::new("remote").install(cluster);
    hook.wait_called();
    let error = error_of("remote", "context deadline exceeded");
    omits(names(why_of(cluster, &error).success(), &["another API server"]), "slower");
    names(why_of(cluster, error_of("remote", "something new")).exits(2), &["does not know"]);
    names(why_of(cluster, error_of("unlisted", "EOF")).exits(2), &["static", "provider"]);
    let redacted = error.replace("remote.lab.test", "<our webhook>");
    names(why_of(cluster, redacted).success(), &["another API server"]);

    // No dry run can delete.
    hook.set("rules/0/operations", json!(["DELETE"]));
    omits(names(why_of(cluster, &error).exits(2), &["another API server"]), "slower");
}

fn a_certificate_error_beside_another_fault(cluster: &Cluster) {
    let mut hook = Manifest::new("twofold").install(cluster);
    let error = Fault::ExpiredCertificate.provoke(&mut hook);
    hook.backend.stop();
    names(why_of(cluster, error).exits(1), &["has expired", "connection refused"]);

    hook.backend.start_as(Behavior::Fixed { get: "503 Service Unavailable", post: "503 Service Unavailable" });
    omits(names(hook.run("scan").exits(1), &["503"]), "firewall");
    hook.set("clientConfig/caBundle", json!(Authority::default().bundle()));
    let why = why_as_json(cluster, &hook.refused("unknown authority")).exits(1);
    assert_eq!(each(&why, "check"), ["tls-mismatch"], "{why}");
}

fn a_backends_own_log_line(cluster: &Cluster) {
    let mut hook = Manifest::new("distrusted").with("failurePolicy", json!("Ignore")).install(cluster);
    Fault::ForeignCertificate.inject(&mut hook);
    let line = "2030/01/01 10:00:00 http: TLS handshake error from 10.0.0.1:51234: remote error: tls: bad certificate";
    let why = why_as_json(cluster, line).exits(1);
    finds(&why, "warning tls-mismatch", &["distrusted"]);
    finds_no(&why, "service-missing");
    why_of(cluster, line.replace("remote error: tls: bad certificate", "EOF")).exits(2);
}

fn a_placeholder_on_a_crd(cluster: &Cluster) {
    let backend = cluster.backend(&Target::new("blank", "converter"));
    let mut crd = Kind::Crd.object("blank", &backend.target.clone().ca_bundle("Cg=="));
    crd["metadata"]["annotations"] = json!({"cert-manager.io/inject-ca-from": "blank/serving"});
    let files = [objects::service(&backend.target), objects::deployment(&backend.target), crd.clone()];
    finds(&lint(cluster, "--cluster", &files).success(), "warning ca-invalid", &["placeholder"]);

    create(cluster, &Kind::Crd.object("blank", &backend.target));
    finds(&lint(cluster, "", &files).success(), "warning ca-invalid", &["placeholder"]);
    finds(&lint(cluster, "--cluster", &files).exits(1), "error ca-invalid", &["placeholder"]);
    if cluster.kubernetes() == Kubernetes::V1_34 {
        let error = wait_refused("caBundle", || cluster.client().patch(&path(&crd), Patch::Merge, &crd));
        names(why_of(cluster, error).exits(1), &["widgets.blank.lab.test", "caBundle: Cg=="]);
    }
}

fn a_url_of_the_provider(cluster: &Cluster) {
    let by_url = |id: &str, namespace: &str| {
        let mut configuration =
            matching(Kind::Validating.object(id, &Target::new("unused", "unused")), "DELETE", "", "nothing");
        configuration["webhooks"][0]["clientConfig"] = json!({"url": format!("https://checker.{namespace}.svc/")});
        create(cluster, &configuration);
        undangle(cluster, &format!("scan vwc/{id} -o json"))
    };
    finds_no(&names(by_url("hosted", "control-plane-1").exits(2), &["provider"]), "service-missing");
    finds(&by_url("local", "default"), "warning service-missing", &[]);
}

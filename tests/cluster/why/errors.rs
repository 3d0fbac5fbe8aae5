//! Pasted errors, each provoked on the real API server. `docs/runbook.md` must quote them truly.

use std::fs;

use lab::objects::{config_map, widget};
use lab::{Cluster, Kind, Output, Program, Run, Target, repository};
use serde_json::json;

use crate::repair::support::*;

scenarios!(shared_errors:
    Main [
        of_a_missing_service,
        of_a_backend_that_comes_up,
        of_an_empty_bundle,
        of_a_conversion,
        of_no_reference,
        of_a_backend_out_of_sight,
    ]
    // It makes kubectl's discovery complain in every other scenario.
    Last [of_an_api_service]
);

/// Waits for kubectl to fail with words by which the runbook is found.
fn provoke(words: &str, kubectl: impl Fn() -> Output) -> String {
    let runbook = fs::read_to_string(repository("docs/runbook.md")).unwrap();
    assert!(runbook.contains(words), "the runbook lacks {words:?}");
    wait_failing(words, kubectl).stderr
}

fn write(cluster: &Cluster, id: &str) -> Output {
    cluster.kubectl_with(&["create", "--dry-run=server", "-f", "-"], config_map(id, "default", "x"))
}

fn of_a_missing_service(cluster: &Cluster) {
    create(cluster, &Kind::Validating.object("lost", &Target::new("shop", "checker")));
    let error = provoke("\" not found", || write(cluster, "lost"));
    let chain =
        ["Calling webhook lost.lab.test failed", "ValidatingWebhookConfiguration lost", "shop/checker does not exist"];
    let clean = says(why_of(cluster, &error).exits(1), &chain);
    let log = format!("{{\"msg\":\"started\"}}\n{}\n", json!({"level": "error", "error": error})).repeat(3);
    let windows = format!("\u{feff}{}", error.replace(": ", ":\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for form in [log.into_bytes(), windows.into_bytes(), utf16, [b"\xff\xff ", error.as_bytes()].concat()] {
        assert_eq!(why_of(cluster, form).exits(1).stdout, clean.stdout);
    }

    let chart = chart(cluster, "lost", &[config_map("lost", "default", "x")]);
    for helm in [Program::Helm3, Program::Helm4] {
        let install = cluster.helm(helm, &["install", &format!("{helm:?}").to_lowercase(), &chart]);
        assert_eq!(why_of(cluster, install.exits(1).stderr).exits(1).stdout, clean.stdout);
    }

    for line in ["why -", "scan vwc/lost"] {
        let aimed =
            command(cluster, &format!("{line} --grace 0 --kubeconfig")).arg(cluster.kubeconfig()).run_with(&error);
        assert!(suggested(&aimed, "undangle fix").contains(" --grace 0 --kubeconfig="), "{aimed}");
    }
    cluster.kubectl(&["annotate", "validatingwebhookconfiguration/lost", "undangle.dev/ignore=true"]).success();
    let ignored = says(why_of(cluster, &error).exits(1), &chain);
    paste(cluster, suggested(&ignored, "kubectl annotate")).success();
    paste(cluster, &format!("{} --yes", suggested(&ignored, "undangle fix"))).success();
    says(why_of(cluster, &error).exits(2), &["removed since"]);
}

fn of_a_backend_that_comes_up(cluster: &Cluster) {
    let target = Target::new("slow", "starter");
    let mut backend = cluster.backend_for_pod(&target, cluster.unready_service(&target));
    let explained = |words, texts: &[&str]| {
        let error = provoke(words, || write(cluster, "slow"));
        says(why_of(cluster, &error).exits(1), texts);
        error
    };
    cluster.client().apply(&Kind::Mutating.object("slow", &backend.target.clone().port(9443))).success();
    explained("no service port", &["port-missing", "kubectl edit"]);
    cluster.client().apply(&Kind::Mutating.object("slow", &backend.target)).success();
    let early = explained(
        "no endpoints available for service",
        &["no-endpoints", "not ready", "describe pod starter", "undangle wait"],
    );
    cluster.set_ready(&target, true);
    explained("connect: connection refused", &["unreachable", "slow --unblock"]);
    backend.start_with(&backend.authority.issue("another.name"));
    explained("x509: certificate is valid for", &["tls-mismatch"]);
    backend.start_with(&lab::Authority::default().issue(&target.dns_name()));
    explained("x509: certificate signed by unknown authority", &["tls-mismatch"]);
    backend
        .start_with(&backend.authority.issue_valid(&target.dns_name(), lab::days_from_now(-2)..lab::days_from_now(-1)));
    explained("x509: certificate has expired or is not yet valid", &["tls-mismatch"]);
    backend.start();
    says(why_of(cluster, early).success(), &["not ready then", "is to blame", "undangle wait"]);
}

fn of_an_empty_bundle(cluster: &Cluster) {
    let backend = cluster.backend(&Target::new("fresh", "uninjected"));
    create(cluster, &Kind::Validating.object("fresh", &Target { ca_bundle: None, ..backend.target.clone() }));
    let error = provoke("x509: certificate signed by unknown authority", || write(cluster, "fresh"));
    says(why_of(cluster, error).exits(1), &["ca-invalid", "is still empty"]);
}

fn of_a_backend_out_of_sight(cluster: &Cluster) {
    let target = Target::new("default", "aliased").ca_bundle(lab::Authority::default().bundle());
    let mut service = lab::objects::service(&target);
    service["spec"] = json!({"type": "ExternalName", "externalName": "localhost"});
    create(cluster, &service);
    create(cluster, &Kind::Validating.object("aliased", &target));
    let error = provoke("unsupported service type", || write(cluster, "aliased"));
    says(why_of(cluster, &error).exits(1), &["cannot call Service default/aliased"]);
    let of_its_certificate = error.replace("unsupported service type", "x509: certificate has expired");
    says(why_of(cluster, of_its_certificate).exits(1), &["cannot call Service default/aliased"]);

    let mut looped = Kind::Validating.object("looped", &Target::new("default", "kubernetes"));
    looped["webhooks"][0]["clientConfig"]["service"]["path"] = json!("/apis/admission.lab.test/v1/reviews");
    create(cluster, &looped);
    let error = provoke("failed calling webhook", || write(cluster, "looped"));
    says(why_of(cluster, error).exits(1), &["APIService v1.admission.lab.test, which is gone", "kubectl edit"]);
}

fn of_a_conversion(cluster: &Cluster) {
    create(cluster, &Kind::Crd.object("carts", &Target::new("shop", "converter")));
    create(cluster, &widget("carts", "v1", "default", "first"));
    let error = provoke("conversion webhook for", || cluster.kubectl(&["get", "widgets.v2.carts.lab.test"]));
    let cause = ["widgets.carts.lab.test", "shop/converter does not exist"];
    says(why_of(cluster, error).exits(1), &cause);
    let unpaged =
        || cluster.client().get("/apis/carts.lab.test/v2/widgets?watch=true&timeoutSeconds=1&resourceVersion=0");
    if cluster.kubernetes() == lab::Kubernetes::V1_34 {
        says(why_of(cluster, wait_refused("storage is (re)initializing", unpaged)).exits(1), &cause);
    }
}

fn of_no_reference(cluster: &Cluster) {
    let mut by_url = Kind::Validating.object("remote", &Target::new("unused", "unused"));
    by_url["webhooks"][0]["clientConfig"] = json!({"url": "https://localhost:1/"});
    create(cluster, &by_url);
    let error = provoke("failed calling webhook", || write(cluster, "remote"));
    says(why_of(cluster, error).exits(1), &["remote", "https://localhost:1/"]);
    says(
        why_of(cluster, "Error from server (NotFound): pods \"a\" not found").exits(2),
        &["holds no error of a webhook"],
    );
    says(why_of(cluster, "x".repeat((16 << 20) + 1)).exits(2), &["over the limit of 16 MiB"]);
    says(why_of(cluster, "\n").exits(2), &["2>&1"]);

    cluster.namespace("reader");
    let mut unprivileged = command(cluster, "why namespace/default");
    says(unprivileged.env("KUBECONFIG", cluster.kubeconfig_for("reader", "default")).run().exits(2), &["forbidden"]);
}

fn of_an_api_service(cluster: &Cluster) {
    let api = Kind::ApiService.object("gauges", &Target::new("monitoring", "adapter"));
    create(cluster, &api);
    let cause = ["APIService v1.gauges.api.lab.test", "monitoring/adapter does not exist"];
    let raw = provoke("the server is currently unable to handle the request", || {
        cluster.kubectl(&["get", "--raw", "/apis/gauges.api.lab.test/v1"])
    });
    says(why_of(cluster, raw).exits(1), &cause);
}

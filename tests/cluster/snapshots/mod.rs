//! All that the commands print about one cluster full of faults, word for word. None of them changes it.

mod faults;

use std::fs;

use lab::{Cluster, ClusterOptions, Kind, Kubernetes, Target, objects};

use crate::repair::support::command;
use crate::transcript::{Transcript, assert_snapshots};

#[test]
fn each_command_prints_what_it_did() {
    // The commands quote the API server, whose words differ between releases.
    let cluster = Cluster::start_with(ClusterOptions { kubernetes: Kubernetes::V1_34, ..ClusterOptions::default() });
    let undangle = || command(&cluster, "");
    faults::start_deletions(&cluster);
    let (_backends, referrers) = faults::prepare(&cluster);
    faults::wait_for_deletions_to_stick(&cluster);

    // A dead APIService is to blame for every stuck namespace, so these come before there is one.
    let mut sound = Transcript::new("no_references", &undangle);
    for line in ["scan", "fix --dry-run", "wait --all --timeout 0", "why namespace/stuck"] {
        sound.run(line);
    }
    sound.run_with("why -", UNAVAILABLE);

    faults::install(&cluster, &referrers);
    write_manifests(&cluster);
    let record = |name, commands: fn(&mut Transcript)| {
        let mut transcript = Transcript::new(name, &undangle);
        commands(&mut transcript);
        transcript
    };
    let transcripts = [
        sound,
        record("scan_text", scan_text),
        record("scan_formats", scan_formats),
        record("fix", fix),
        record("wait", wait),
        record("why_objects", why_objects),
        record("why_errors", why_errors),
        record("lint", lint),
    ];
    assert_snapshots("tests/cluster/snapshots", transcripts);
}

/// The objects whose fault only a call shows.
const PROBED: &str =
    "vwc/expired vwc/misnamed vwc/other-ca vwc/stranger vwc/refused vwc/lost-path apiservice/v1.refused.api.lab.test";

fn scan_text(transcript: &mut Transcript) {
    transcript.run("scan");
    transcript.run("scan --grace 0");
    transcript.run(&format!("scan --probe {PROBED}"));
    transcript.run("scan --probe --grace 0 vwc/healthy vwc/refused vwc/empty-bundle vwc/ending-bundle vwc/url");
    transcript.run("scan --context lab --grace 0 vwc/missing vwc/scaled vwc/wrong-port");
    transcript.run("scan vwc/missing vwc/absent");
}

fn scan_formats(transcript: &mut Transcript) {
    transcript.run("scan -o json --probe --grace 0");
    transcript.run("scan -o json vwc/helm vwc/scaled vwc/absent");
    transcript.run("scan -o sarif vwc/helm vwc/scaled vwc/absent");
    transcript.run("scan -o sarif --probe --grace 0 vwc/scaled vwc/expired apiservice/v1.dead.api.lab.test");
}

fn fix(transcript: &mut Transcript) {
    transcript.run("fix --dry-run");
    transcript.run("fix --dry-run --grace 0");
    // Each flag is shown on the objects that it bears on.
    for arguments in [
        "--retarget vwc/near-miss vwc/missing",
        "--ignore-near-misses vwc/near-miss",
        "--unblock vwc/scaled vwc/unready vwc/target-port vwc/refused mwc/deadlocked",
        "--unblock apiservice/v1.scaled.api.lab.test apiservice/v1.refused.api.lab.test crd/widgets.scaled.lab.test",
        "--drop-conversion crd/widgets.two-versions.lab.test crd/widgets.scaled.lab.test",
        &format!("--probe {PROBED}"),
        &format!("--probe --unblock {PROBED}"),
        "--context lab vwc/near-miss vwc/scaled vwc/wrong-port",
        "vwc/healthy vwc/ignored mwc/open",
    ] {
        transcript.run(&format!("fix --dry-run --grace 0 {arguments}"));
    }
}

fn wait(transcript: &mut Transcript) {
    for arguments in [
        "--all",
        "vwc/healthy crd/widgets.healthy.lab.test apiservice/v1.healthy.api.lab.test",
        "vwc/healthy vwc/scaled",
        "vwc/lost-path vwc/stranger",
        "vwc/ignored",
        "vwc/url",
        "vwc/absent",
    ] {
        transcript.run(&format!("wait --timeout 0 {arguments}"));
    }
}

fn why_objects(transcript: &mut Transcript) {
    let mut each = |kind: &str, names: &str, suffix: &str| {
        names.split_whitespace().for_each(|name| transcript.run(&format!("why {kind}{name}{suffix}")));
    };
    each("vwc/", "missing near-miss several helm flux argo ignored url wrong-port scaled gone unready", "");
    each("vwc/", "target-port mixed bad-bundle empty-bundle ending-bundle expired misnamed other-ca refused", "");
    each("vwc/", "stranger lost-path self-deadlock blocks-system healthy absent", "");
    each("mwc/", "open deadlocked", "");
    each("crd/widgets.", "one-version two-versions scaled dying", ".lab.test");
    each("apiservice/v1.", "dead scaled refused", ".api.lab.test");
    each("vwc/", "missing scaled gone empty-bundle", " --grace 0");
    for arguments in [
        "namespace/stuck",
        "-n stuck configmap/left",
        "-n deadlocked deployment/deadlocked",
        "-n many service/many",
        "--context lab vwc/scaled",
    ] {
        transcript.run(&format!("why {arguments}"));
    }
}

const UNAVAILABLE: &str =
    "Error from server (ServiceUnavailable): the server is currently unable to handle the request";

fn why_errors(transcript: &mut Transcript) {
    let failed_calls = [
        ("missing", r#"service "missing" not found"#),
        ("scaled", r#"no endpoints available for service "scaled""#),
        ("expired", "tls: failed to verify certificate: x509: certificate has expired or is not yet valid"),
        ("lost-path", "the server could not find the requested resource"),
        ("open", r#"service "open" not found"#),
        ("url", "connect: connection refused"),
        ("removed", "EOF"),
        // Where the backend works now, the answer depends on how the call failed.
        ("healthy", "connect: connection refused"),
        ("healthy", "x509: certificate signed by unknown authority"),
        ("healthy", "context deadline exceeded"),
        ("healthy", "the server could not find the requested resource"),
        ("healthy", r#"cannot route to service with ClusterIP "None""#),
        ("healthy", r#"unsupported service type "ExternalName""#),
        ("healthy", "EOF"),
    ];
    for (id, failure) in failed_calls {
        transcript.run_with("why -", &format!(r#"failed calling webhook "{id}.lab.test": {failure}"#));
    }
    for error in [
        r#"failed calling admission webhook "gone.lab.test": no endpoints available for service "gone""#,
        r#"admission webhook "healthy.lab.test" denied the request: no owner label"#,
        "ValidatingAdmissionPolicy 'owners' with binding 'owners' denied request: no owner label",
        "ValidatingAdmissionPolicy 'undangle' with binding 'undangle' denied request: service-missing: ...",
        "admission webhook \"fence.undangle.dev\" denied the request: conversion-broken: \
         CustomResourceDefinition widgets.two-versions.lab.test: ...",
        r#"conversion webhook for two-versions.lab.test/v1, Kind=Widget failed: service "converter" not found"#,
        "unable to retrieve the complete list of server APIs: dead.api.lab.test/v1: \
         stale GroupVersion discovery: dead.api.lab.test/v1",
        "couldn't get resource list for refused.api.lab.test/v1: the server is currently unable to handle the request",
        &format!("{UNAVAILABLE} (get gauges.scaled.api.lab.test)"),
        UNAVAILABLE,
        "error: Metrics API not available",
        "storage is (re)initializing",
        "unable to create new content in namespace stuck because it is being terminated",
        r#"object is being deleted: namespaces "removed" already exists"#,
        "create not allowed while custom resource definition is terminating",
        r#"no endpoints available for service "unready""#,
        r#"Error from server (NotFound): pods "a" not found"#,
        "",
    ] {
        transcript.run_with("why -", error);
    }
}

/// Manifests that leave it to the cluster to supply their Services, or their Services' pods.
fn write_manifests(cluster: &Cluster) {
    let at = |name: &str| Target::new(name, name);
    let targets = [
        ("healthy", at("healthy")),
        ("missing", at("missing")),
        ("near-miss", Target::new("elsewhere", "healthy")),
        ("wrong-port", at("healthy").port(objects::POD_PORT)),
        ("scaled", at("scaled")),
        ("gone", at("gone")),
        ("unready", at("unready")),
        ("target-port", at("target-port")),
        ("mixed", at("mixed")),
        ("new", at("new")),
    ];
    let hooks = targets.iter().map(|(id, target)| Kind::Validating.object(id, target));
    let documents = hooks.chain([objects::service(&at("new"))]);
    let documents: Vec<_> = documents
        .map(|mut object| {
            object.sort_all_objects();
            format!("{object:#}\n")
        })
        .collect();
    fs::write(cluster.folder().join("webhooks.json"), documents.concat()).unwrap();
}

fn lint(transcript: &mut Transcript) {
    transcript.run("lint --cluster webhooks.json");
    transcript.run("lint --cluster --grace 0 -o github webhooks.json");
}

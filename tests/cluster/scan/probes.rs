//! `scan --probe`, held to what the API server does with a real request.

use std::net::TcpListener;

use lab::{Authority, Backend, Cluster, Kind, Patch, Target, days_from_now, objects, wait_for, wait_until};
use serde_json::{Value, json};

use super::port_forward::PortForwards;
use super::{assert_contains, create, delete, findings, only, scan, text, verdicts};

#[test]
fn probes_agree_with_the_api_server() {
    let cluster = Cluster::start();
    let mut backend = cluster.backend(&Target::new("shop", "hook"));
    let hook = create(&cluster, &Kind::Validating.object("shop", &backend.target));
    let crd = create(&cluster, &Kind::Crd.object("shop", &backend.target));
    wait_for("the proxy to find the pod", || report(&cluster, &[&hook, &crd])["unchecked"].is_null());
    assert_eq!(findings(&cluster, &["--probe"]), [Value::Null; 0]);

    backend.stop();
    assert_eq!(findings(&cluster, &["--no-probe"]), [Value::Null; 0]);
    for name in [&hook, &crd] {
        only(findings(&cluster, &[name, "--probe"]), "error unreachable", "connection refused");
    }
    backend.start();

    paths(&cluster, &backend.target);
    certificates(&cluster, &mut backend, &hook);
    strangers(&cluster, &mut backend, &hook);
    api_services(&cluster, &mut backend);
    beyond_the_proxy(&cluster, &backend.target);
}

/// With no real call, so that the probes decide.
const ONLY_PROBES: &str = "--skip=calls-failing";

fn report(cluster: &Cluster, names: &[&str]) -> Value {
    scan(cluster, &[&["--probe", ONLY_PROBES, "--grace=0", "-o=json"], names].concat()).json()
}

fn paths(cluster: &Cluster, target: &Target) {
    let probed = |id, path| {
        let mut object = Kind::Mutating.object(id, target);
        object["webhooks"][0]["clientConfig"]["service"]["path"] = json!(path);
        findings(cluster, &[&create(cluster, &object), "--probe"])
    };
    only(probed("lost", "/missing/path"), "error unreachable", "404 for the path /missing/path");
    assert_eq!(probed("found", "/validate/v1"), [Value::Null; 0]);
}

fn certificates(cluster: &Cluster, backend: &mut Backend, hook: &str) {
    let (host, authority) = (backend.target.dns_name(), &backend.authority);
    let cases = [
        (authority.issue("hook.other.svc"), Some("is for hook.other.svc, not for hook.shop.svc")),
        (authority.issue_valid(&host, days_from_now(-2)..days_from_now(-1)), Some("expired at")),
        (authority.issue_valid(&host, days_from_now(1)..days_from_now(2)), Some("is not valid before")),
        (Authority::default().issue(&host), Some("does not chain to the caBundle")),
        (authority.issue("*.shop.svc"), None),
    ];
    for (pair, fault) in cases {
        backend.start_with(&pair);
        let found = findings(cluster, &[hook, "--probe"]);
        let write = || cluster.client().with_query("dryRun=All").create(&objects::config_map("shop", "shop", "a"));
        if let Some(words) = fault {
            only(found, "error tls-mismatch", words);
            wait_for("the API server to refuse it too", || write().message().contains("x509"));
        } else {
            assert_eq!(found, [Value::Null; 0]);
            wait_until("the API server to accept it too", || write().into_result());
        }
    }
}

/// Only a port-forward proves that a certificate with nothing right about it is the pod's.
fn strangers(cluster: &Cluster, backend: &mut Backend, hook: &str) {
    backend.start_with(&Authority::default().issue("printer.example"));
    let direct = report(cluster, &[hook]);
    assert_eq!((&direct["findings"], &direct["unchecked"][0]["check"]), (&json!([]), &json!("tls-mismatch")));
    let view = scan(cluster, &[hook, ONLY_PROBES]).exits(2).stdout;
    assert_contains(&view, "unchecked: tls-mismatch of Service shop/hook");

    let _forwards = PortForwards::start(cluster);
    only(findings(cluster, &[hook, ONLY_PROBES]), "error tls-mismatch", "is for printer.example");
    backend.start();
    let forwarded = report(cluster, &[hook]);
    assert_eq!((&forwarded["findings"], &forwarded["unchecked"]), (&json!([]), &Value::Null));
}

fn api_services(cluster: &Cluster, backend: &mut Backend) {
    let object = Kind::ApiService.object("shop", &backend.target);
    let (name, path) = (create(cluster, &object), objects::path(&object));
    wait_for("a clean probe", || scan(cluster, &[&name, "--grace=0"]).code == 0);

    let wrong = json!({"spec": {"caBundle": Authority::default().bundle()}});
    cluster.client().patch(&path, Patch::Merge, &wrong).success();
    wait_for("the wrong CA to show", || verdicts(&findings(cluster, &[&name, "--probe"])) == ["error tls-mismatch"]);
    assert_eq!(findings(cluster, &[&name, "--no-probe"]), [Value::Null; 0]);

    let unverified = json!({"spec": {"caBundle": null, "insecureSkipTLSVerify": true}});
    cluster.client().patch(&path, Patch::Merge, &unverified).success();
    wait_for("a clean probe", || scan(cluster, &[&name]).code == 0);
    delete(cluster, &object);

    backend.stop();
    let object = Kind::ApiService.object("dead", &backend.target);
    let name = create(cluster, &object);
    wait_for("the API server's own probe", || {
        text(&only(findings(cluster, &[&name]), "error unreachable", "")["message"]).contains("connection refused")
    });
    assert_contains(&scan(cluster, &[&name]).exits(1).stdout, "error[unreachable]");
    delete(cluster, &object);
}

/// The API server can call these, but its proxy cannot.
fn beyond_the_proxy(cluster: &Cluster, like: &Target) {
    let [by_hand, alias] = ["by-hand", "alias"].map(|name| Target { name: name.into(), ..like.clone() });
    let mut service = objects::service(&by_hand);
    service["spec"]["selector"] = Value::Null;
    let ip = cluster.unused_ip();
    let listener = TcpListener::bind((ip, objects::POD_PORT)).unwrap();
    let mut external = objects::service(&alias);
    external["spec"] = json!({"type": "ExternalName", "externalName": "localhost"});
    for object in [service, objects::endpoint_slice(&by_hand, &ip.to_string(), true), external] {
        cluster.client().create(&object).success();
    }
    for (target, words) in [(by_hand, "its endpoints are no pods"), (alias, "ExternalName")] {
        let report = report(cluster, &[&create(cluster, &Kind::Validating.object(&target.name, &target))]);
        assert_eq!((&report["findings"], &report["unchecked"][0]["check"]), (&json!([]), &json!("unreachable")));
        assert_contains(text(&report["unchecked"][0]["reason"]), words);
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err(), "an address that is no pod's was called");
}

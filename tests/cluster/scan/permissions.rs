//! The permissions that `docs/scan.md` lists are enough, and each one that is missing is named.

use std::path::Path;

use lab::{Cluster, ClusterOptions, Kind, Output, Run, Target, objects, wait_until};
use serde_json::json;

use super::{BIN, assert_contains, create, text, verdicts};
use crate::roles::Role;

#[test]
fn needs_only_the_documented_permissions_and_names_each_that_is_missing() {
    let cluster = Cluster::start_with(ClusterOptions { audit_log: true, ..Default::default() });
    let backend = cluster.backend(&Target::new("shop", "hook"));
    cluster.ready_service(&Target::new("bystander", "web"));
    create(&cluster, &Kind::Validating.object("shop", &backend.target));
    create(&cluster, &Kind::Crd.object("shop", &backend.target));
    let role = Role::documented("docs/scan.md");
    says_once_that_it_cannot_read_metrics(&cluster, &role.without("/metrics").account(&cluster, "no-metrics"));

    let reader = role.account(&cluster, "reader");
    let healthy =
        wait_until("a clean scan", || run(&cluster, &reader, &["scan", "--probe", "--grace=0"]).into_result());
    assert_contains(&healthy.stdout, "Checked 2 references: no findings");
    run(&cluster, &reader, &["wait", "--all"]).success();
    reads_only_what_is_referenced(&cluster);

    // A healthy backend with one pod needs none of these.
    let rare = [
        "/metrics",
        "events",
        "pods/portforward",
        "pods/proxy",
        "replicasets",
        "replicationcontrollers",
        "jobs",
        "cronjobs",
    ];
    let is_needed = |resource: &&str| !rare.contains(resource) && !resource.contains("admissionpolic");
    for resource in role.resources().into_iter().filter(is_needed) {
        let limited = role.without(resource).account(&cluster, &resource.replace('/', "-"));
        let args = ["scan", "--probe", "--grace=0", "--fail-on=never", "-o=json"];
        if resource == "networkpolicies" {
            assert_eq!(run(&cluster, &limited, &args).success().json()["unchecked"][0]["check"], "network-policy");
            continue;
        }
        let report = run(&cluster, &limited, &args).exits(2).json();
        assert_eq!(report["findings"], json!([]), "without {resource}");
        assert_contains(text(&report["problems"][0]["message"]), &format!(r#"resource "{resource}""#));
        if resource == "services/proxy" {
            assert_contains(&run(&cluster, &limited, &["wait", "vwc/shop"]).exits(2).stderr, resource);
            assert_contains(&run(&cluster, &limited, &["scan"]).success().stdout, "2 unverified");
        }
        if resource == "pods" {
            a_forbidden_pod_is_not_gone(&cluster, &limited, &backend.target);
        }
    }
}

fn says_once_that_it_cannot_read_metrics(cluster: &Cluster, kubeconfig: &Path) {
    // It sorts first, and its annotation must not hide the message.
    let mut ignored = Kind::Validating.object("ignored", &Target::new("shop", "hook"));
    ignored["metadata"]["annotations"] = json!({"undangle.dev/ignore": "true"});
    create(cluster, &ignored);
    for args in [&["scan", "--grace=0", "--fail-on=warning"][..], &["why", "vwc/shop"]] {
        let output = wait_until("a clean result", || run(cluster, kubeconfig, args).into_result());
        assert_eq!(output.stdout.matches("needs `get` on /metrics").count(), 1, "{output}");
    }
    super::delete(cluster, &ignored);
}

fn run(cluster: &Cluster, kubeconfig: &Path, args: &[&str]) -> Output {
    cluster.command(BIN).args(args).env("KUBECONFIG", kubeconfig).run()
}

fn reads_only_what_is_referenced(cluster: &Cluster) {
    let events = cluster.audit_events();
    let own = events.iter().filter(|event| event["user"]["username"] == "system:serviceaccount:default:reader");
    let requests: Vec<_> = own.map(|event| (text(&event["verb"]), text(&event["requestURI"]))).collect();
    assert!(requests.iter().any(|(_, url)| url.contains("/namespaces/shop/services/hook")), "{requests:?}");
    for (verb, url) in requests {
        let paged_list = verb == "list" && url.contains("limit=") && !url.contains("/services");
        let global = url.contains("k8s.io/v1/") && !url.contains("discovery");
        let related = global
            || ["/metrics", "/api", "/apis"].contains(&url)
            || url.contains("/configmaps?")
            || url.contains("/widgets?")
            || url.contains("/events?&fieldSelector=reason%3DFailedCreate")
            || url.contains("/namespaces/shop")
            || url.contains("/mutatingadmissionpolicies?")
            || url.ends_with("/namespaces/default")
            || url.contains("/namespaces/kube-");
        let is_dry_run = url.contains("dryRun=All");
        assert!(is_dry_run || ((verb == "get" || paged_list) && related), "{verb} {url}");
    }
}

fn a_forbidden_pod_is_not_gone(cluster: &Cluster, kubeconfig: &Path, healthy: &Target) {
    let target = Target { name: "empty".into(), ..healthy.clone() };
    cluster.client().create(&objects::service(&target)).success();
    let object = Kind::Mutating.object("empty", &target);
    let report = run(cluster, kubeconfig, &["scan", &create(cluster, &object), "--grace=0", "-o=json"]).exits(2).json();
    assert_eq!(verdicts(report["findings"].as_array().unwrap()), ["error no-endpoints"]);
    assert_eq!(report["findings"][0]["fix"], "kubectl -n shop describe service empty");
    super::delete(cluster, &object);
}

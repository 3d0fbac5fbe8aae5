//! Errors that say little, and what a report must not leave out.

use std::fs;

use lab::objects::{config_map, path, widget};
use lab::{Cluster, Kind, Patch, Target, wait_for, wait_until};
use serde_json::json;

use super::expect::*;
use crate::repair::support::*;

scenarios!(shared_unrouted:
    Main [
        one_version_converts_nothing,
        no_matches_for_kind,
        an_error_of_the_garbage_collector,
        a_fragment_with_only_a_name,
        a_missing_namespace,
        silenced_findings_are_counted,
        an_injector_is_no_installer,
        nothing_is_installed,
    ]
);

fn one_version_converts_nothing(cluster: &Cluster) {
    let mut crd = Kind::Crd.object("single", &Target::new("default", "needless"));
    finds(&lint(cluster, "", std::slice::from_ref(&crd)).exits(1), "error service-missing", &[]);
    crd["spec"]["versions"].as_array_mut().unwrap().truncate(1);
    create(cluster, &crd);
    create(cluster, &widget("single", "v1", "default", "works"));
    for report in [lint(cluster, "", &[crd]), undangle(cluster, "scan crd/widgets.single.lab.test --grace 0 -o json")] {
        finds(&report.success(), "warning service-missing", &["version"]);
    }
}

fn no_matches_for_kind(cluster: &Cluster) {
    create(cluster, &Kind::ApiService.object("meters", &Target::new("default", "aggregator")));
    let gauge = json!({"apiVersion": "meters.api.lab.test/v1", "kind": "Gauge", "metadata": {"name": "a"}});
    let words = "no matches for kind";
    let failed = wait_failing(words, || cluster.kubectl_with(&["create", "-f", "-"], &gauge));
    // Other lines may name the API too.
    let line = failed.stderr.lines().find(|line| line.contains(words)).unwrap();
    println!("provoked: {line}");
    names(why_of(cluster, line).exits(1), &["v1.meters.api.lab.test", "default/aggregator"]);
}

/// The garbage collector reads an owner that it does not know, in the version that the dependent names.
fn an_error_of_the_garbage_collector(cluster: &Cluster) {
    create(cluster, &Kind::Crd.object("litter", &Target::new("default", "sweeper")));
    create(cluster, &widget("litter", "v1", "default", "first"));
    let owner =
        json!({"apiVersion": "litter.lab.test/v2", "kind": "Widget", "name": "first", "uid": "of-an-earlier-one"});
    let mut dependent = config_map("none", "default", "dependent");
    dependent["metadata"]["ownerReferences"] = json!([owner]);
    create(cluster, &dependent);
    let log = cluster.folder().with_file_name("kube-controller-manager.log");
    let line = wait_until("the garbage collector to fail", || {
        let log = fs::read_to_string(&log).unwrap_or_default();
        let line = log.lines().find(|line| line.contains("conversion webhook for litter.lab.test"));
        line.map(str::to_owned).ok_or("it has logged no error")
    });
    println!("provoked: {line}");
    names(why_of(cluster, line).exits(1), &["widgets.litter.lab.test", "default/sweeper"]);
}

fn a_fragment_with_only_a_name(cluster: &Cluster) {
    create(cluster, &Kind::Validating.object("clipped", &Target::new("default", "inspector")));
    let object = config_map("clipped", "default", "x");
    let error = wait_refused("not found", || cluster.client().with_query("dryRun=All").create(&object));
    for fragment in ["webhook \"clipped.lab.test\"", "service \"inspector\" not found", "inspector.default.svc:443"] {
        assert!(error.contains(fragment), "{error}");
        let why = why_as_json(cluster, fragment).exits(1);
        assert_eq!(each(&why, "name"), ["clipped"], "{why}");
    }
}

fn a_missing_namespace(cluster: &Cluster) {
    let names_a_namespace = |id: &str, namespace: &str| {
        create(cluster, &Kind::Validating.object(id, &Target::new(namespace, id)));
        let scan = undangle(cluster, &format!("scan vwc/{id}")).exits(1);
        scan.stdout.to_lowercase().contains(&format!("namespace {namespace}"))
    };
    assert!(!names_a_namespace("housed", "default"));
    assert!(names_a_namespace("homeless", "demolished"));
}

fn silenced_findings_are_counted(cluster: &Cluster) {
    let mut configuration = Kind::Validating.object("hushed", &Target::new("default", "muted"));
    configuration["metadata"]["annotations"] = json!({"undangle.dev/ignore": "service-missing"});
    create(cluster, &configuration);
    let scan = undangle(cluster, "scan vwc/hushed").success();
    assert!(scan.stdout.lines().any(|line| line.contains("silenced") && line.contains('1')), "{scan}");
}

/// Field managers of one second are in the order of their names, which puts the injector first.
fn an_injector_is_no_installer(cluster: &Cluster) {
    let configuration = Kind::Validating.object("injected", &Target::new("default", "issuer"));
    let writer = |name: &str| cluster.client().with_query(&format!("fieldManager={name}"));
    let bundle = lab::Authority::default().bundle();
    let inject = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": bundle}]);
    wait_for("two writes in one second", || {
        cluster.client().delete(&path(&configuration));
        writer("kubectl-create").create(&configuration).success();
        let written = writer("cainjector").patch(&path(&configuration), Patch::Json, &inject).success().body;
        let managers = &written["metadata"]["managedFields"];
        managers[0]["time"] == managers[1]["time"]
    });
    let finding = finds(&undangle(cluster, "scan vwc/injected -o json"), "error service-missing", &[]);
    assert!(finding["installer"].to_string().contains("kubectl"), "{finding}");
}

fn nothing_is_installed(cluster: &Cluster) {
    let status = names(undangle(cluster, "status"), &["not installed"]);
    assert_ne!(status.code, 0, "{status}");
}

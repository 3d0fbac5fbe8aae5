//! `fix` removes a reference only after a complete search for its backend.

mod cost;
mod failed_reads;
mod permissions;
mod remains;
mod unlistable_kinds;

use std::path::Path;

use lab::{Cluster, Kind, Output, Response, Run, Target, objects, wait_for};
use serde_json::{Value, json};

use super::support::*;

/// The Service `ID/ID-hook`.
fn target(id: &str) -> Target {
    Target::new(id, format!("{id}-hook"))
}

/// The configuration `ID`, whose Service is missing from the namespace `ID`.
fn leftover(cluster: &Cluster, id: &str) -> Value {
    cluster.namespace(id);
    create(cluster, &Kind::Validating.object(id, &target(id)))
}

/// The same, with a Service that selects nothing.
fn leftover_with_service(cluster: &Cluster, id: &str) -> Value {
    let configuration = leftover(cluster, id);
    create(cluster, &objects::service(&target(id)));
    configuration
}

/// The CRD `widgets.ID.lab.test`, with one version.
fn custom_kind(cluster: &Cluster, id: &str) {
    let mut crd = Kind::Crd.object(id, &target(id));
    crd["spec"]["conversion"].take();
    crd["spec"]["versions"].as_array_mut().unwrap().truncate(1);
    create(cluster, &crd);
    wait_discovered(cluster, &format!("{id}.lab.test"));
}

fn discovery(cluster: &Cluster) -> Response {
    let accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
    cluster.client().with_header("Accept", accept).get("/apis").success()
}

fn wait_discovered(cluster: &Cluster, group: &str) {
    wait_for(&format!("discovery to list the kinds of {group}"), || {
        let groups = discovery(cluster);
        groups.items().iter().any(|it| it["metadata"]["name"] == group && it["versions"][0]["resources"][0].is_object())
    });
}

/// A Widget of that CRD which is scaled to zero, and whose pods the Service of [`target`] would select.
fn custom_workload(id: &str, version: &str, name: &str) -> Value {
    let mut widget = objects::widget(id, version, id, name);
    widget["spec"] = objects::deployment(&target(id))["spec"].take();
    widget["spec"]["replicas"] = json!(0);
    widget
}

/// `fix --yes` with no grace, as the user of this kubeconfig.
fn fix_as(cluster: &Cluster, kubeconfig: &Path, arguments: &str) -> Output {
    let folder = tempfile::tempdir_in(cluster.folder()).unwrap();
    let mut fix = command(cluster, &format!("fix {arguments} --grace 0 --yes"));
    fix.env("KUBECONFIG", kubeconfig).current_dir(folder.path()).run()
}

fn fix(cluster: &Cluster, arguments: &str) -> Output {
    fix_as(cluster, cluster.kubeconfig(), arguments)
}

#[track_caller]
fn is_kept(cluster: &Cluster, object: &Value, fix: Output) -> Output {
    assert!(stored(cluster, object).as_ref() == Some(object), "{} was changed by {fix}", objects::path(object));
    fix
}

#[track_caller]
fn is_removed(cluster: &Cluster, object: &Value, fix: Output) -> Output {
    assert!(stored(cluster, object).is_none(), "{} was left by {fix}", objects::path(object));
    fix.success()
}

//! Products whose pods the real controllers create and the real scheduler binds.

use lab::objects::{self, path};
use lab::{Backend, Cluster, ClusterOptions, Kind, Patch, RunningPods, Target, wait_for};
use serde_json::{Value, json};

use crate::causes::hook::namespaces_that_are;
use crate::repair::support::*;

pub fn options() -> ClusterOptions {
    let controller_manager_flags = vec!["--controllers=statefulset,daemonset,job".into()];
    ClusterOptions { scheduler: true, controller_manager_flags, ..Default::default() }
}

/// A Deployment `hook` with its Service, in a namespace of its own.
pub struct Product<'a> {
    pub cluster: &'a Cluster,
    pub backend: Backend,
    pub deployment: Value,
}

impl<'a> Product<'a> {
    pub fn install(cluster: &'a Cluster, pods: &RunningPods, namespace: &str) -> Self {
        let backend = pods.backend(&Target::new(namespace, "hook"));
        let deployment = objects::deployment(&backend.target);
        cluster.namespace(namespace);
        create(cluster, &objects::service(&backend.target));
        create(cluster, &deployment);
        cluster.wait_endpoints(&backend.target, 1);
        Self { cluster, backend, deployment }
    }

    pub fn namespace(&self) -> &str {
        &self.backend.target.namespace
    }

    /// A configuration for the creation of pods in these namespaces, or in all.
    pub fn for_pods(&self, kind: Kind, id: &str, namespaces: &[&str]) -> Value {
        let mut configuration = matching(kind.object(id, &self.backend.target), "CREATE", "", "pods");
        if !namespaces.is_empty() {
            configuration["webhooks"][0]["namespaceSelector"] = namespaces_that_are("In", namespaces);
        }
        configuration
    }

    /// Creates the configuration, and waits until the API server calls it.
    pub fn register(&self, configuration: &Value, namespace: &str) -> Value {
        let (stored, name) = (create(self.cluster, configuration), &configuration["webhooks"][0]["name"]);
        wait_for("the webhook to be called", || {
            try_pod(self.cluster, namespace, "probe");
            self.cluster.webhook_calls(name.as_str().unwrap()) > 0
        });
        stored
    }

    pub fn scale(&self, replicas: usize) {
        scale(self.cluster, &self.deployment, replicas);
    }

    /// Leaves it without a pod, although it wants one.
    pub fn lose_pods(all: &[&Self]) {
        for product in all {
            product.scale(0);
            wait_for("the pod to go", || pods(product.cluster, product.namespace()).is_empty());
            product.cluster.wait_endpoints(&product.backend.target, 0);
        }
        for product in all {
            wait_refused("no endpoints available", || try_pod(product.cluster, product.namespace(), "probe"));
        }
        for product in all {
            product.scale(1);
            wait_until_refused(product.cluster, &product.deployment);
        }
    }
}

pub fn scale(cluster: &Cluster, workload: &Value, replicas: usize) {
    cluster.client().patch(&path(workload), Patch::Merge, &json!({"spec": {"replicas": replicas}})).success();
}

/// A dry run by an administrator.
pub fn try_pod(cluster: &Cluster, namespace: &str, app: &str) -> lab::Response {
    cluster.client().with_query("dryRun=All").create(&objects::pod(&Target::new(namespace, app)))
}

pub fn pods(cluster: &Cluster, namespace: &str) -> Vec<Value> {
    cluster.client().get(&format!("/api/v1/namespaces/{namespace}/pods")).success().items().to_vec()
}

/// A Deployment, StatefulSet, DaemonSet or Job that wants one pod.
pub fn workload(kind: &str, namespace: &str, name: &str) -> Value {
    let mut object = objects::deployment(&Target::new(namespace, name));
    object["kind"] = json!(kind);
    let spec = object["spec"].as_object_mut().unwrap();
    match kind {
        "StatefulSet" => drop(spec.insert("serviceName".into(), json!(name))),
        "DaemonSet" => drop(spec.remove("replicas")),
        "Job" => {
            spec.retain(|key, _| key == "template");
            spec["template"]["spec"]["restartPolicy"] = json!("Never");
            object["apiVersion"] = json!("batch/v1");
        }
        _ => {}
    }
    object
}

/// The object whose controller creates the pods: itself, or the newest ReplicaSet of a Deployment.
pub fn creator(cluster: &Cluster, workload: &Value) -> Value {
    if workload["kind"] != "Deployment" {
        return workload.clone();
    }
    let (namespace, name) = (workload["metadata"]["namespace"].as_str().unwrap(), &workload["metadata"]["name"]);
    lab::wait_until("its ReplicaSet", || {
        let all = cluster.client().get(&format!("/apis/apps/v1/namespaces/{namespace}/replicasets"));
        let own = all
            .items()
            .iter()
            .find(|it| it["metadata"]["ownerReferences"][0]["name"] == *name && it["spec"]["replicas"] != 0);
        own.map(|it| json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": it["metadata"]})).ok_or("none")
    })
}

pub fn wait_until_refused(cluster: &Cluster, workload: &Value) {
    let uid = cluster.client().get(&path(&creator(cluster, workload))).body["metadata"]["uid"].take();
    let events =
        format!("/api/v1/events?fieldSelector=reason=FailedCreate,involvedObject.uid={}", uid.as_str().unwrap());
    wait_for("its pod to be refused", || cluster.client().get(&events).text.contains("failed calling webhook"));
    if workload["kind"] == "Deployment" {
        wait_for("its condition", || cluster.client().get(&path(workload)).text.contains("ReplicaFailure"));
    }
}

pub fn has_the_condition(cluster: &Cluster, configuration: &Value) -> bool {
    stored(cluster, configuration).unwrap()["webhooks"].to_string().contains("undangle.dev/own-pods")
}

//! A webhook with its Service and Deployment, in a namespace of its own.

use lab::objects::{self, config_map, path};
use lab::{Backend, Cluster, Kind, Output, Patch, Response, Target, wait_until};
use serde_json::{Value, json};

use crate::repair::support::*;

/// Neither the Service's port nor the lab's default, so that a message can have it only from the pod.
pub const POD_PORT: u16 = 10443;
pub const PATH: &str = "/review";

/// The objects, to edit before they are installed or linted. `id` names the namespace and the configuration.
#[derive(Clone)]
pub struct Manifest {
    pub id: String,
    pub target: Target,
    pub service: Value,
    pub deployment: Value,
    pub configuration: Value,
}

impl Manifest {
    pub fn new(id: &str) -> Self {
        Self::of(Kind::Validating, id)
    }

    pub fn of(kind: Kind, id: &str) -> Self {
        let target = Target::new(id, format!("{id}-server"));
        let (mut service, mut deployment) = (objects::service(&target), objects::deployment(&target));
        service["spec"]["ports"][0]["targetPort"] = json!(POD_PORT);
        deployment["spec"]["template"]["spec"]["containers"][0]["ports"][0]["containerPort"] = json!(POD_PORT);
        let mut configuration = only_in(kind.object(id, &target), id);
        configuration["webhooks"][0]["clientConfig"]["service"]["path"] = json!(PATH);
        Self { id: id.into(), target, service, deployment, configuration }
    }

    pub fn replicas(mut self, replicas: usize) -> Self {
        self.deployment["spec"]["replicas"] = json!(replicas);
        self
    }

    /// Sets a field of the webhook.
    pub fn with(mut self, field: &str, value: Value) -> Self {
        self.configuration["webhooks"][0][field] = value;
        self
    }

    /// Makes the webhook match the creation of this core resource, in these namespaces.
    pub fn gating(mut self, resource: &str, namespaces: &[&str]) -> Self {
        self.configuration = matching(self.configuration, "CREATE", "", resource);
        self.with("namespaceSelector", namespaces_that_are("In", namespaces))
    }

    pub fn objects(&self) -> Vec<Value> {
        vec![objects::namespace(&self.id), self.service.clone(), self.deployment.clone(), self.configuration.clone()]
    }

    /// Installs it, with ready pods that answer.
    pub fn install(mut self, cluster: &Cluster) -> Hook<'_> {
        cluster.namespace(&self.id);
        create(cluster, &self.service);
        create(cluster, &self.deployment);
        let ips = cluster.ready_pods(&self.deployment);
        let mut backend = cluster.backend_for_pods(&self.target, &ips, POD_PORT);
        backend.start();
        cluster.wait_endpoints(&self.target, ips.len());
        self.configuration["webhooks"][0]["clientConfig"]["caBundle"] = json!(backend.target.ca_bundle);
        create(cluster, &self.configuration);
        let name = format!("{}/{}", self.configuration["kind"].as_str().unwrap().to_lowercase(), self.id);
        Hook { cluster, name, manifest: self, backend }
    }
}

pub fn namespaces_that_are(operator: &str, names: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": operator, "values": names}]})
}

pub struct Hook<'a> {
    pub cluster: &'a Cluster,
    /// The configuration's `KIND/NAME`.
    pub name: String,
    pub manifest: Manifest,
    pub backend: Backend,
}

impl Hook<'_> {
    /// Runs the binary with the configuration's name at the end.
    pub fn run(&self, line: &str) -> Output {
        undangle(self.cluster, &format!("{line} {}", self.name))
    }

    /// A real write that the webhook matches.
    pub fn write(&self) -> Response {
        let mut object = config_map(&self.manifest.id, &self.manifest.id, "");
        object["metadata"]["generateName"] = json!("written-");
        self.cluster.client().create(&object)
    }

    /// Writes until one fails with these words, and gives the error.
    pub fn refused(&self, words: &str) -> String {
        wait_refused(words, || self.write())
    }

    pub fn wait_admitted(&self) {
        wait_until("a write to pass", || self.write().into_result());
    }

    /// Writes until one has reached the backend, and passed.
    pub fn wait_called(&self) {
        let before = self.backend.reviews();
        lab::wait_for("a review", || self.write().is_success() && self.backend.reviews() > before);
    }

    /// An object that the webhook matches, as `why` takes it. Make it while writes still pass.
    pub fn matched_object(&self) -> String {
        let id = &self.manifest.id;
        create(self.cluster, &config_map(id, id, "settings"));
        format!("-n {id} configmap/settings")
    }

    pub fn stored(&self) -> Value {
        stored(self.cluster, &self.manifest.configuration).expect("the configuration exists")
    }

    /// Changes a field of the stored webhook, such as `clientConfig/service/port`.
    pub fn set(&self, field: &str, value: Value) {
        let patch = json!([{"op": "replace", "path": format!("/webhooks/0/{field}"), "value": value}]);
        self.cluster.client().patch(&path(&self.manifest.configuration), Patch::Json, &patch).success();
    }

    pub fn scale(&self, replicas: usize) {
        let patch = json!({"spec": {"replicas": replicas}});
        self.cluster.client().patch(&path(&self.manifest.deployment), Patch::Merge, &patch).success();
    }

    /// Waits until the pods are gone too.
    pub fn scale_to_zero(&self) {
        self.scale(0);
        self.cluster.pods_of(&self.manifest.clone().replicas(0).deployment);
        self.cluster.wait_endpoints(&self.manifest.target, 0);
    }

    /// Lets the Deployment want a pod again, and waits until a webhook has refused it.
    pub fn scale_up_in_vain(&self) {
        self.scale(1);
        let deployment = || self.cluster.client().get(&path(&self.manifest.deployment));
        lab::wait_for("the pod to be refused", || deployment().text.contains("failed calling webhook"));
    }
}

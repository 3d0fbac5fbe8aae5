//! Pods, whatever holds a pod template, and the labels of namespaces.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::pod_inputs::Source;
use super::rollout::rollout;
use super::settings::Settings;
use crate::cluster::{Owner, nullable};
use crate::judge::{ContainerPort, Labels, PodInput, Workload};

/// The kinds whose children only repeat their template.
const PARENTS: [&str; 5] = ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "CronJob"];

/// An object of which only the name and all the labels matter, such as a Namespace.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Labelled {
    pub metadata: LabelledMeta,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelledMeta {
    pub name: String,
    pub namespace: String,
    #[serde(deserialize_with = "nullable")]
    pub labels: Labels,
    #[serde(deserialize_with = "nullable")]
    owner_references: Vec<Owner>,
    annotations: Settings,
}

/// One shape for a Pod and for each template on the way down to one.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct WorkloadObject {
    pub metadata: LabelledMeta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<u32>,
    host_network: Option<bool>,
    node_name: Option<String>,
    service_account_name: Option<String>,
    automount_service_account_token: Option<bool>,
    volumes: Option<Vec<Source>>,
    strategy: Option<serde_json::Value>,
    update_strategy: Option<serde_json::Value>,
    template: Option<Box<WorkloadObject>>,
    job_template: Option<Box<WorkloadObject>>,
    containers: Option<Vec<Container>>,
    init_containers: Option<Vec<Container>>,
    node_selector: Settings,
    tolerations: Settings,
    affinity: Settings,
    security_context: Settings,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Status {
    phase: Option<String>,
    conditions: Option<Vec<Condition>>,
}

#[derive(Clone, Debug, Deserialize)]
struct Condition {
    r#type: Option<String>,
    status: Option<serde_json::Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: Option<String>,
    ports: Option<Vec<WirePort>>,
    image: Option<serde_json::Value>,
    restart_policy: Option<String>,
    env: Option<Vec<Source>>,
    env_from: Option<Vec<Source>>,
    command: Settings,
    args: Settings,
    resources: Settings,
    security_context: Settings,
    volume_mounts: Settings,
    readiness_probe: Settings,
    liveness_probe: Settings,
}

impl Container {
    fn settings(&self) -> BTreeSet<u64> {
        let Self {
            name,
            command,
            args,
            resources,
            security_context,
            volume_mounts,
            readiness_probe,
            liveness_probe,
            ..
        } = self;
        let fields = [command, args, resources, security_context, volume_mounts, readiness_probe, liveness_probe];
        let mut all = BTreeSet::from_iter(fields.iter().enumerate().flat_map(|(place, it)| it.under((name, place))));
        for variable in self.env.iter().flatten() {
            let key = variable.name.under(name);
            all.extend(variable.value.under(&key));
            all.extend(key);
        }
        all
    }
}

impl Spec {
    fn inputs(&self) -> Vec<PodInput> {
        let mut all = BTreeSet::from_iter(self.volumes.iter().flatten().flat_map(Source::inputs));
        for container in self.containers.iter().chain(&self.init_containers).flatten() {
            all.extend(container.env.iter().flatten().flat_map(Source::inputs));
            all.extend(container.env_from.iter().flatten().flat_map(Source::inputs));
        }
        all.remove(&PodInput::root_ca());
        all.into_iter().collect()
    }

    fn mounts_a_token(&self) -> bool {
        self.automount_service_account_token != Some(false) || self.volumes.iter().flatten().any(Source::has_a_token)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct WirePort {
    name: Option<String>,
    container_port: Option<u16>,
}

impl WorkloadObject {
    /// For a Pod.
    pub fn is_ready(&self) -> bool {
        let is_true = |it: &Condition| it.status.as_ref().is_some_and(|status| status == "True");
        self.status.conditions.iter().flatten().any(|it| it.r#type.as_deref() == Some("Ready") && is_true(it))
    }

    /// For a pod template.
    fn settings(&self) -> BTreeSet<u64> {
        let Spec { node_selector, tolerations, affinity, security_context, containers, init_containers, .. } =
            &self.spec;
        let fields = [&self.metadata.annotations, node_selector, tolerations, affinity, security_context];
        let own = fields.into_iter().enumerate().flat_map(|(place, it)| it.under(place));
        own.chain(containers.iter().chain(init_containers).flatten().flat_map(Container::settings)).collect()
    }

    /// `None` if it has no containers, or is a Pod that has ended.
    pub fn workload(&self, kind: &str) -> Option<Workload> {
        let mut pod = self;
        while let Some(inner) = pod.spec.template.as_ref().or(pod.spec.job_template.as_ref()) {
            pod = inner;
        }
        if kind == "Pod" && matches!(self.status.phase.as_deref(), Some("Succeeded" | "Failed")) {
            return None;
        }
        let sidecars = pod.spec.init_containers.iter().flatten();
        let sidecars = sidecars.filter(|container| container.restart_policy.as_deref() == Some("Always"));
        let containers = pod.spec.containers.as_ref()?.iter().chain(sidecars);
        let ports = containers.clone().flat_map(|one| one.ports.iter().flatten());
        let port = |port: &WirePort| ContainerPort {
            name: port.name.clone().unwrap_or_default(),
            number: port.container_port.unwrap_or_default(),
        };
        Some(Workload {
            kind: kind.to_owned(),
            namespace: self.metadata.namespace.clone(),
            name: self.metadata.name.clone(),
            labels: pod.metadata.labels.clone(),
            ports: ports.map(port).collect(),
            images: containers.clone().filter_map(|one| Some(one.image.as_ref()?.as_str()?.to_owned())).collect(),
            settings: if kind == "Pod" { BTreeSet::new() } else { pod.settings() },
            rollout: rollout(kind, self.spec.strategy.as_ref().or(self.spec.update_strategy.as_ref())),
            containers: containers.filter_map(|one| one.name.clone()).collect(),
            service_account: pod.spec.service_account_name.clone().filter(|name| !name.is_empty()),
            inputs: pod.spec.inputs(),
            mounts_a_token: pod.spec.mounts_a_token(),
            host_network: pod.spec.host_network == Some(true),
            // A Pod has one once it is bound, whoever chose it.
            names_its_node: kind != "Pod" && pod.spec.node_name.as_ref().is_some_and(|name| !name.is_empty()),
            replicas: self.spec.replicas,
            suspended: false,
            installers: Vec::new(),
            derived: self.metadata.owner_references.iter().any(|owner| PARENTS.contains(&owner.kind.as_str())),
        })
    }
}

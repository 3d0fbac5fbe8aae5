//! Pods, and what makes them.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use super::installed_by::InstalledBy;
use super::labels::Labels;
use super::rollout::Rollout;
use super::service::TargetPort;
use crate::judge::text;

/// Labels that a controller adds to the pods it makes, so that their template lacks them.
const ADDED_LABELS: [&str; 7] = [
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-name",
    "controller-revision-hash",
    "job-name",
    "pod-template-hash",
    "rollouts-pod-template-hash",
    "statefulset.kubernetes.io/pod-name",
];

/// The built-in kinds that keep a backend running.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::EnumString, strum::VariantArray,
)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
    ReplicaSet,
    Pod,
}

impl WorkloadKind {
    pub fn named(kind: &str) -> Option<Self> {
        kind.parse().ok()
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn group(self) -> &'static str {
        if self == Self::Pod { "" } else { "apps" }
    }

    pub fn of_resource(group: &str, plural: &str) -> Option<Self> {
        <Self as strum::VariantArray>::VARIANTS.iter().copied().find(|it| (it.group(), it.plural()) == (group, plural))
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Deployment => "deployments",
            Self::StatefulSet => "statefulsets",
            Self::DaemonSet => "daemonsets",
            Self::ReplicaSet => "replicasets",
            Self::Pod => "pods",
        }
    }
}

/// A Pod, or anything with a pod template.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Workload {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// Its pods' labels.
    pub labels: Labels,
    pub ports: Vec<ContainerPort>,
    pub containers: Vec<String>,
    pub images: Vec<String>,
    /// A digest of each further value that its pod template sets, such as an argument or a variable.
    pub settings: BTreeSet<u64>,
    /// `None` if no update of it stops a pod before another is ready.
    pub rollout: Option<Rollout>,
    pub service_account: Option<String>,
    /// The ConfigMaps and Secrets without which its pods do not start, less [`PodInput::root_ca`].
    pub inputs: Vec<PodInput>,
    /// The kubelet needs a service account token for its pods.
    pub mounts_a_token: bool,
    pub host_network: bool,
    /// Its pods are created with a `nodeName`, so the scheduler never binds them.
    pub names_its_node: bool,
    /// `None` where the object does not say.
    pub replicas: Option<u32>,
    /// A Job or the like that creates no pods until it is resumed. Only the search for a backend reads this.
    pub suspended: bool,
    /// Its Helm release, Argo CD application or the like. Only the search for a backend reads this.
    pub installers: Vec<InstalledBy>,
    /// Made from another workload's template, like a Deployment's pods.
    pub derived: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerPort {
    pub name: String,
    pub number: u16,
}

/// A ConfigMap or Secret that a pod names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodInput {
    pub kind: InputKind,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InputKind {
    ConfigMap,
    Secret,
}

impl PodInput {
    /// It is mounted with every token. Kubernetes writes it into each new namespace.
    pub fn root_ca() -> Self {
        Self { kind: InputKind::ConfigMap, name: "kube-root-ca.crt".into() }
    }

    pub fn plural(&self) -> &'static str {
        match self.kind {
            InputKind::ConfigMap => "configmaps",
            InputKind::Secret => "secrets",
        }
    }
}

impl fmt::Display for PodInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.kind, text::name(&self.name))
    }
}

impl Workload {
    /// Whether an update stops all its pods without waiting for a new one. Where it names no replicas, the `ready` count.
    pub fn stops_every_pod_first(&self, ready: usize) -> bool {
        let wanted = self.replicas.map_or(ready, |replicas| replicas as usize);
        self.rollout.is_some_and(|rollout| rollout.stops_all(wanted, self.kind == "DaemonSet"))
    }

    /// Whether a Service of its namespace with this selector sends to its pods. An empty one selects none.
    pub fn is_selected_by(&self, selector: &Labels) -> bool {
        let has = |(key, value): (&String, &String)| match self.labels.get(key) {
            Some(own) => own == value,
            None => self.kind != "Pod" && ADDED_LABELS.contains(&key.as_str()),
        };
        !selector.is_empty() && selector.iter().all(has)
    }

    /// Given a pod's labels, those of its replacement once the template's change from `old` to `new`. A label that the
    /// template never had, such as a leader's, will be added to the next pod too.
    pub fn relabelled(&self, old: &Labels, new: &Labels) -> Self {
        let added = self.labels.iter().filter(|(key, _)| !old.contains_key(*key));
        Self { labels: added.chain(new).map(|(key, value)| (key.clone(), value.clone())).collect(), ..self.clone() }
    }

    pub fn declares(&self, target: &TargetPort) -> bool {
        self.ports.iter().any(|port| match target {
            TargetPort::Number(number) => port.number == *number,
            TargetPort::Name(name) => port.name == *name,
        })
    }

    /// Whether no pod is left on a Service port, when its `targetPort` and its pods change as `[before, after]`.
    ///
    /// A pod may listen on a number that it does not declare. So a number counts only if the old one was declared, and
    /// the Service or the pods move to another.
    pub fn lose_target([old, new]: [&TargetPort; 2], [before, after]: [&[&Self]; 2]) -> bool {
        let declare = |pods: &[&Self], target: &TargetPort| pods.iter().any(|pod| pod.declares(target));
        let mut ports = after.iter().flat_map(|pod| &pod.ports);
        let moves = old != new || ports.any(|port| !declare(before, &TargetPort::Number(port.number)));
        !after.is_empty()
            && !declare(after, new)
            && (matches!(new, TargetPort::Name(_)) || declare(before, old) && moves)
    }

    /// The number that a Service's `targetPort` stands for in its pods.
    pub fn port(&self, target: &TargetPort) -> Option<u16> {
        match target {
            TargetPort::Number(number) => Some(*number),
            TargetPort::Name(name) => self.ports.iter().find(|port| port.name == *name).map(|port| port.number),
        }
    }

    /// The one port that is named as a webhook's, or else the only one that is not for metrics or health checks.
    pub fn webhook_port(&self) -> Option<&ContainerPort> {
        let only = |passes: &dyn Fn(&ContainerPort) -> bool| {
            let mut found =
                self.ports.iter().filter(|port| !is_for_monitoring(&port.name, port.number) && passes(port));
            found.next().filter(|_| found.next().is_none())
        };
        only(&|port| is_named_for_webhooks(&port.name)).or_else(|| only(&|_| true))
    }

    pub fn is_scaled_to_zero(&self) -> bool {
        self.replicas == Some(0)
    }
}

/// Whether a port's name or number is usual for metrics, health checks or debugging.
pub fn is_for_monitoring(name: &str, number: u16) -> bool {
    const NAMES: [&str; 8] = ["metric", "health", "ready", "live", "probe", "prom", "pprof", "debug"];
    const NUMBERS: [u16; 5] = [80, 8080, 8081, 9090, 9402];
    NAMES.iter().any(|word| name.contains(word)) || (NUMBERS.contains(&number) && !is_named_for_webhooks(name))
}

pub fn is_named_for_webhooks(name: &str) -> bool {
    name.contains("webhook") || name.contains("admission")
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", text::name(&self.kind), text::name(&self.name))
    }
}

/// The workloads of one namespace, indexed by label.
#[derive(Clone, Debug, Default)]
pub struct Workloads {
    all: Vec<Workload>,
    labelled: HashMap<(String, String), Vec<usize>>,
}

impl Workloads {
    pub fn add(&mut self, workload: Workload) {
        for label in workload.labels.clone() {
            self.labelled.entry(label).or_default().push(self.all.len());
        }
        self.all.push(workload);
    }

    pub fn all(&self) -> &[Workload] {
        &self.all
    }

    /// What a Service selects. A Deployment stands for its pods, which count only if nothing else is selected.
    pub fn selected_by(&self, selector: &Labels) -> Vec<&Workload> {
        let written = selector.iter().filter(|(key, _)| !ADDED_LABELS.contains(&key.as_str()));
        let places = written.map(|(k, v)| self.labelled.get(&(k.clone(), v.clone())).map_or(&[][..], Vec::as_slice));
        let mut selected: Vec<_> = match places.min_by_key(|places| places.len()) {
            Some(rarest) => rarest.iter().map(|&place| &self.all[place]).collect(),
            None if selector.is_empty() => Vec::new(),
            None => self.all.iter().collect(),
        };
        selected.retain(|workload| workload.is_selected_by(selector));
        if selected.iter().any(|workload| !workload.derived) {
            selected.retain(|workload| !workload.derived);
        }
        selected
    }
}

impl FromIterator<Workload> for Workloads {
    fn from_iter<I: IntoIterator<Item = Workload>>(found: I) -> Self {
        let mut workloads = Self::default();
        found.into_iter().for_each(|workload| workloads.add(workload));
        workloads
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::sample::{labels, workload};

    #[test]
    fn a_selector_needs_every_label_but_those_that_a_controller_adds() {
        let workloads: Workloads = [workload("hook", 9443)].into_iter().collect();
        let count = |selector| workloads.selected_by(&labels(selector)).len();
        assert_eq!(count("app=hook"), 1);
        assert_eq!(count("app=hook,statefulset.kubernetes.io/pod-name=hook-0"), 1);
        assert_eq!(count("app=hook,tier=web"), 0);
        assert_eq!(count(""), 0);
    }

    #[test]
    fn a_deployment_stands_for_its_pods() {
        let pod = Workload { kind: "Pod".into(), derived: true, ..workload("hook-1", 9443) };
        let mut workloads: Workloads = [pod.clone()].into_iter().collect();
        assert_eq!(workloads.selected_by(&labels("app=hook")), [&pod]);
        workloads.add(workload("hook", 9443));
        assert_eq!(workloads.selected_by(&labels("app=hook")), [&workload("hook", 9443)]);
    }
}

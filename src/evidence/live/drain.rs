//! The pods that a drain evicts, and the room that the nodes have for them.

use std::collections::{BTreeSet, HashMap};

use kube::api::ListParams;
use serde::Deserialize;

use super::{Loader, targets};
use crate::cluster::{Api, Collection, Owner, nullable};
use crate::evidence::objects::{NodeObject, Placement, PodTerm, Resources};
use crate::judge::Labels;

const PAGE: u32 = 500;

#[derive(Default)]
pub struct Drain {
    /// The drained ones too.
    pub nodes: Vec<NodeObject>,
    /// Those that have a controller to replace them.
    pub evicted: Vec<EvictedPod>,
    /// By node: what the pods request that stay.
    pub used: HashMap<String, Resources>,
    /// By node: the lowest priority among those pods.
    pub lowest_priority: HashMap<String, i64>,
    /// Every pod's required anti-affinity, with the pod's namespace.
    pub repelling: Vec<(String, PodTerm)>,
}

pub struct EvictedPod {
    pub namespace: String,
    pub name: String,
    pub labels: Labels,
    pub placement: Placement,
}

#[derive(Deserialize)]
struct PodObject {
    metadata: PodMeta,
    spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodMeta {
    namespace: String,
    name: String,
    #[serde(deserialize_with = "nullable")]
    labels: Labels,
    #[serde(deserialize_with = "nullable")]
    owner_references: Vec<Owner>,
    deletion_timestamp: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodSpec {
    #[serde(default)]
    node_name: String,
    #[serde(flatten)]
    placement: Placement,
}

impl Loader {
    /// `None` if the nodes or the pods cannot be listed.
    pub(super) async fn read_drain(&mut self, api: &Api, drained: &BTreeSet<String>) -> Option<Drain> {
        let nodes = self.note(|| "list nodes".into(), api.list(&targets::nodes(), None).await)?;
        let mut drain = Drain { nodes, ..Drain::default() };
        let running = ListParams::default().fields("spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed");
        let listed =
            api.pages(&Collection::new("v1", "pods"), running.limit(PAGE), |pod| drain.add(pod, drained)).await;
        self.note(|| "list pods".into(), listed).map(|_| drain)
    }
}

impl Drain {
    fn add(&mut self, PodObject { metadata: pod, spec }: PodObject, drained: &BTreeSet<String>) {
        let PodSpec { node_name, placement } = spec;
        self.repelling.extend(placement.repels().iter().map(|term| (pod.namespace.clone(), term.clone())));
        let owner = pod.owner_references.first().map(|owner| owner.kind.as_str());
        if !drained.contains(&node_name) || matches!(owner, Some("DaemonSet" | "Node")) {
            self.used.entry(node_name.clone()).or_default().add(&placement.requests());
            let lowest = self.lowest_priority.entry(node_name).or_insert(placement.priority);
            *lowest = placement.priority.min(*lowest);
        } else if owner.is_some() && pod.deletion_timestamp.is_none() {
            self.evicted.push(EvictedPod { namespace: pod.namespace, name: pod.name, labels: pod.labels, placement });
        }
    }
}

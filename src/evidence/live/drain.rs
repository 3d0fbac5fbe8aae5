//! The pods that a drain evicts, and the room that the nodes have for them.

use std::collections::{BTreeSet, HashMap};

use kube::api::ListParams;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Loader, each, targets};
use crate::cluster::{Api, Collection, Owner, Plain, Writing, nullable};
use crate::evidence::objects::{NodeObject, Placement, PodTerm, Resources};
use crate::judge::Labels;

const PAGE: u32 = 500;
/// Of the refusals that hold whoever creates the pod. A quota has room again once the evicted pod is gone.
const REFUSALS: [&str; 4] =
    ["violates PodSecurity", "error looking up service account", "no PriorityClass", "RuntimeClass"];
/// The API server sets these, and refuses a new pod that has them.
const ASSIGNED: [&str; 5] = ["nodeName", "ephemeralContainers", "priority", "preemptionPolicy", "overhead"];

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
    pub replacement: Replacement,
    owner: String,
}

/// What a dry run of a pod like the evicted one shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// A webhook's refusal is not counted here: the webhooks are examined by themselves.
    NotRefused,
    /// With the API server's reason.
    Refused(String),
    /// The user may not create pods there.
    NotTried,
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
        self.note(|| "list pods".into(), listed)?;
        let one_of_each = HashMap::<_, _>::from_iter(drain.evicted.iter().map(|pod| (pod.owner.clone(), pod)));
        let tried = each(one_of_each, async |(_, pod)| try_replacement(api, pod).await).await;
        let by_owner = HashMap::<_, _>::from_iter(tried.into_iter().map(|((owner, _), result)| (owner, result)));
        drain.evicted.iter_mut().for_each(|pod| pod.replacement.clone_from(&by_owner[&pod.owner]));
        Some(drain)
    }
}

async fn try_replacement(api: &Api, pod: &EvictedPod) -> Replacement {
    let pods = Collection::new("v1", "pods").within(&pod.namespace);
    let mut copy = match api.get::<Value>(&pods, &pod.name).await {
        Ok(Some(copy)) => copy,
        Ok(None) => return Replacement::NotRefused,
        Err(_) => return Replacement::NotTried,
    };
    if let Some(spec) = copy["spec"].as_object_mut() {
        spec.retain(|field, _| !ASSIGNED.contains(&field.as_str()));
    }
    copy["metadata"] = json!({"generateName": "undangle-", "labels": pod.labels});
    let how = Writing { dry_run: true, ..Writing::default() };
    let Err(error) = api.create::<Plain>(&pods, &copy, how).await else { return Replacement::NotRefused };
    match error.to_string().split_once("is forbidden: ") {
        Some((_, reason)) if REFUSALS.iter().any(|words| reason.contains(words)) => Replacement::Refused(reason.into()),
        Some((_, reason)) if reason.contains(r#"cannot create resource "pods""#) => Replacement::NotTried,
        _ => Replacement::NotRefused,
    }
}

impl Drain {
    pub fn refuses(&self, namespace: &str, name: &str) -> bool {
        let is_refused = |pod: &EvictedPod| matches!(pod.replacement, Replacement::Refused(_));
        self.evicted.iter().any(|pod| is_refused(pod) && pod.namespace == namespace && pod.name == name)
    }

    fn add(&mut self, PodObject { metadata: pod, spec }: PodObject, drained: &BTreeSet<String>) {
        let PodSpec { node_name, placement } = spec;
        self.repelling.extend(placement.repels().iter().map(|term| (pod.namespace.clone(), term.clone())));
        let owner = pod.owner_references.first().map(|owner| owner.kind.as_str());
        if !drained.contains(&node_name) || matches!(owner, Some("DaemonSet" | "Node")) {
            self.used.entry(node_name.clone()).or_default().add(&placement.requests());
            let lowest = self.lowest_priority.entry(node_name).or_insert(placement.priority);
            *lowest = placement.priority.min(*lowest);
        } else if let Some(owner) = pod.owner_references.first().filter(|_| pod.deletion_timestamp.is_none()) {
            let (owner, PodMeta { namespace, name, labels, .. }) = (owner.uid.clone(), pod);
            self.evicted.push(EvictedPod {
                namespace,
                name,
                labels,
                placement,
                replacement: Replacement::NotTried,
                owner,
            });
        }
    }
}

//! The evicted pods that a webhook would keep from being created again.

use crate::evidence::live::{EvictedPod, Maintenance};
use crate::judge::{Match, Reference, Referrer, Request, Subject};

#[derive(Debug)]
pub struct BlockedPods {
    pub webhook: Subject,
    /// A clause on why it does not answer.
    pub cause: String,
    /// Each as `NAMESPACE/NAME`.
    pub pods: Vec<String>,
    /// False if that depends on a `matchCondition` for all of them.
    pub is_certain: bool,
}

/// The evicted pods whose replacements have to pass this webhook, each with whether that is certain.
pub(super) fn gated<'a>(maintenance: &'a Maintenance, of: &Referrer, it: &Reference) -> Vec<(&'a EvictedPod, bool)> {
    let Some(scope) = of.scope(it).filter(|_| !it.fails_open) else { return Vec::new() };
    let gate = |pod: &'a EvictedPod| {
        let around = maintenance.loader.evidence.namespace_labels.get(&pod.namespace);
        let steps = ["pods", "pods/binding"]
            .map(|step| scope.matches(&Request::for_pod(step, &pod.namespace, &pod.labels, around)));
        steps.iter().any(|matches| *matches != Match::No).then(|| (pod, steps.contains(&Match::Yes)))
    };
    maintenance.drain.iter().flat_map(|drain| &drain.evicted).filter_map(gate).collect()
}

impl BlockedPods {
    pub(super) fn new(webhook: Subject, cause: String, pods: &[(&EvictedPod, bool)]) -> Option<Self> {
        let is_certain = pods.iter().any(|(_, is_certain)| *is_certain);
        let pods = Vec::from_iter(pods.iter().map(|(pod, _)| format!("{}/{}", pod.namespace, pod.name)));
        (!pods.is_empty()).then_some(Self { webhook, cause, pods, is_certain })
    }
}

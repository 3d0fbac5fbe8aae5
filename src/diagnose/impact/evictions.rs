//! The evicted pods that could not be replaced.

use std::collections::{BTreeMap, BTreeSet};

use crate::evidence::live::{EvictedPod, Maintenance, Replacement};
use crate::judge::{Match, Operation, Reference, Referrer, Request, Subject};

#[derive(Debug)]
pub struct BlockedPods {
    /// `None` if the API server itself refuses them.
    pub webhook: Option<Subject>,
    /// A clause.
    pub cause: String,
    /// Each as `NAMESPACE/NAME`.
    pub pods: Vec<String>,
    /// False if that depends on a `matchCondition` for all of them.
    pub is_certain: bool,
}

/// The evicted pods whose eviction or replacement has to pass this webhook, each with whether that is certain.
pub(super) fn gated<'a>(maintenance: &'a Maintenance, of: &Referrer, it: &Reference) -> Vec<(&'a EvictedPod, bool)> {
    let Some(scope) = of.scope(it).filter(|_| !it.fails_open) else { return Vec::new() };
    let gate = |pod: &'a EvictedPod| {
        let around = maintenance.loader.evidence.namespace_labels.get(&pod.namespace);
        let create = |resource| Request::for_pod(resource, &pod.namespace, &pod.labels, around);
        let status = Request { operation: Operation::Update, resource: "pods/status", ..create("pods") };
        let steps =
            [create("pods/eviction"), create("pods"), create("pods/binding"), status].map(|it| scope.matches(&it));
        steps.iter().any(|matches| *matches != Match::No).then(|| (pod, steps.contains(&Match::Yes)))
    };
    maintenance.drain.iter().flat_map(|drain| &drain.evicted).filter_map(gate).collect()
}

pub(super) fn refused(maintenance: &Maintenance) -> impl Iterator<Item = BlockedPods> {
    let mut by_refusal = BTreeMap::<_, Vec<_>>::new();
    for pod in maintenance.drain.iter().flat_map(|drain| &drain.evicted) {
        if let Replacement::Refused(refusal) = &pod.replacement {
            by_refusal.entry(refusal).or_default().push((pod, true));
        }
    }
    let blocked = |(refusal, pods): (_, Vec<_>)| {
        BlockedPods::new(None, format!("the API server refuses a new one: {refusal}"), &pods)
    };
    by_refusal.into_iter().filter_map(blocked)
}

/// The namespaces of the evicted pods whose replacement the user may not try.
pub(super) fn not_tried(maintenance: &Maintenance) -> BTreeSet<String> {
    let evicted = maintenance.drain.iter().flat_map(|drain| &drain.evicted);
    evicted.filter(|pod| pod.replacement == Replacement::NotTried).map(|pod| pod.namespace.clone()).collect()
}

impl BlockedPods {
    pub(super) fn new(webhook: Option<Subject>, cause: String, pods: &[(&EvictedPod, bool)]) -> Option<Self> {
        let is_certain = pods.iter().any(|(_, is_certain)| *is_certain);
        let pods = Vec::from_iter(pods.iter().map(|(pod, _)| format!("{}/{}", pod.namespace, pod.name)));
        (!pods.is_empty()).then_some(Self { webhook, cause, pods, is_certain })
    }
}

//! What a change takes from a reference that works. Admission, `lint --cluster` and `impact` all ask here.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use jiff::Timestamp;

use super::checks::breaks_reference::{Change, Loss};
use super::tls::chain;
use crate::judge::*;

/// Each names an object in the namespace of the Service.
#[derive(Clone, Debug)]
pub enum BackendWrite {
    Service {
        name: String,
        new: Service,
    },
    Workload {
        kind: WorkloadKind,
        name: String,
        edit: WorkloadEdit,
    },
    /// Anything new that makes pods which last.
    NewWorkload(Box<Workload>),
    Eviction {
        pod: String,
    },
}

#[derive(Clone, Debug)]
pub enum WorkloadEdit {
    Delete,
    ScaleToZero,
    /// `replaces_pods` if the two templates differ.
    Template {
        old: Box<Workload>,
        new: Box<Workload>,
        replaces_pods: bool,
    },
}

/// A Service, and what serves it now.
#[derive(Clone, Debug)]
pub struct ServingPods {
    pub name: ServiceName,
    pub service: Service,
    pub ready: Vec<ReadyPod>,
    /// Read only for an eviction: the node of the evicted pod, if it is cordoned.
    pub cordoned_node: Option<String>,
    /// Read only for a new selector or `targetPort`: ready pods that the updated Service selects, with their ports.
    pub selected_next: Option<Vec<ReadyPod>>,
}

#[derive(Clone, Debug, Default)]
pub struct ReadyPod {
    /// For an endpoint that names no pod, its address.
    pub name: String,
    pub node: String,
    /// The names of the Service's ports that it serves.
    pub ports: Arc<[String]>,
    /// Its outermost owner, or the pod itself, with the pod's labels. `None` if that is not known.
    pub workload: Option<Arc<Workload>>,
}

/// What the writes do to one pod, with the place of the write that does it.
enum PodOutcome {
    Stays,
    /// By a pod that the Service selects too.
    Replaced {
        place: usize,
        next: Workload,
        stops_first: bool,
    },
    Goes(usize, Change),
}

/// The loss, if after all these `writes` no pod is left on the `port`, and the place of the write that causes it.
pub fn loss(serving: &ServingPods, port: u16, writes: &[BackendWrite]) -> Option<(Loss, usize)> {
    let (place, change) = change(serving, serving.service.port(port)?, writes)?;
    Some((Loss { backend: Backend { service: serving.name.clone(), port }, change }, place))
}

fn change(serving: &ServingPods, old: &Port, writes: &[BackendWrite]) -> Option<(usize, Change)> {
    let now = Vec::from_iter(serving.ready.iter().filter(|pod| pod.ports.contains(&old.name)));
    now.first()?;
    let service_write = writes.iter().enumerate().find_map(|(place, write)| match write {
        BackendWrite::Service { new, .. } => Some((place, new)),
        _ => None,
    });
    let (service_place, service) = service_write.unwrap_or((0, &serving.service));
    // ExternalName Services are not judged.
    if service.external {
        return None;
    }
    let Some(Port { target, .. }) = service.port(old.number) else { return Some((service_place, Change::PortRemoved)) };
    if service.selector.is_empty() && !serving.service.selector.is_empty() {
        return Some((service_place, Change::SelectorRemoved));
    }

    let is_rerouted = serving.is_rerouted_by(service);
    let pods = if is_rerouted { Vec::from_iter(serving.selected_next.as_ref()?) } else { now.clone() };
    let fates = Vec::from_iter(pods.iter().map(|pod| fate(pod, &pods, serving, &service.selector, writes)));
    if !is_rerouted && fates.iter().any(|fate| matches!(fate, PodOutcome::Stays)) {
        return None;
    }
    let started = writes.iter().enumerate().filter_map(|(place, write)| Some((place, write.starts(&pods)?)));
    let mut next = Vec::from_iter(started.filter(|(_, workload)| workload.is_selected_by(&service.selector)));
    let mut is_never_without_a_pod = !next.is_empty();
    for (pod, fate) in pods.iter().zip(&fates) {
        match fate {
            PodOutcome::Stays => next.push((service_place, pod.workload.as_deref()?)),
            PodOutcome::Replaced { place, next: workload, .. } => next.push((*place, workload)),
            PodOutcome::Goes(..) => {}
        }
        is_never_without_a_pod |= matches!(fate, PodOutcome::Stays | PodOutcome::Replaced { stops_first: false, .. });
    }

    let Some(&(first_place, first)) = next.first() else {
        let gone = fates
            .into_iter()
            .filter_map(|fate| if let PodOutcome::Goes(place, change) = fate { Some((place, change)) } else { None });
        let gone = gone.min_by_key(|(_, change)| !matches!(change, Change::Drained(..)));
        let is_reselected = service.selector != serving.service.selector;
        return gone.or(is_reselected.then(|| (service_place, Change::Selector(service.selector.clone()))));
    };
    let before = now
        .iter()
        .chain(&pods)
        .filter_map(|pod| pod.workload.as_deref())
        .chain(writes.iter().filter_map(BackendWrite::old_template));
    if Workload::lose_target(
        [&old.target, target],
        [&Vec::from_iter(before), &Vec::from_iter(next.iter().map(|it| it.1))],
    ) {
        return Some((
            if *target == old.target { first_place } else { service_place },
            Change::TargetPort(target.clone()),
        ));
    }
    (!is_never_without_a_pod).then(|| (first_place, Change::Restarted(first.clone())))
}

fn fate(
    pod: &ReadyPod,
    all: &[&ReadyPod],
    serving: &ServingPods,
    selector: &Labels,
    writes: &[BackendWrite],
) -> PodOutcome {
    let of_write = |(place, write): (usize, &BackendWrite)| match write {
        BackendWrite::Eviction { pod: name } if *name == pod.name => {
            Some(PodOutcome::Goes(place, Change::Evicted(pod.itself())))
        }
        // A drain evicts them side by side, so none of them is ever seen to be the last.
        BackendWrite::Eviction { pod: name } => {
            let node = serving.cordoned_node.as_ref().filter(|node| **node == pod.node)?;
            Some(PodOutcome::Goes(
                place,
                Change::Drained(all.iter().find(|it| it.name == *name)?.itself(), node.clone()),
            ))
        }
        BackendWrite::Workload { kind: WorkloadKind::Pod, name, edit: WorkloadEdit::Delete } if *name == pod.name => {
            let pod = pod.itself();
            Some(PodOutcome::Goes(place, if pod.derived { Change::Restarted(pod) } else { Change::Deleted(pod) }))
        }
        BackendWrite::Workload { kind, name, edit } if pod.belongs_to(*kind, name) => {
            let siblings = all.iter().filter(|other| other.belongs_to(*kind, name)).count();
            Some(edit.fate(place, pod.workload.as_deref()?.clone(), siblings, selector))
        }
        _ => None,
    };
    writes.iter().enumerate().find_map(of_write).unwrap_or(PodOutcome::Stays)
}

impl WorkloadEdit {
    /// `workload` has the labels of one of its `ready` pods.
    fn fate(&self, place: usize, workload: Workload, ready: usize, selector: &Labels) -> PodOutcome {
        match self {
            Self::Delete => PodOutcome::Goes(place, Change::Deleted(workload)),
            Self::ScaleToZero => PodOutcome::Goes(place, Change::ScaledToZero(workload)),
            Self::Template { old, new, replaces_pods } => {
                let relabelled = workload.relabelled(&old.labels, &new.labels);
                if !relabelled.is_selected_by(selector) {
                    return PodOutcome::Goes(place, Change::Relabelled(workload));
                }
                let next = Workload { ports: new.ports.clone(), names_its_node: new.names_its_node, ..relabelled };
                PodOutcome::Replaced { place, next, stops_first: *replaces_pods && new.stops_every_pod_first(ready) }
            }
        }
    }
}

impl ReadyPod {
    pub fn belongs_to(&self, kind: WorkloadKind, name: &str) -> bool {
        self.workload.as_ref().is_some_and(|own| own.kind == kind.name() && own.name == name)
    }

    fn itself(&self) -> Workload {
        let (owner, kind) = (self.workload.as_deref().cloned().unwrap_or_default(), WorkloadKind::Pod.name());
        Workload { kind: kind.into(), name: self.name.clone(), derived: owner.kind != kind, ..owner }
    }
}

impl BackendWrite {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Service { .. } => "Service",
            Self::Workload { kind, .. } => kind.name(),
            Self::NewWorkload(_) => "Other",
            Self::Eviction { .. } => "Eviction",
        }
    }

    pub fn concerns(&self, serving: &ServingPods) -> bool {
        match self {
            Self::Service { name, .. } => *name == serving.name.name,
            Self::Workload { kind: WorkloadKind::Pod, name: pod, .. } | Self::Eviction { pod } => {
                serving.ready.iter().any(|ready| ready.name == *pod)
            }
            Self::Workload { kind, name, .. } => serving.ready.iter().any(|pod| pod.belongs_to(*kind, name)),
            Self::NewWorkload(_) => false,
        }
    }

    /// The pods that it brings, unless they only take the place of some of these.
    fn starts(&self, pods: &[&ReadyPod]) -> Option<&Workload> {
        match self {
            Self::NewWorkload(workload) => Some(workload),
            Self::Workload { kind, name, edit: WorkloadEdit::Template { new, .. } } => {
                (!pods.iter().any(|pod| pod.belongs_to(*kind, name))).then_some(new)
            }
            _ => None,
        }
    }

    fn old_template(&self) -> Option<&Workload> {
        if let Self::Workload { edit: WorkloadEdit::Template { old, .. }, .. } = self { Some(old) } else { None }
    }
}

impl ServingPods {
    pub fn new(name: ServiceName, service: Service, ready: Vec<ReadyPod>) -> Self {
        Self { name, service, ready, cordoned_node: None, selected_next: None }
    }

    /// Whether an update can send calls to other pods or ports. Without a selector, the endpoints stay as they are.
    pub fn is_rerouted_by(&self, new: &Service) -> bool {
        let is_moved = |old: &Port| new.port(old.number).is_some_and(|new| new.target != old.target);
        !new.selector.is_empty() && (new.selector != self.service.selector || self.service.ports.iter().any(is_moved))
    }
}

/// The references whose `caBundle` an update replaces, as they were and as they will be, unless an injector will
/// write that again.
pub fn replaced_bundles<'a>(before: &'a Referrer, after: &'a Referrer) -> Vec<[&'a Reference; 2]> {
    if before.installation.has_an_injector || after.installation.has_an_injector {
        return Vec::new();
    }
    let pairs = after.references.iter().filter_map(|new| Some([before.reference(new.webhook.as_deref())?, new]));
    let is_replaced = |[old, new]: &[&Reference; 2]| {
        old.trust != new.trust && old.backend == new.backend && new.url.is_none() && has_a_certificate(old)
    };
    pairs.filter(is_replaced).collect()
}

/// For one of the [`replaced_bundles`]. `presented` has the certificates of the backend's pods, as far as they are known.
pub fn bundle_loss([old, new]: [&Reference; 2], presented: &[Presented], now: Timestamp) -> Option<Loss> {
    let trusts = |reference, it: &Presented| {
        !chain::faults(reference, &it.chain, now).contains(&chain::ChainError::OtherAuthority)
    };
    let change = match &new.trust {
        Trust::Unchecked => return None,
        _ if !has_a_certificate(new) => Change::BundleEmptied,
        _ => presented.iter().any(|it| trusts(old, it) && !trusts(new, it)).then_some(Change::OtherAuthority)?,
    };
    Some(Loss { backend: new.backend.clone(), change })
}

pub fn has_a_certificate(reference: &Reference) -> bool {
    matches!(&reference.trust, Trust::Bundle(encoded) if bundle::certificates(encoded).is_ok())
}

//! Whether a write to a Service, a workload or a pod leaves a port of that Service without a ready pod.

use std::sync::Arc;

use crate::judge::checks::breaks_reference::{Change, Loss};
use crate::judge::{Backend, Labels, Service, ServiceName, Workload, WorkloadKind};

/// Each names an object in the namespace of the request.
#[derive(Clone, Debug)]
pub enum BackendWrite {
    Service { name: String, new: Service },
    Workload { kind: WorkloadKind, name: String, edit: WorkloadEdit },
    Eviction { pod: String },
}

#[derive(Clone, Debug)]
pub enum WorkloadEdit {
    Delete,
    ScaleToZero,
    PodLabels(Labels),
}

/// A Service, and what serves it now.
#[derive(Clone, Debug)]
pub struct ServingPods {
    pub name: ServiceName,
    pub service: Service,
    pub ready: Vec<ReadyPod>,
    /// Read only for an eviction: the node of the evicted pod, if it is cordoned.
    pub cordoned_node: Option<String>,
    /// Read only for a new selector: whether it matches any pod.
    pub new_selector_matches: bool,
}

#[derive(Clone, Debug)]
pub struct ReadyPod {
    pub name: String,
    pub node: String,
    /// The names of the Service's ports that it serves.
    pub ports: Arc<[String]>,
    /// Its outermost owner, or the pod itself. `None` for an endpoint that the Service's selector did not bring.
    pub workload: Option<Arc<Workload>>,
}

impl ReadyPod {
    pub fn belongs_to(&self, kind: WorkloadKind, name: &str) -> bool {
        self.workload.as_ref().is_some_and(|own| own.kind == kind.name() && own.name == name)
    }
}

impl BackendWrite {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Service { .. } => "Service",
            Self::Workload { kind, .. } => kind.name(),
            Self::Eviction { .. } => "Eviction",
        }
    }

    pub fn concerns(&self, serving: &ServingPods) -> bool {
        match self {
            Self::Service { name, .. } => *name == serving.name.name,
            Self::Workload { kind, name, .. } => serving.ready.iter().any(|pod| pod.belongs_to(*kind, name)),
            Self::Eviction { pod } => serving.ready.iter().any(|ready| ready.name == *pod),
        }
    }

    pub fn loss(&self, serving: &ServingPods, port: u16) -> Option<Loss> {
        let port_name = &serving.service.port(port)?.name;
        let pods: Vec<_> = serving.ready.iter().filter(|pod| pod.ports.contains(port_name)).collect();
        let first = pods.first()?;
        let change = match self {
            // ExternalName Services are not judged.
            Self::Service { new, .. } if new.external => return None,
            Self::Service { new, .. } if new.port(port).is_none() => Change::PortRemoved,
            Self::Service { new, .. } => {
                let stays = |pod: &&ReadyPod| pod.workload.as_ref().is_none_or(|it| it.is_selected_by(&new.selector));
                // Without a selector, the endpoints stay as they are.
                let is_changed = new.selector != serving.service.selector && !new.selector.is_empty();
                let matches = serving.new_selector_matches || pods.iter().any(stays);
                (is_changed && !matches).then(|| Change::Selector(new.selector.clone()))?
            }
            Self::Workload { kind, name, edit } => {
                let workload = first.workload.as_deref().filter(|_| pods.iter().all(|pod| pod.belongs_to(*kind, name)));
                let workload = workload?.clone();
                match edit {
                    WorkloadEdit::Delete => Change::Deleted(workload),
                    WorkloadEdit::ScaleToZero => Change::ScaledToZero(workload),
                    WorkloadEdit::PodLabels(labels) => {
                        let after = Workload { labels: labels.clone(), ..workload.clone() };
                        (!after.is_selected_by(&serving.service.selector)).then_some(Change::Relabelled(workload))?
                    }
                }
            }
            Self::Eviction { pod: name } => {
                let owner = pods.iter().find(|pod| pod.name == *name)?.workload.as_deref()?;
                let derived = owner.kind != WorkloadKind::Pod.name();
                let pod =
                    Workload { kind: WorkloadKind::Pod.name().into(), name: name.clone(), derived, ..owner.clone() };
                match &serving.cordoned_node {
                    _ if pods.iter().all(|pod| pod.name == *name) => Change::Evicted(pod),
                    // A drain evicts them side by side, so none of them is ever seen to be the last.
                    Some(node) if pods.iter().all(|pod| pod.node == *node) => Change::Drained(pod, node.clone()),
                    _ => return None,
                }
            }
        };
        Some(Loss { backend: Backend { service: serving.name.clone(), port }, change })
    }
}

/// Whether the user is a part of Kubernetes, which would only try a rejected write again and again.
pub fn is_cluster_controller(user: &str) -> bool {
    ["system:kube-", "system:node:", "system:serviceaccount:kube-system:"].iter().any(|own| user.starts_with(own))
}

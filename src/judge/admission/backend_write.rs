//! Whether a write to a Service, a workload or a pod leaves a port of that Service without a ready pod.

use std::sync::Arc;

use crate::judge::checks::breaks_reference::{Change, Loss};
use crate::judge::{Backend, Labels, Port, Service, ServiceName, TargetPort, Workload, WorkloadKind};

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
    Template { old: Box<Workload>, new: Box<Workload>, recreates_pods: bool },
}

/// A Service, and what serves it now.
#[derive(Clone, Debug)]
pub struct ServingPods {
    pub name: ServiceName,
    pub service: Service,
    pub ready: Vec<ReadyPod>,
    /// Read only for an eviction: the node of the evicted pod, if it is cordoned.
    pub cordoned_node: Option<String>,
    /// Read only for a new selector or `targetPort`: some of the ready pods that the updated Service selects.
    pub selected_next: Option<Vec<Workload>>,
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
            Self::Workload { kind: WorkloadKind::Pod, name: pod, .. } | Self::Eviction { pod } => {
                serving.ready.iter().any(|ready| ready.name == *pod)
            }
            Self::Workload { kind, name, .. } => serving.ready.iter().any(|pod| pod.belongs_to(*kind, name)),
        }
    }

    pub fn loss(&self, serving: &ServingPods, port: u16) -> Option<Loss> {
        let old = serving.service.port(port)?;
        let pods: Vec<_> = serving.ready.iter().filter(|pod| pod.ports.contains(&old.name)).collect();
        pods.first()?;
        let change = match self {
            Self::Service { new, .. } => serving.service_change(new, old)?,
            Self::Workload { kind: WorkloadKind::Pod, name, .. } => {
                let pod = pod_named(&pods, name).filter(|_| pods.iter().all(|pod| pod.name == *name))?;
                if pod.derived { Change::Restarted(pod) } else { Change::Deleted(pod) }
            }
            Self::Workload { kind, name, edit } => {
                let is_last = pods.iter().all(|pod| pod.belongs_to(*kind, name));
                let workload = pods[0].workload.as_deref().filter(|_| is_last)?.clone();
                edit.change(workload, &serving.service.selector, &old.target)?
            }
            Self::Eviction { pod: name } => {
                let pod = pod_named(&pods, name)?;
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

fn pod_named(pods: &[&ReadyPod], name: &str) -> Option<Workload> {
    let (owner, kind) = (pods.iter().find(|pod| pod.name == name)?.workload.as_deref()?, WorkloadKind::Pod.name());
    Some(Workload { kind: kind.into(), name: name.into(), derived: owner.kind != kind, ..owner.clone() })
}

impl WorkloadEdit {
    /// `workload` has the labels of one of its pods.
    fn change(&self, workload: Workload, selector: &Labels, target: &TargetPort) -> Option<Change> {
        match self {
            Self::Delete => Some(Change::Deleted(workload)),
            Self::ScaleToZero => Some(Change::ScaledToZero(workload)),
            Self::Template { old, new, recreates_pods } => match workload.relabelled(&old.labels, &new.labels) {
                after if !after.is_selected_by(selector) => Some(Change::Relabelled(workload)),
                _ if Workload::lose_target([target; 2], [&[old], &[new]]) => Some(Change::TargetPort(target.clone())),
                after => recreates_pods.then_some(Change::Restarted(after)),
            },
        }
    }
}

impl ServingPods {
    /// Whether an update can send calls to other pods or ports. Without a selector, the endpoints stay as they are.
    pub fn is_rerouted_by(&self, new: &Service) -> bool {
        let is_moved = |old: &Port| new.port(old.number).is_some_and(|new| new.target != old.target);
        !new.selector.is_empty() && (new.selector != self.service.selector || self.service.ports.iter().any(is_moved))
    }

    fn service_change(&self, new: &Service, old: &Port) -> Option<Change> {
        // ExternalName Services are not judged.
        let Some(port) = new.port(old.number) else { return (!new.external).then_some(Change::PortRemoved) };
        let next = Vec::from_iter(self.selected_next.as_ref().filter(|_| !new.external)?);
        match next.is_empty() {
            true => (new.selector != self.service.selector).then(|| Change::Selector(new.selector.clone())),
            false => (port.target != old.target && Workload::lose_target([&old.target, &port.target], [&next; 2]))
                .then(|| Change::TargetPort(port.target.clone())),
        }
    }
}

/// How the user names of Kubernetes' own parts begin. They would only try a rejected write again and again.
pub const CLUSTER_CONTROLLERS: [&str; 3] = ["system:kube-", "system:node:", "system:serviceaccount:kube-system:"];

pub fn is_cluster_controller(user: &str) -> bool {
    CLUSTER_CONTROLLERS.iter().any(|own| user.starts_with(own))
}

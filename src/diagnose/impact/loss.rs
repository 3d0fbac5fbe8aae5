//! Whether the targets take a backend's Service or all its ready pods, and whether a budget would prevent that.

use std::collections::BTreeSet;

use crate::evidence::live::{Deleted, Maintenance, Owner, Pod};
use crate::evidence::objects::{Budget, Endpoint};
use crate::judge::checks::breaks_reference::Change;
use crate::judge::{Backend, BackendWrite, ServingPods, WorkloadEdit, WorkloadKind, text, what_if};

pub(super) struct Lost<'a> {
    pub backend: &'a Backend,
    /// Another backend, if this one is an ExternalName Service that stays.
    pub serving: Backend,
    pub ready: Vec<&'a Endpoint>,
    /// The deletion of its namespace and of its Service, where those go.
    pub deletions: Vec<Change>,
    /// The controller that stays, of a Service that is deleted.
    pub service_controller: Option<&'a Owner>,
    /// Each ready pod, if they all go. `None` is an endpoint that names no pod, or a pod that could not be read.
    pub pods: Vec<(Option<&'a Pod>, RemovalReason)>,
}

/// Why a pod goes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RemovalReason {
    NodeGoes(String),
    /// The pod, or the owner with this title, is deleted, and the controller of that stays.
    Replaced(String),
    /// With the title of that owner, or of the namespace.
    OwnerDeleted(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Protection {
    /// The backend is lost to a deletion.
    NotEvicted,
    /// It has a pod that a drain leaves running.
    NotDrained,
    /// An endpoint names no pod.
    NoPod,
    Unknown,
    NoBudget,
    /// This budget covers a pod, but is not known to refuse any of the evictions.
    Allows(String),
    Refuses(String),
    /// This budget refuses although all its pods are healthy, so a drain never ends.
    NeverAllows(String),
    /// These all cover one pod, which the API server therefore never evicts.
    Overlap(Vec<String>),
}

impl<'a> Lost<'a> {
    pub fn find(maintenance: &'a Maintenance, backend: &'a Backend) -> Option<Self> {
        let own = Self::through(maintenance, backend, backend.clone());
        own.or_else(|| {
            Self::through(maintenance, backend, Some(maintenance.serving(backend)).filter(|it| it != backend)?)
        })
    }

    fn through(maintenance: &'a Maintenance, backend: &'a Backend, serving: Backend) -> Option<Self> {
        let Maintenance { loader, targets, service_owners, .. } = maintenance;
        let service = &serving.service;
        let owners = service_owners.get(service)?;
        let (deletions, controller) = if targets.namespaces.contains(&service.namespace) {
            (vec![Change::NamespaceDeleted, Change::ServiceDeleted], None)
        } else {
            (
                Vec::from_iter(is_deleted(&owners[0]).then_some(Change::ServiceDeleted)),
                last_deleted(owners).and_then(|it| it.1),
            )
        };
        // A built-in workload may own a Service, but never creates one.
        let service_controller = controller.filter(|owner| owner.workload.is_none());
        let ready: Vec<_> = loader.endpoints_of(&serving).into_iter().flatten().filter(|it| it.ready).collect();
        let (mut writes, mut pods) = (Vec::new(), Vec::new());
        for endpoint in &ready {
            let (name, pod) =
                (endpoint.name.clone(), maintenance.pods.get(&(service.namespace.clone(), endpoint.name.clone())));
            let Some(fate) = fate(maintenance, &service.namespace, endpoint, pod) else { continue };
            writes.push(match fate {
                RemovalReason::NodeGoes(_) => BackendWrite::Eviction { pod: name },
                _ => BackendWrite::Workload { kind: WorkloadKind::Pod, name, edit: WorkloadEdit::Delete },
            });
            pods.push((pod, fate));
        }
        let live = loader.evidence.service(service).present()?.clone();
        let live = ServingPods::new(service.clone(), live, ready.iter().filter_map(|it| it.ready_pod()).collect());
        if what_if::loss(&live, serving.port, &writes).is_none() {
            pods.clear();
        }
        (!deletions.is_empty() || !pods.is_empty()).then_some(Self {
            backend,
            serving,
            ready,
            deletions,
            service_controller,
            pods,
        })
    }

    /// Whether a controller tries to bring it back.
    pub fn is_replaced(&self) -> bool {
        (self.deletions.is_empty() || self.service_controller.is_some())
            && (self.pods.is_empty()
                || self.pods.iter().any(|(_, fate)| !matches!(fate, RemovalReason::OwnerDeleted(_))))
    }

    pub fn cause(&self) -> String {
        match self.serving == *self.backend {
            true => self.own_cause(),
            false => format!("it is an ExternalName for Service {}: {}", self.serving.service, self.own_cause()),
        }
    }

    fn own_cause(&self) -> String {
        match self.deletions.first() {
            Some(Change::NamespaceDeleted) => return "its namespace would be deleted".into(),
            Some(_) => return "the Service would be deleted".into(),
            None => {}
        }
        let titles = self.pods.iter().map(|(_, fate)| match fate {
            RemovalReason::NodeGoes(title) | RemovalReason::Replaced(title) | RemovalReason::OwnerDeleted(title) => {
                title.as_str()
            }
        });
        let titles = Vec::from_iter(BTreeSet::from_iter(titles)).join(", ");
        match self.pods.len() {
            1 => format!("its only ready pod would go with {titles}"),
            count => format!("all {count} of its ready pods would go with {titles}"),
        }
    }

    pub fn has_only_pods(&self) -> bool {
        self.ready.iter().all(|endpoint| endpoint.is_pod)
    }

    pub fn protection(&self, maintenance: &Maintenance) -> Protection {
        let on_nodes = self.pods.iter().filter(|(_, fate)| matches!(fate, RemovalReason::NodeGoes(_)));
        let Some(evicted) = on_nodes.map(|(pod, _)| *pod).collect::<Option<Vec<_>>>() else {
            return if self.has_only_pods() { Protection::Unknown } else { Protection::NoPod };
        };
        if evicted.is_empty() || !self.deletions.is_empty() {
            return Protection::NotEvicted;
        }
        if evicted.iter().filter_map(|pod| pod.owners.get(1)).any(|owner| matches!(&*owner.kind, "DaemonSet" | "Node"))
        {
            return Protection::NotDrained;
        }
        let Some(budgets) = maintenance.budgets.get(&self.serving.service.namespace) else {
            return Protection::Unknown;
        };
        let over = |pod: &&Pod| {
            Vec::from_iter(budgets.iter().filter(|it| it.covers(&pod.workload.labels)).map(|it| it.name.clone()))
        };
        if let Some(names) = evicted.iter().map(over).find(|names| names.len() > 1) {
            return Protection::Overlap(names);
        }
        let covered = |budget: &Budget| evicted.iter().filter(|pod| budget.covers(&pod.workload.labels)).count();
        let mut covering = budgets.iter().filter(|budget| covered(budget) > 0);
        match covering.clone().find(|budget| budget.allowed.is_some_and(|allowed| allowed < covered(budget))) {
            Some(budget) if budget.never_allows_any => Protection::NeverAllows(budget.name.clone()),
            Some(budget) => Protection::Refuses(budget.name.clone()),
            None if covering.clone().any(|budget| budget.allowed.is_none()) => Protection::Unknown,
            None => covering.next().map_or(Protection::NoBudget, |budget| Protection::Allows(budget.name.clone())),
        }
    }
}

pub(super) fn is_deleted(object: &Owner) -> bool {
    object.deleted == Deleted::Yes
}

/// Of an object that is deleted: the highest of it and its owners that goes, and the controller of that, which stays.
fn last_deleted(owners: &[Owner]) -> Option<(&Owner, Option<&Owner>)> {
    let count = owners.iter().take_while(|owner| is_deleted(owner)).count();
    Some((owners[..count].last()?, owners.get(count).filter(|owner| owner.controls)))
}

/// `None` if it stays.
fn fate(maintenance: &Maintenance, namespace: &str, endpoint: &Endpoint, pod: Option<&Pod>) -> Option<RemovalReason> {
    let targets = &maintenance.targets;
    if endpoint.is_pod && targets.namespaces.contains(namespace) {
        return Some(RemovalReason::OwnerDeleted(format!("Namespace {namespace}")));
    }
    let owners = pod.map_or(&[][..], |pod| &pod.owners);
    match last_deleted(owners) {
        Some((deleted, Some(_))) => Some(RemovalReason::Replaced(deleted.title())),
        Some((deleted, None)) => Some(RemovalReason::OwnerDeleted(deleted.title())),
        None => {
            let node = endpoint.node.as_ref().filter(|node| targets.nodes.contains(*node))?;
            Some(RemovalReason::NodeGoes(format!("Node {}", text::name(node))))
        }
    }
}

//! Whether the targets take a backend's Service or all its ready pods, and whether a budget would prevent that.

use std::collections::BTreeSet;

use crate::evidence::live::{Maintenance, Pod};
use crate::evidence::objects::{Budget, Endpoint};
use crate::judge::checks::breaks_reference::Change;
use crate::judge::{Backend, text};

pub(super) struct Lost<'a> {
    pub backend: &'a Backend,
    pub ready: Vec<&'a Endpoint>,
    /// The deletion of its namespace and of its Service, where those go.
    pub deletions: Vec<Change>,
    /// Each ready pod, if they all go. `None` is a pod that could not be read.
    pub pods: Vec<(Option<&'a Pod>, Fate)>,
}

/// Why a pod goes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fate {
    NodeGoes(String),
    /// Its controller stays.
    PodDeleted(String),
    /// With the title of that owner, or of the namespace.
    OwnerDeleted(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Protection {
    /// The backend is lost to a deletion, or its pods are of a kind that a drain does not evict.
    NotEvicted,
    Unknown,
    NoBudget,
    /// This budget covers a pod, but is not known to refuse any of the evictions.
    Allows(String),
    Refuses(String),
}

impl<'a> Lost<'a> {
    pub fn find(maintenance: &'a Maintenance, backend: &'a Backend) -> Option<Self> {
        let Maintenance { loader, targets, service_owners, .. } = maintenance;
        let service = &backend.service;
        loader.evidence.service(service).present()?;
        let deletions = if targets.namespaces.contains(&service.namespace) {
            vec![Change::NamespaceDeleted, Change::ServiceDeleted]
        } else {
            let is_deleted = service_owners.get(service).into_iter().flatten().any(|owner| targets.include(owner));
            Vec::from_iter(is_deleted.then_some(Change::ServiceDeleted))
        };
        let ready: Vec<_> = loader.endpoints_of(backend).into_iter().flatten().filter(|it| it.ready).collect();
        let fates = ready.iter().map(|endpoint| {
            let pod = maintenance.pods.get(&(service.namespace.clone(), endpoint.name.clone()));
            Some((pod, fate(maintenance, &service.namespace, endpoint, pod)?))
        });
        let pods = fates.collect::<Option<Vec<_>>>().unwrap_or_default();
        (!deletions.is_empty() || !pods.is_empty()).then_some(Self { backend, ready, deletions, pods })
    }

    /// Whether a controller tries to bring it back.
    pub fn is_replaced(&self) -> bool {
        self.deletions.is_empty() && self.pods.iter().any(|(_, fate)| !matches!(fate, Fate::OwnerDeleted(_)))
    }

    pub fn cause(&self) -> String {
        match self.deletions.first() {
            Some(Change::NamespaceDeleted) => return "its namespace would be deleted".into(),
            Some(_) => return "the Service would be deleted".into(),
            None => {}
        }
        let titles = self.pods.iter().map(|(_, fate)| match fate {
            Fate::NodeGoes(title) | Fate::PodDeleted(title) | Fate::OwnerDeleted(title) => title.as_str(),
        });
        let titles = Vec::from_iter(BTreeSet::from_iter(titles)).join(", ");
        match self.pods.len() {
            1 => format!("its only ready pod would go with {titles}"),
            count => format!("all {count} of its ready pods would go with {titles}"),
        }
    }

    pub fn protection(&self, maintenance: &Maintenance) -> Protection {
        let on_nodes = self.pods.iter().filter(|(_, fate)| matches!(fate, Fate::NodeGoes(_)));
        let Some(mut evicted) = on_nodes.map(|(pod, _)| *pod).collect::<Option<Vec<_>>>() else {
            return Protection::Unknown;
        };
        evicted.retain(|pod| pod.owners.get(1).is_none_or(|owner| !matches!(&*owner.kind, "DaemonSet" | "Node")));
        if evicted.is_empty() || !self.deletions.is_empty() {
            return Protection::NotEvicted;
        }
        let Some(budgets) = maintenance.budgets.get(&self.backend.service.namespace) else {
            return Protection::Unknown;
        };
        let covered = |budget: &Budget| evicted.iter().filter(|pod| budget.covers(&pod.workload.labels)).count();
        let mut covering = budgets.iter().filter(|budget| covered(budget) > 0);
        match covering.clone().find(|budget| budget.allowed.is_some_and(|allowed| allowed < covered(budget))) {
            Some(budget) => Protection::Refuses(budget.name.clone()),
            None => covering.next().map_or(Protection::NoBudget, |budget| Protection::Allows(budget.name.clone())),
        }
    }
}

/// `None` if it stays.
fn fate(maintenance: &Maintenance, namespace: &str, endpoint: &Endpoint, pod: Option<&Pod>) -> Option<Fate> {
    let targets = &maintenance.targets;
    if endpoint.is_pod && targets.namespaces.contains(namespace) {
        return Some(Fate::OwnerDeleted(format!("Namespace {namespace}")));
    }
    let owners = pod.map_or(&[][..], |pod| &pod.owners);
    match owners.iter().rposition(|owner| targets.include(owner)) {
        Some(0) if owners.len() > 1 => Some(Fate::PodDeleted(owners[0].title())),
        Some(place) => Some(Fate::OwnerDeleted(owners[place].title())),
        None => {
            let node = endpoint.node.as_ref().filter(|node| targets.nodes.contains(*node))?;
            Some(Fate::NodeGoes(format!("Node {}", text::name(node))))
        }
    }
}

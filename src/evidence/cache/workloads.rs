//! The Deployments, StatefulSets and DaemonSets of the cluster. Only self-repair watches them.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use serde::Deserialize;

use super::View;
use crate::cluster::{Api, Collection, Health, Meta, Object, Only, Synced, Table};
use crate::evidence::objects::WorkloadObject;
use crate::judge::{Evidence, Known, Workload, WorkloadKind, Workloads};

const KINDS: [WorkloadKind; 3] = [WorkloadKind::Deployment, WorkloadKind::StatefulSet, WorkloadKind::DaemonSet];

#[derive(Default)]
pub struct WorkloadCache(RwLock<[Synced<ByName>; KINDS.len()]>);

#[derive(Clone, Debug, Deserialize)]
struct Watched {
    metadata: Meta,
    #[serde(flatten)]
    rest: WorkloadObject,
}

impl Object for Watched {
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// By namespace and name.
#[derive(Default)]
struct ByName(BTreeMap<(String, String), Workload>);

impl Table for ByName {
    type Object = (WorkloadKind, Watched);
    type Effect = Workload;

    fn put(
        &mut self,
        (kind, Watched { metadata: Meta { namespace, name, .. }, rest }): Self::Object,
    ) -> Option<Workload> {
        let workload = Workload { namespace: namespace.clone(), name: name.clone(), ..rest.workload(kind.name())? };
        self.0.insert((namespace, name), workload)
    }

    fn remove(&mut self, (_, Watched { metadata, .. }): Self::Object) -> Option<Workload> {
        self.0.remove(&(metadata.namespace, metadata.name))
    }
}

impl WorkloadCache {
    pub async fn follow(self: Arc<Self>, api: Api) {
        let watches = KINDS.into_iter().enumerate().map(|(place, kind)| {
            let (cache, collection) = (&self, Collection::new("apps/v1", kind.plural()));
            api.watch(collection, Only::All, move |change| _ = cache.0.write()[place].fold(change.map(|it| (kind, it))))
        });
        futures::future::join_all(watches).await;
    }

    /// With the selectors, and the workloads of each referenced namespace. `None` while a watch may be behind.
    pub fn evidence(&self, view: &View) -> Option<Evidence> {
        let tables = self.0.read();
        if view.health() != Health::Current || tables.iter().any(|table| table.health != Health::Current) {
            return None;
        }
        let mut evidence = view.all_evidence();
        for (name, service) in &mut evidence.services {
            if let (Known::Present(service), Some(row)) = (service, view.services.table.0.get(&*name.key())) {
                service.selector = row.selector();
            }
        }
        for namespace in evidence.namespaces_created.keys() {
            let from_here = tables.iter().map(|it| it.table.0.range((namespace.clone(), String::new())..));
            let here = from_here.flat_map(|rows| rows.take_while(|((own, _), _)| own == namespace));
            evidence.workloads.insert(namespace.clone(), Workloads::from_iter(here.map(|(_, it)| it.clone())));
            if view.namespace_is_being_deleted(namespace) {
                evidence.namespaces_being_deleted.insert(namespace.clone());
            }
        }
        Some(evidence)
    }
}

//! Looking for the workload of a backend that seems gone, in case it was applied to the wrong namespace.

use std::collections::{BTreeMap, BTreeSet};

use kube::api::ListParams;

use super::workloads::CONTROLLERS;
use super::{Candidates, Loader, each};
use crate::cluster::{Api, Collection};
use crate::evidence::objects::{ServiceObject, WorkloadObject};
use crate::judge::*;

impl Loader {
    /// This lists the whole cluster's workloads, but only if a backend would otherwise count as gone.
    pub(super) async fn read_other_namespaces(&mut self, api: &Api, candidates: Candidates<'_>) {
        if !candidates.near_misses || candidates.only.is_some() {
            return;
        }
        let backends = self.evidence.references().map(|(_, reference)| &reference.backend);
        let gone: Vec<_> = BTreeSet::from_iter(backends.filter(|backend| self.seems_gone(backend)))
            .into_iter()
            .map(|backend| (backend.clone(), self.evidence.service(&backend.service).present().cloned()))
            .collect();
        if gone.is_empty() {
            return;
        }
        let mut fitting = BTreeMap::<_, Vec<_>>::new();
        for (kind, plural) in CONTROLLERS {
            let keep = |object: WorkloadObject| {
                let Some(workload) = object.workload(kind) else { return };
                for one in
                    gone.iter().filter(|(to, service)| may_be_misplaced(&to.service, service.as_ref(), &workload))
                {
                    fitting.entry(workload.namespace.clone()).or_default().push((one, workload.clone()));
                }
            };
            let from = Collection::new("apps/v1", plural);
            let listed = api.pages(&from, ListParams::default().limit(from.page_size()), keep).await;
            if self.note_unless_forbidden(&from, listed).is_none() {
                for (backend, _) in &gone {
                    let lists = self.evidence.not_searched.entry(backend.service.clone()).or_default();
                    lists.insert("the workloads of other namespaces".into());
                }
            }
        }
        let services = |namespace: &String| Collection::services().within(namespace);
        let lists = each(fitting, async |(namespace, _)| api.list::<ServiceObject>(&services(namespace), None).await);
        for ((namespace, pairs), list) in lists.await {
            let own = self.note_unless_forbidden(&services(&namespace), list).unwrap_or_default();
            let own: Vec<_> = own.iter().map(ServiceObject::service).collect();
            for ((backend, service), workload) in pairs {
                if !has_its_own_service(&workload, &own, backend.port, service.as_ref()) {
                    let backing = if service.is_some() { Backing::InOtherNamespace } else { Backing::LeftBehind };
                    self.evidence.backings.insert(backend.service.clone(), backing((&workload).into()));
                }
            }
        }
    }

    fn seems_gone(&self, backend: &Backend) -> bool {
        // It has no time if it is being deleted, and then nothing can come back.
        let has_namespace = self.evidence.namespaces_created.contains_key(&backend.service.namespace);
        !self.evidence.near_misses.contains_key(backend)
            && match self.evidence.backings.get(&backend.service) {
                Some(Backing::NoNamespace(_)) => true,
                Some(Backing::Gone) => has_namespace,
                None => has_namespace && *self.evidence.service(&backend.service) == Known::Missing,
                Some(_) => false,
            }
    }
}

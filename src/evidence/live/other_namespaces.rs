//! Looking for the workload of a Service that selects nothing, in case it was applied to the wrong namespace.

use std::collections::BTreeMap;

use kube::api::ListParams;

use super::workloads::CONTROLLERS;
use super::{Candidates, Loader, each};
use crate::cluster::{Api, Collection};
use crate::evidence::objects::{ServiceObject, WorkloadObject};
use crate::judge::*;

impl Loader {
    /// This lists the whole cluster's workloads, but only if a backend would otherwise count as gone.
    pub(super) async fn read_other_namespaces(&mut self, api: &Api, candidates: Candidates<'_>) {
        let gone = self.evidence.backings.iter().filter(|(_, backing)| **backing == Backing::Gone);
        let gone: Vec<_> = gone
            .filter(|(name, _)| self.evidence.namespaces_created.contains_key(&name.namespace))
            .filter_map(|(name, _)| Some((name.clone(), self.evidence.service(name).present()?.clone())))
            .filter(|(_, service)| has_distinctive_selector(service))
            .collect();
        if gone.is_empty() || !candidates.near_misses || candidates.only.is_some() {
            return;
        }
        let mut fitting = BTreeMap::<_, Vec<_>>::new();
        for (kind, plural) in CONTROLLERS {
            let keep = |object: WorkloadObject| {
                let fits = |one: &Workload| gone.iter().any(|(_, service)| one.is_selected_by(&service.selector));
                if let Some(workload) = object.workload(kind).filter(fits) {
                    fitting.entry(workload.namespace.clone()).or_default().push(workload);
                }
            };
            let from = Collection::new("apps/v1", plural);
            let listed = api.pages(&from, ListParams::default().limit(from.page_size()), keep).await;
            self.note_unless_forbidden(&from, listed);
        }
        let services = |namespace: &String| Collection::services().within(namespace);
        let lists = each(fitting, async |(namespace, _)| api.list::<ServiceObject>(&services(namespace), None).await);
        for ((namespace, mut workloads), list) in lists.await {
            let own = self.note_unless_forbidden(&services(&namespace), list).unwrap_or_default();
            // One with a Service of its own is another installation.
            let own: Vec<_> = own.iter().map(ServiceObject::service).collect();
            workloads.retain(|workload| !own.iter().any(|service| workload.is_selected_by(&service.selector)));
            for (name, service) in &gone {
                if let Some(workload) = workloads.iter().find(|one| one.is_selected_by(&service.selector)) {
                    self.evidence.backings.insert(name.clone(), Backing::InOtherNamespace(workload.into()));
                }
            }
        }
    }
}

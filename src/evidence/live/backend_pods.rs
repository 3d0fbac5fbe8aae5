//! Reading the pods that serve the backends, and the disruption budgets around them.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;

use super::owners::Owner;
use super::ownership::Ownership;
use super::wire::Both;
use super::{Loader, each};
use crate::cluster::{Api, Collection};
use crate::evidence::objects::{Budget, BudgetObject, Endpoint, Placement, WorkloadObject};
use crate::judge::{Backend, Known, ServiceName, Workload};

#[derive(Clone, Debug)]
pub struct Pod {
    pub workload: Workload,
    pub placement: Placement,
    /// The pod itself, and then its owners. Only `impact` fills it in.
    pub owners: Vec<Owner>,
    pub(super) ownership: Ownership,
}

#[derive(Deserialize)]
struct Placed {
    spec: Placement,
}

/// By namespace and name.
pub type Pods = HashMap<(String, String), Pod>;

impl Loader {
    /// Each pod once, in order of name. `None` if they are unknown, as those of an ExternalName Service are.
    pub fn endpoints_of(&self, backend: &Backend) -> Option<Vec<&Endpoint>> {
        let port = match self.evidence.service(&backend.service) {
            Known::Present(service) if !service.external => service.port(backend.port),
            Known::Missing => None,
            _ => return None,
        };
        let Some(port) = port else { return Some(Vec::new()) };
        let all = self.endpoints.get(&backend.service)?;
        let mut serving: Vec<_> = all.iter().filter(|endpoint| endpoint.ports.contains(&port.name)).collect();
        serving.sort_by_key(|endpoint| (&endpoint.name, !endpoint.ready));
        serving.dedup_by_key(|endpoint| &endpoint.name);
        Some(serving)
    }

    /// The pods that are endpoints of these Services.
    pub async fn read_pods(&mut self, api: &Api, mut services: BTreeSet<ServiceName>) -> Pods {
        services.retain(|name| self.endpoints.get(name).is_some_and(|all| all.iter().any(|one| one.is_pod)));
        let services = services.iter().filter_map(|name| Some((name, self.evidence.service(name).present()?.clone())));
        let lists = each(Vec::from_iter(services), async |(name, service)| {
            api.pods::<Both<Both<WorkloadObject, Placed>, Ownership>>(&name.namespace, service).await
        });
        let mut pods = Pods::new();
        for ((name, service), list) in lists.await {
            let Some(list) = self.note(|| format!("list the pods of Service {name}"), list) else { continue };
            let serving: BTreeSet<_> = self.endpoints[name].iter().map(|endpoint| &endpoint.name).collect();
            for Both(Both(object, placed), ownership) in list {
                let Some(workload) = object.workload("Pod").filter(|pod| serving.contains(&pod.name)) else { continue };
                let key = (name.namespace.clone(), workload.name.clone());
                pods.insert(key, Pod { workload, placement: placed.spec, owners: Vec::new(), ownership });
            }
            // A pod that has gone since the EndpointSlice was written must not pass for one that stays.
            if let Some(endpoints) = self.endpoints.get_mut(name).filter(|_| !service.selector.is_empty()) {
                endpoints.retain(|it| !it.is_pod || pods.contains_key(&(name.namespace.clone(), it.name.clone())));
            }
        }
        pods
    }

    /// By namespace. It leaves out one whose list failed.
    pub async fn read_budgets(&mut self, api: &Api, namespaces: BTreeSet<String>) -> HashMap<String, Vec<Budget>> {
        let collection = |namespace: &str| Collection::new("policy/v1", "poddisruptionbudgets").within(namespace);
        let lists = each(namespaces, async |name| api.list::<BudgetObject>(&collection(name), None).await).await;
        let read = lists.into_iter().filter_map(|(namespace, list)| {
            let objects = self.note(|| format!("list {}", collection(&namespace)), list)?;
            Some((namespace, objects.into_iter().filter_map(BudgetObject::budget).collect()))
        });
        read.collect()
    }
}

//! What `list -o wide` reads beyond the Services and their endpoints.

use std::collections::HashMap;

use super::{FailedRead, Loader, Pods};
use crate::cluster::{Api, CallCounters};
use crate::evidence::objects::Budget;
use crate::judge::Backend;

pub struct Details {
    /// By namespace.
    budgets: HashMap<String, Vec<Budget>>,
    /// Only of the namespaces that have a budget.
    pods: Pods,
    /// Few roles may read them, so a failure here is not among the loader's.
    pub counters: Result<CallCounters, FailedRead>,
}

impl Details {
    /// Needs [`Loader::gather`] first.
    pub async fn read(api: &Api, loader: &mut Loader) -> Self {
        let mut services = loader.services();
        services.retain(|name| loader.endpoints.contains_key(name));
        let budgets = loader.read_budgets(api, services.iter().map(|name| name.namespace.clone()).collect()).await;
        services.retain(|name| budgets.get(&name.namespace).is_some_and(|all| !all.is_empty()));
        let pods = loader.read_pods(api, services).await;
        let counters = api.call_counters().await.map_err(|error| FailedRead { request: "get /metrics".into(), error });
        Self { budgets, pods, counters }
    }

    /// Those that cover one of its pods. `None` if that is not known.
    pub fn budgets_of(&self, loader: &Loader, backend: &Backend) -> Option<Vec<Budget>> {
        let (namespace, mut endpoints) = (&backend.service.namespace, loader.endpoints_of(backend)?);
        endpoints.retain(|endpoint| endpoint.is_pod);
        if endpoints.is_empty() || self.budgets.get(namespace)?.is_empty() {
            return Some(Vec::new());
        }
        let pods =
            Vec::from_iter(endpoints.iter().filter_map(|it| self.pods.get(&(namespace.clone(), it.name.clone()))));
        let covering =
            self.budgets[namespace].iter().filter(|it| pods.iter().any(|pod| it.covers(&pod.workload.labels)));
        (!pods.is_empty()).then(|| covering.cloned().collect())
    }
}

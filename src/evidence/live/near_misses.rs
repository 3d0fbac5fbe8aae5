//! Looking for the Service that a reference to a missing one meant.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use super::Loader;
use crate::cluster::{Api, Collection};
use crate::evidence::objects::ServiceObject;
use crate::judge::{Known, NearMisses, ServiceName};

/// The Services among which near misses are looked for.
#[derive(Clone, Copy)]
pub enum Candidates<'a> {
    /// This lists every Service, but only if one is missing.
    All,
    Only(&'a BTreeSet<&'a ServiceName>),
}

impl Loader {
    pub(super) async fn read_near_misses(&mut self, api: &Api, candidates: Candidates<'_>) {
        let backends = self.evidence.references().map(|(_, reference)| &reference.backend);
        let missing: BTreeSet<_> =
            backends.filter(|backend| *self.evidence.service(&backend.service) == Known::Missing).cloned().collect();
        if missing.is_empty() {
            return;
        }
        let list = match candidates {
            Candidates::All => api.list::<ServiceObject>(&Collection::services(), None).await,
            Candidates::Only(names) => {
                let found = try_join_all(names.iter().map(|name| api.service_object(name))).await;
                found.map(|found| found.into_iter().flatten().collect())
            }
        };
        let mut objects =
            self.note(|| "list services, to find what a missing one meant".into(), list).unwrap_or_default();
        let services: Vec<_> = objects.iter().map(|object| (object.name(), object.service())).collect();
        for backend in missing {
            let found = NearMisses::find(&backend, services.iter().map(|(name, service)| (name, service)));
            self.evidence.near_misses.extend(found.map(|found| (backend, found)));
        }
        let near: BTreeSet<_> = self.evidence.near_misses.values().flat_map(|found| &found.services).collect();
        objects.retain(|object| near.contains(&object.name()));
        self.read_endpoints(api, &objects).await;
    }
}

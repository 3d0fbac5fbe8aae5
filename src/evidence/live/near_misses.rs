//! Looking for the Service that a reference to a missing one meant.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use super::Loader;
use crate::cluster::{Api, Collection};
use crate::evidence::objects::ServiceObject;
use crate::judge::{Known, NearMisses, ServiceName};

/// How far to look for what a backend that seems gone may really be.
#[derive(Clone, Copy)]
pub struct Candidates<'a> {
    /// If not, what only resembles it is passed over.
    pub near_misses: bool,
    /// For a second look, which must be cheap: only these Services, and no custom resources.
    pub only: Option<&'a BTreeSet<&'a ServiceName>>,
}

impl Candidates<'_> {
    /// This lists every Service, but only if one is missing.
    pub const ALL: Self = Self { near_misses: true, only: None };
}

impl Loader {
    pub(super) async fn read_near_misses(&mut self, api: &Api, candidates: Candidates<'_>) {
        let backends = self.evidence.references().map(|(_, reference)| &reference.backend);
        let missing: BTreeSet<_> =
            backends.filter(|backend| *self.evidence.service(&backend.service) == Known::Missing).cloned().collect();
        if missing.is_empty() || !candidates.near_misses {
            return;
        }
        let list = match candidates.only {
            None => api.list::<ServiceObject>(&Collection::services(), None).await,
            Some(names) => {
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

//! The evidence for judging one write to a backend.

use std::sync::Arc;

use futures::future::try_join_all;

use super::Cached;
use crate::cluster::{Api, Collection, Error};
use crate::evidence::objects::Labelled;
use crate::judge::{BackendWrite, Evidence, Known, ServingPods};

#[derive(Clone)]
pub struct WriteEvidence {
    pub serving: Vec<Arc<ServingPods>>,
    pub evidence: Evidence,
}

impl WriteEvidence {
    pub fn new(serving: Vec<Arc<ServingPods>>) -> Self {
        let services = serving.iter().map(|it| (it.name.clone(), Known::Present(it.service.clone()))).collect();
        Self { serving, evidence: Evidence { services, ..Evidence::default() } }
    }

    /// Reads these Services and referring objects anew, and leaves out those that are gone.
    pub async fn read(
        api: &Api,
        known: &[Arc<ServingPods>],
        referrers: &[Cached],
        namespace: &str,
        write: &BackendWrite,
    ) -> Result<Self, Error> {
        let namespaces = Collection::namespaces();
        let (serving, referrers, around) = tokio::try_join!(
            try_join_all(known.iter().map(|it| ServingPods::read_for(api, &it.name, write))),
            try_join_all(referrers.iter().map(|it| api.referrer(it.referrer.kind, &it.referrer.name))),
            api.get::<Labelled>(&namespaces, namespace),
        )?;
        let mut facts = Self::new(serving.into_iter().flatten().map(Arc::new).collect());
        facts.evidence.referrers.extend(referrers.into_iter().flatten());
        facts.evidence.namespace_labels.extend(around.map(|it| (namespace.into(), it.metadata.labels)));
        Ok(facts)
    }

    pub fn with_cached(mut self, referrers: &[Cached]) -> Self {
        self.evidence.referrers.extend(referrers.iter().map(|cached| cached.referrer.clone()));
        self
    }
}

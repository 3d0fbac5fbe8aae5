//! Keeps the `caBundle` ahead of the certificate being served.
//!
//! Replicas learn of a new CA at different times. So each adds the CAs that it needs and leaves the others in, until
//! the bundle has been quiet for the overlap.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::ByteString;
use kube::api::Patch;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::Served;
use super::identity::{self, Der, Identity};
use crate::cluster::{Api, Collection};
use crate::guard::Configuration;
use crate::guard::reconcile::{Reconciler, Requeue, on_change, on_change_of};
use crate::judge::Kind;

/// Time for every API server to load a new bundle, and for the fence to get its copy.
pub const SETTLE: Duration = Duration::from_secs(2);
/// Keeps the bundle small however often the CA is replaced.
const MAX_OLD: usize = 8;

pub async fn run(api: &Api, name: &str, overlap: Duration, wanted: watch::Receiver<Option<Identity>>, served: &Served) {
    let mut changes = wanted.clone();
    if served.get().is_some_and(|identity| identity.authorities.is_empty()) {
        while changes.changed().await.is_ok() {
            changes.borrow().iter().for_each(|identity| served.set(identity));
        }
        return;
    }
    let triggers = [on_change(changes), on_change_of(api.clone(), Collection::of(Kind::Validating), name.into())];
    CaBundle { api, name, overlap, wanted, served, seen: Vec::new(), since: Instant::now() }.run(triggers).await;
}

/// The CAs in a webhook's `caBundle`.
fn trusted(webhook: &Value) -> Vec<Der> {
    let bundle = ByteString::deserialize(&webhook["clientConfig"]["caBundle"]).unwrap_or_default();
    Der::pem_slice_iter(&bundle.0).map_while(Result::ok).collect()
}

struct CaBundle<'a> {
    api: &'a Api,
    name: &'a str,
    overlap: Duration,
    wanted: watch::Receiver<Option<Identity>>,
    served: &'a Served,
    /// Each webhook's bundle, and since when they have been so.
    seen: Vec<Vec<Der>>,
    since: Instant,
}

impl Reconciler for CaBundle<'_> {
    const JOB: &'static str = "keep the caBundle of undangle's webhooks";

    async fn reconcile(&mut self) -> anyhow::Result<Requeue> {
        let Some(wanted) = self.wanted.borrow().clone() else { return Ok(Requeue::OnChange) };
        let now = Timestamp::now();
        // A certificate that still works, from a CA that is on its way out.
        let outgoing = self.served.get().filter(|old| old.authorities != wanted.authorities && now < old.life.until);
        if outgoing.is_none() && self.served.get().is_some() {
            self.served.set(&wanted);
        }
        let found: Option<Configuration> = self.api.get(&Collection::of(Kind::Validating), self.name).await?;
        let Some(configuration) = found else {
            self.served.set(&wanted);
            return Ok(Requeue::OnChange);
        };
        let bundles: Vec<_> = configuration.webhooks.iter().map(trusted).collect();
        if bundles != self.seen {
            (self.seen, self.since) = (bundles, Instant::now());
        }
        let quiet = self.since.elapsed();

        let needed = distinct(wanted.authorities.iter().chain(outgoing.iter().flat_map(|old| &old.authorities)));
        let others = distinct(self.seen.iter().flatten().filter(|ca| !needed.contains(ca)));
        if !self.seen.iter().all(|bundle| needed.iter().all(|ca| bundle.contains(ca))) {
            let valid = others.into_iter().filter(|ca| identity::life(ca).is_ok_and(|life| now < life.until));
            return self.write(&configuration, needed.into_iter().chain(valid.take(MAX_OLD)).collect()).await;
        }
        if outgoing.is_some() {
            if quiet >= SETTLE {
                self.served.set(&wanted);
            }
            return Ok(Requeue::After(SETTLE.saturating_sub(quiet)));
        }
        self.served.set(&wanted);
        match self.overlap.checked_sub(quiet) {
            _ if others.is_empty() => Ok(Requeue::OnChange),
            Some(delay) => Ok(Requeue::After(delay)),
            None => self.write(&configuration, needed).await,
        }
    }
}

impl CaBundle<'_> {
    /// Touches no field but the bundles, so that whoever applies the manifests keeps all of theirs.
    async fn write(&self, configuration: &Configuration, bundle: Vec<Der>) -> anyhow::Result<Requeue> {
        let config = json!({"caBundle": ByteString(identity::to_pem(&bundle).into())});
        let with_bundle = |webhook: &Value| json!({"name": webhook["name"], "clientConfig": config});
        let webhooks = configuration.webhooks.iter().map(with_bundle).collect();
        configuration.write(self.api, Patch::Strategic, webhooks).await?;
        tracing::info!(authorities = bundle.len(), "wrote the caBundle");
        Ok(Requeue::After(Duration::ZERO))
    }
}

fn distinct<'a>(certificates: impl Iterator<Item = &'a Der>) -> Vec<Der> {
    let mut seen = std::collections::HashSet::new();
    certificates.filter(|certificate| seen.insert(*certificate)).cloned().collect()
}

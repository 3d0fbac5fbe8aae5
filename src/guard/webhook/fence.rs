//! Keeps the fence's rules on the CRDs whose conversion is broken, and on no others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::api::Patch;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cluster::{Api, Error, Health, Store};
use crate::evidence::cache::Cache;
use crate::guard::{Configuration, Leadership};
use crate::judge::checks::conversion_broken;
use crate::judge::{Kind, Known};

const MAX_PAUSE: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(2);
/// The pause after a pass is so many times as long as its computation, so that a storm of changes costs little CPU.
const PAUSE_FACTOR: u32 = 20;

pub struct Fence {
    pub api: Api,
    pub cache: Arc<Cache>,
    pub leadership: Leadership,
    /// undangle's main configuration, whose `clientConfig` the fence copies.
    pub main: Arc<Store<Configuration>>,
    pub fence: Arc<Store<Configuration>>,
    /// False if the check is switched off.
    pub enabled: bool,
}

impl Fence {
    /// It acts on each change at once: until then, the first object of a new CRD can get in.
    pub async fn run(self) {
        let (mut evidence, mut main, mut fence) = (self.cache.changes(), self.main.changes(), self.fence.changes());
        loop {
            self.leadership.acquired().await;
            let began = Instant::now();
            let Some(rules) = self.rules() else {
                // The cache does not signal that a watch has resumed.
                sleep(MAX_PAUSE).await;
                continue;
            };
            let pause = sleep((began.elapsed() * PAUSE_FACTOR).min(MAX_PAUSE));
            if let Err(error) = self.reconcile(rules).await
                && !error.is_conflict()
            {
                tracing::warn!(%error, "cannot change the fence");
                sleep(RETRY).await;
                continue;
            }
            pause.await;
            tokio::select! {
                _ = evidence.changed() => {}
                _ = main.changed() => {}
                _ = fence.changed() => {}
            }
        }
    }

    async fn reconcile(&self, rules: Vec<Value>) -> Result<(), Error> {
        let (Known::Present(main), Known::Present(fence)) = (self.main.single(), self.fence.single()) else {
            return Ok(());
        };
        let Some(model) = main.webhooks.first() else { return Ok(()) };
        let webhook = json!({
            "name": "fence.undangle.dev",
            "clientConfig": model["clientConfig"],
            "rules": rules,
            "matchPolicy": "Exact",
            "failurePolicy": "Ignore",
            "timeoutSeconds": 2,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        });
        let wanted = Vec::from_iter((!rules.is_empty()).then_some(webhook));
        // Only these fields count: the API server adds selectors, and some providers do too.
        let same = |(wanted, found): (&Value, &Value)| {
            wanted.as_object().into_iter().flatten().all(|(field, value)| found[field] == *value)
        };
        if wanted.len() == fence.webhooks.len() && wanted.iter().zip(&fence.webhooks).all(same) {
            return Ok(());
        }
        fence.write(&self.api, Patch::Merge, wanted).await?;
        tracing::info!(groups = rules.len(), "changed the fence");
        Ok(())
    }

    /// `None` while the facts may be behind.
    fn rules(&self) -> Option<Vec<Value>> {
        let view = self.cache.view();
        let crds = view
            .referrers()
            .map(|cached| &cached.referrer)
            .filter(|referrer| self.enabled && referrer.kind == Kind::Crd);
        let broken = crds.filter(|crd| conversion_broken::check(crd, &view.evidence(crd)).is_some());
        let mut groups = BTreeMap::<&str, Vec<&str>>::new();
        for resource in broken.filter_map(|crd| crd.defines.as_ref()) {
            groups.entry(&resource.group).or_default().push(&resource.plural);
        }
        let rule = |(group, resources)| json!({"operations": ["CREATE"], "apiGroups": [group], "apiVersions": ["*"], "resources": resources, "scope": "*"});
        (view.health() == Health::Current).then(|| groups.into_iter().map(rule).collect())
    }
}

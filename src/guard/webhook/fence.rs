//! Keeps the fence's rules on the CRDs whose conversion is broken, and on no others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::api::Patch;
use serde_json::{Value, json};

use super::Configuration;
use crate::cluster::{Api, Collection, Health, Plain, Single, Writing};
use crate::evidence::cache::Cache;
use crate::guard::{Install, Leadership};
use crate::judge::checks::conversion_broken;
use crate::judge::{Kind, Known};

/// How soon a new leader begins, and the longest pause between two passes.
const TICK: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(2);
/// The pause after a pass is so many times as long as its computation, so that a storm of changes costs little CPU.
const PAUSE_FACTOR: u32 = 20;

pub struct Fence {
    pub api: Api,
    pub install: Install,
    pub cache: Arc<Cache>,
    pub leadership: Arc<Leadership>,
    /// undangle's main configuration, whose `clientConfig` the fence copies.
    pub main: Arc<Single<Configuration>>,
    pub fence: Arc<Single<Configuration>>,
    /// False if the check is switched off.
    pub enabled: bool,
}

impl Fence {
    /// It acts on each change at once: until then, the first object of a new CRD can get in.
    pub async fn run(self) {
        let (mut facts, mut main, mut fence) = (self.cache.changes(), self.main.changes(), self.fence.changes());
        loop {
            tokio::select! {
                _ = facts.changed() => {}
                _ = main.changed() => {}
                _ = fence.changed() => {}
                () = tokio::time::sleep(TICK) => {}
            }
            let began = Instant::now();
            let rules = self.leadership.leads().then(|| self.rules()).flatten();
            let pause = tokio::time::sleep((began.elapsed() * PAUSE_FACTOR).min(TICK));
            if let (Some(rules), Known::Present(main), Known::Present(fence)) =
                (rules, self.main.get(), self.fence.get())
            {
                self.reconcile(rules, &main, &fence).await;
            }
            pause.await;
        }
    }

    async fn reconcile(&self, rules: Vec<Value>, main: &Configuration, fence: &Configuration) {
        let Some(model) = main.webhooks.first() else { return };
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
            return;
        }
        let patch = json!({"metadata": {"resourceVersion": fence.metadata.resource_version}, "webhooks": wanted});
        let (configurations, patch) = (Collection::of(Kind::Validating), Patch::Merge(patch));
        match self.api.patch::<Plain>(&configurations, &self.install.fence(), &patch, Writing::default()).await {
            Ok(_) => tracing::info!(groups = rules.len(), "changed the fence"),
            Err(error) if error.is_conflict() => {}
            Err(error) => {
                tracing::warn!(%error, "cannot change the fence");
                tokio::time::sleep(RETRY).await;
            }
        }
    }

    /// `None` while the facts may be behind.
    fn rules(&self) -> Option<Vec<Value>> {
        let view = self.cache.view();
        let crds = view
            .referrers()
            .map(|cached| &cached.referrer)
            .filter(|referrer| self.enabled && referrer.kind == Kind::Crd);
        let broken = crds.filter(|crd| conversion_broken::check(crd, &view.facts(crd)).is_some());
        let mut groups = BTreeMap::<&str, Vec<&str>>::new();
        for resource in broken.filter_map(|crd| crd.defines.as_ref()) {
            groups.entry(&resource.group).or_default().push(&resource.plural);
        }
        let rule = |(group, resources)| json!({"operations": ["CREATE"], "apiGroups": [group], "apiVersions": ["*"], "resources": resources, "scope": "*"});
        (view.health() == Health::Current).then(|| groups.into_iter().map(rule).collect())
    }
}

//! Keeps the fence's rules on the CRDs whose conversion is broken, and on no others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kube::api::Patch;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::{Api, Cache, Change, Collection, Health, Install, Leadership, Only, Writing};
use crate::judge::Kind;
use crate::judge::checks::conversion_broken;
use crate::objects::{Meta, Object, Plain, nullable};

const TICK: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Deserialize)]
struct Configuration {
    metadata: Meta,
    #[serde(default, deserialize_with = "nullable")]
    webhooks: Vec<Value>,
}

impl Object for Configuration {
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

type Slot = Mutex<Option<Arc<Configuration>>>;

pub struct Fence {
    pub api: Api,
    pub install: Install,
    pub cache: Arc<Cache>,
    pub leadership: Arc<Leadership>,
    /// False if the check is switched off.
    pub enabled: bool,
}

impl Fence {
    pub async fn run(self) {
        let (main, fence) = (Slot::default(), Slot::default());
        let keep = async {
            loop {
                tokio::time::sleep(TICK).await;
                let both = main.lock().clone().zip(fence.lock().clone());
                if let Some((main, fence)) = both.filter(|_| self.leadership.leads()) {
                    self.mend(&main, &fence).await;
                }
            }
        };
        tokio::join!(self.follow(self.install.name.clone(), &main), self.follow(self.install.fence(), &fence), keep);
    }

    async fn follow(&self, name: String, slot: &Slot) {
        let report = |change| match change {
            Change::Item(object) | Change::Applied(object) => *slot.lock() = Some(Arc::new(object)),
            Change::Listing | Change::Deleted(_) => *slot.lock() = None,
            Change::Listed | Change::Broken | Change::Resumed => {}
        };
        self.api.watch(Collection::of(Kind::Validating), Only::Named(name), report).await;
    }

    async fn mend(&self, main: &Configuration, fence: &Configuration) {
        let (Some(rules), Some(model)) = (self.rules(), main.webhooks.first()) else { return };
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
        let crds = view.holders().map(|held| &held.holder).filter(|holder| self.enabled && holder.kind == Kind::Crd);
        let broken = crds.filter(|crd| conversion_broken::check(crd, &view.facts(crd)).is_some());
        let mut groups = BTreeMap::<&str, Vec<&str>>::new();
        for resource in broken.filter_map(|crd| crd.defines.as_ref()) {
            groups.entry(&resource.group).or_default().push(&resource.plural);
        }
        let rule = |(group, resources)| json!({"operations": ["CREATE"], "apiGroups": [group], "apiVersions": ["*"], "resources": resources, "scope": "*"});
        (view.health() == Health::Current).then(|| groups.into_iter().map(rule).collect())
    }
}

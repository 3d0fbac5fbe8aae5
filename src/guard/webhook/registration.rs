//! Keeps a webhook whose rules depend on the cluster in one of undangle's own configurations.
//!
//! The manifests ship those configurations without webhooks, so Argo CD and Flux see no drift.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::api::Patch;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::cluster::{Api, Error, Store};
use crate::guard::{Configuration, Leadership};
use crate::judge::Known;

const MAX_PAUSE: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(2);
/// The pause after a pass is so many times as long as its computation, so that a storm of changes costs little CPU.
const PAUSE_FACTOR: u32 = 20;

pub struct Registration {
    pub api: Api,
    pub leadership: Leadership,
    /// undangle's main configuration, whose `clientConfig` this one copies.
    pub main: Arc<Store<Configuration>>,
    pub own: Arc<Store<Configuration>>,
}

impl Registration {
    /// `wanted` gives the webhook's own fields; it is `Missing` if no request needs it. Each of the `changes` is acted
    /// on at once, since requests pass unseen until then.
    pub async fn run<T>(self, mut changes: watch::Receiver<T>, wanted: impl Fn() -> Known<Value>) {
        let (mut main, mut own) = (self.main.changes(), self.own.changes());
        loop {
            self.leadership.acquired().await;
            let began = Instant::now();
            let wanted = wanted();
            if wanted == Known::Unknown {
                // The cache does not signal that a watch has resumed.
                sleep(MAX_PAUSE).await;
                continue;
            }
            let pause = sleep((began.elapsed() * PAUSE_FACTOR).min(MAX_PAUSE));
            if let Err(error) = self.reconcile(wanted.present()).await
                && !error.is_conflict()
            {
                tracing::warn!(%error, "cannot update one of undangle's webhook configurations");
                sleep(RETRY).await;
                continue;
            }
            pause.await;
            tokio::select! {
                _ = changes.changed() => {}
                _ = main.changed() => {}
                _ = own.changed() => {}
            }
        }
    }

    async fn reconcile(&self, fields: Option<&Value>) -> Result<(), Error> {
        let (Known::Present(main), Known::Present(own)) = (self.main.single(), self.own.single()) else {
            return Ok(());
        };
        let Some(model) = main.webhooks.first() else { return Ok(()) };
        let wanted = Vec::from_iter(fields.cloned().map(|mut webhook| {
            let own_path = webhook["clientConfig"]["service"]["path"].take();
            webhook["clientConfig"] = model["clientConfig"].clone();
            if let Some(path) = webhook["clientConfig"].pointer_mut("/service/path").filter(|_| own_path.is_string()) {
                *path = own_path;
            }
            webhook["matchPolicy"] = json!("Exact");
            webhook["failurePolicy"] = json!("Ignore");
            webhook["sideEffects"] = json!("None");
            webhook["admissionReviewVersions"] = json!(["v1"]);
            webhook
        }));
        // The API server adds selectors, and some providers add to them. The namespaces are in a condition too.
        let same = |(wanted, found): (&Value, &Value)| {
            let mut fields = wanted.as_object().into_iter().flatten();
            fields.all(|(field, value)| field == "namespaceSelector" || found[field] == *value)
        };
        if wanted.len() == own.webhooks.len() && wanted.iter().zip(&own.webhooks).all(same) {
            return Ok(());
        }
        own.write(&self.api, Patch::Merge, wanted).await?;
        tracing::info!(
            name = own.name(),
            in_use = fields.is_some(),
            "updated one of undangle's webhook configurations"
        );
        Ok(())
    }
}

//! Keeps a webhook whose rules depend on the cluster in one of undangle's own configurations.
//!
//! The manifests ship those configurations without webhooks, so Argo CD and Flux see no drift.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::api::Patch;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::cluster::{Api, Error, Store};
use crate::guard::reconcile::{Reconciler, Requeue, on_change};
use crate::guard::{Configuration, Leadership};
use crate::judge::Known;

const MAX_PAUSE: Duration = Duration::from_millis(250);
/// The pause after a pass is so many times as long as its computation, so that a storm of changes costs little CPU.
const PAUSE_FACTOR: u32 = 20;

pub struct Registration {
    pub api: Api,
    pub leadership: Leadership,
    /// undangle's main configuration, whose `clientConfig` this one copies.
    pub main: Arc<Store<Configuration>>,
    pub own: Arc<Store<Configuration>>,
}

struct WebhookReconciler<F> {
    registration: Registration,
    wanted: F,
    /// How long `wanted` took in the last pass.
    computation: Duration,
}

impl<F: Fn() -> Known<Value>> Reconciler for WebhookReconciler<F> {
    const JOB: &'static str = "update one of undangle's webhook configurations";

    async fn reconcile(&mut self) -> anyhow::Result<Requeue> {
        self.registration.leadership.acquired().await;
        let began = Instant::now();
        let wanted = (self.wanted)();
        self.computation = began.elapsed();
        if wanted != Known::Unknown {
            self.registration.register(wanted.present()).await?;
        }
        Ok(Requeue::OnChange)
    }

    /// It has no minimum, since requests pass unseen until a change is acted on.
    fn pause(&self) -> Duration {
        (self.computation * PAUSE_FACTOR).min(MAX_PAUSE)
    }
}

impl Registration {
    /// `wanted` gives the webhook's own fields after each of the `changes`. It is `Missing` if no request needs it.
    pub async fn follow<T: Send + Sync + 'static>(
        self,
        changes: watch::Receiver<T>,
        wanted: impl Fn() -> Known<Value>,
    ) {
        let triggers = [on_change(changes), on_change(self.main.changes()), on_change(self.own.changes())];
        WebhookReconciler { registration: self, wanted, computation: Duration::ZERO }.run(triggers).await;
    }

    async fn register(&self, fields: Option<&Value>) -> Result<(), Error> {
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

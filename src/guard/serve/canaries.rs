//! Tests both gates again and again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::watch;

use crate::cluster::{Api, Error};
use crate::guard::Install;
use crate::guard::index::Heartbeat;
use crate::guard::metrics::Metrics;

/// So many canaries fit into the life of an index object, so that one or two may fail without harm.
const TRIES_A_TERM: u32 = 6;
/// After a failure the next try comes sooner, to arm a new install and to end an outage quickly.
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(4);
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Canaries {
    api: Api,
    install: Install,
    metrics: Arc<Metrics>,
    period: Duration,
}

impl Canaries {
    pub fn new(api: &Api, install: &Install, metrics: Arc<Metrics>, index_ttl: Duration) -> Self {
        Self { api: api.with_timeout(TIMEOUT), install: install.clone(), metrics, period: index_ttl / TRIES_A_TERM }
    }

    /// Tells `heartbeat` whether the API server reaches the webhook.
    pub async fn run(self, with_policy: bool, heartbeat: watch::Sender<Heartbeat>) {
        let missed = AtomicBool::new(false);
        let webhook = self.repeat("webhook", || async {
            let at = self.install.webhook_canary(&self.api).await?;
            // One miss may be chance. Two mean that pre-registrations are being lost as well.
            let missed_before = missed.swap(at.is_none(), Ordering::Relaxed);
            if let Some(latest) = at.map(Heartbeat::At).or(missed_before.then_some(Heartbeat::Lost)) {
                heartbeat.send_replace(latest);
            }
            Ok(at.is_some())
        });
        if with_policy {
            tokio::join!(webhook, self.repeat("policy", || self.install.policy_canary(&self.api)));
        } else {
            webhook.await;
        }
    }

    async fn repeat<F: Future<Output = Result<bool, Error>>>(&self, gate: &'static str, canary: impl Fn() -> F) {
        let (mut retry, mut before) = (FIRST_RETRY, None);
        loop {
            let result = canary().await;
            let works = matches!(result, Ok(true));
            self.metrics.canary(gate, works);
            match result {
                _ if before.replace(works) == Some(works) => {}
                Ok(true) => tracing::info!(gate, "the gate fires"),
                Ok(false) => tracing::warn!(gate, "the gate does not fire; `undangle status` says what to do"),
                Err(error) => tracing::warn!(gate, %error, "cannot send the gate's canary"),
            }
            tokio::time::sleep(if works { self.period } else { retry.min(self.period) }).await;
            retry = if works { FIRST_RETRY } else { (retry * 3 / 2).min(LAST_RETRY) };
        }
    }
}

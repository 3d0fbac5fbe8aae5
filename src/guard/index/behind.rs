//! Stops the policy from rejecting while the index cannot be kept current.
//!
//! The usual cause is another product's webhook that hangs on every write. The mark goes into the `status`
//! subresource, which a rule on `*` does not match; under a rule on `*/*` it is only as slow as any other write.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::api::Patch;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::watch;

use super::{Mirror, Shard};
use crate::cluster::{Api, Error, Health, Writing};
use crate::guard::Leadership;

const PERIOD: Duration = Duration::from_secs(4);
/// A write that takes this long comes too late for the creation of a Service, which waits for at most 850 ms.
const SLOW: Duration = Duration::from_millis(700);
/// One or two slow writes may be chance.
const TRIES: usize = 3;
/// Longer than any write of the leader that may still be hanging.
const RECOVERY: Duration = super::publish::WRITE_TIMEOUT;
/// A webhook's timeout is at most 30 s.
const MARK_TIMEOUT: Duration = Duration::from_secs(35);

pub struct WriteMonitor {
    pub api: Api,
    pub mirror: Arc<Mirror>,
    pub leadership: Leadership,
    /// Stops the publisher while the mark is being set. The API server repeats a patch, mutating webhooks included,
    /// whenever another write came first, so beside the publisher's slow writes the mark would never be stored.
    pub pause_publisher: watch::Sender<bool>,
}

impl WriteMonitor {
    pub async fn run(self) {
        let (mut quick_since, mut was_slow) = (None, false);
        loop {
            let began = tokio::time::Instant::now();
            let leads = self.leadership.leads();
            let is_quick = leads && self.writes_are_quick(if was_slow { 1 } else { TRIES }).await;
            was_slow = leads && !is_quick;
            quick_since = quick_since.or(Some(Instant::now())).filter(|_| is_quick);
            if was_slow || self.leadership.cannot_take_the_lease() {
                self.mark(true).await;
            } else if quick_since.is_some_and(|since| since.elapsed() >= RECOVERY) {
                self.mark(false).await;
            }
            tokio::time::sleep_until(began + if leads { PERIOD } else { PERIOD / 4 }).await;
            if !leads {
                self.leadership.acquired_or_failed().await;
            }
        }
    }

    async fn writes_are_quick(&self, tries: usize) -> bool {
        let Some(shard) = self.mirror.all().into_iter().next() else { return true };
        for _ in 0..tries {
            // A leader that cannot see the index does not write it.
            if self.mirror.health() != Health::Current {
                tokio::time::sleep(SLOW).await;
                continue;
            }
            match shard.try_write(&self.api.with_timeout(SLOW)).await {
                Err(error) if !error.is_not_found() => tracing::debug!(%error, "a test write to the index failed"),
                _ => return true,
            }
        }
        false
    }

    async fn mark(&self, behind: bool) {
        let api = self.api.with_timeout(MARK_TIMEOUT);
        let mut shards = self.mirror.all();
        shards.retain(|shard| shard.status.behind != behind);
        if shards.is_empty() {
            return;
        }
        let (patch, params) = (Patch::Merge(json!({"status": {"behind": behind}})), Writing::default().patch());
        let writes = shards.iter().map(async |shard| {
            let request =
                Shard::collection().requests().patch_subresource("status", &shard.metadata.name, &params, &patch);
            api.send::<IgnoredAny>(request?).await
        });
        self.pause_publisher.send_replace(behind);
        let results: Vec<Result<_, Error>> = futures::future::join_all(writes).await;
        self.pause_publisher.send_replace(false);
        match results.into_iter().filter_map(Result::err).find(|error| !error.is_not_found()) {
            Some(error) => tracing::warn!(%error, behind, "cannot write the status of the index"),
            None if behind => tracing::warn!("the index or the Lease cannot be written in time: the policy only warns"),
            None => tracing::info!("the index can be written in time again"),
        }
    }
}

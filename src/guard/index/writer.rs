//! Puts a Service or namespace into the index before it exists, so that no client can be faster than the index.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::api::Patch;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use super::additions::{Batch, History};
use super::pace::{self, NewReferences, Strain};
use super::pending::{PreRegistration, came_true};
use super::{Mirror, Shard};
use crate::cluster::{Api, Meta, Plain, Writing};
use crate::evidence::cache::Cache;
use crate::guard::metrics::Metrics;
use crate::judge::Action;

/// Writes in flight from one replica, however many reviews it gets.
const CONCURRENCY: usize = 4;
const QUEUE: usize = 1024;
/// True entries go within a second and others after a minute, so this bounds what forged requests write to etcd.
const MAX_PENDING_IN_ALL: usize = 1024;
/// Longer than a review waits: an entry that comes late still serves the client's next try.
const WRITE_TIMEOUT: Duration = Duration::from_secs(2);

/// Whoever waits is told which shards were written.
type Waiting = (PreRegistration, oneshot::Sender<Arc<[Meta]>>);

pub struct IndexWriter {
    queue: mpsc::Sender<Waiting>,
    mirror: Arc<Mirror>,
}

impl IndexWriter {
    /// `action` is the most that this replica's configuration does to a webhook configuration. The second value does
    /// the writing, and must be run.
    pub fn new(
        api: &Api,
        cache: Arc<Cache>,
        mirror: Arc<Mirror>,
        metrics: Arc<Metrics>,
        action: Action,
    ) -> (Self, impl Future<Output = ()> + use<>) {
        let (queue, waiting) = mpsc::channel(QUEUE);
        let worker = Worker { api: api.with_timeout(WRITE_TIMEOUT), cache, mirror: mirror.clone(), metrics, action };
        (Self { queue, mirror }, worker.run(waiting))
    }

    /// Returns once the entry is in the index, need not be, or cannot be put there. The caller bounds the wait.
    pub async fn pre_register(&self, registration: PreRegistration) {
        let (done, written) = oneshot::channel();
        self.queue.send((registration, done)).await.ok();
        for shard in written.await.unwrap_or_default().iter() {
            self.mirror.catches_up(shard).await;
        }
    }
}

struct Worker {
    api: Api,
    cache: Arc<Cache>,
    mirror: Arc<Mirror>,
    metrics: Arc<Metrics>,
    action: Action,
}

impl Worker {
    /// What arrives during one round of writes goes into the next, so that writes grow more slowly than reviews.
    async fn run(self, mut queue: mpsc::Receiver<Waiting>) {
        let (mut waiting, mut history, mut strain) = (Vec::new(), History::default(), Strain::default());
        while queue.recv_many(&mut waiting, QUEUE).await > 0 {
            let (shards, began) = (self.mirror.all(), Instant::now());
            let batch = Batch {
                registrations: waiting.iter().map(|(new, _)| new).collect(),
                action: self.action,
                new_references: NewReferences::of(&self.cache.view()),
                slow: strain.is_high(),
                flooded: shards.iter().map(|shard| shard.spec.pending.len()).sum::<usize>() >= MAX_PENDING_IN_ALL,
            };
            history.note(&batch.registrations, began);
            let additions = |shard| history.additions(shard, &batch, |id, to| came_true(id, to, &self.cache.view()));
            let additions: Vec<_> = shards.iter().map(|shard| additions(shard)).collect();
            let write = |n: usize| self.write(&shards[n], &additions[n]);
            let writes = futures::stream::iter(0..shards.len()).map(write).buffer_unordered(CONCURRENCY);
            let written: Arc<[Meta]> = writes.collect::<Vec<_>>().await.into_iter().flatten().collect();
            additions.iter().for_each(|entries| history.wrote(entries, began));
            if additions.iter().any(|entries| !entries.is_empty()) {
                strain.note(began.elapsed());
            }
            if !written.is_empty() {
                let references = NewReferences::of(&self.cache.view());
                let may_be_named = batch.registrations.iter().any(|new| references.may_name(new.is_plain_text));
                tokio::time::sleep(pace::delay(began.elapsed(), may_be_named)).await;
            }
            waiting.drain(..).for_each(|(_, done)| drop(done.send(written.clone())));
        }
    }

    async fn write(&self, shard: &Shard, pending: &BTreeMap<String, String>) -> Option<Meta> {
        if pending.is_empty() {
            return None;
        }
        // A merge needs no precondition: it touches no other entry, and the shard's range never changes.
        let (name, patch) = (&shard.metadata.name, Patch::Merge(json!({"spec": {"pending": pending}})));
        let result = self.api.patch::<Plain>(&Shard::collection(), name, &patch, Writing::default()).await;
        match &result {
            Ok(_) => {}
            Err(error) if error.is_not_found() => return None,
            Err(error) => tracing::warn!(%error, shard = name, "cannot announce a Service or namespace in the index"),
        }
        self.metrics.index_write("announcer", result.is_ok());
        result.ok().map(|written| written.metadata)
    }
}

//! Puts a Service or namespace into the index before it exists, so that no client can be faster than the index.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use jiff::Timestamp;
use kube::api::Patch;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use super::entry::Entry;
use super::pace::{self, Strain};
use super::shard::{MAX_PENDING, STRAINED, Spec};
use super::{Mirror, Shard, State, digest};
use crate::cluster::{Api, Cache, Writing};
use crate::judge::{Allowance, Endpoints, Service, ServiceName, is_dns_label};
use crate::metrics::{Metrics, Writer};
use crate::objects::{Meta, Plain};

/// Writes in flight from one replica, however many reviews it gets.
const CONCURRENCY: usize = 4;
const QUEUE: usize = 1024;
/// True entries go within a second and others after a minute, so this bounds what made-up reviews write to etcd.
const MAX_PENDING_IN_ALL: usize = 1024;
/// Longer than a review waits: an entry that comes late still serves the client's next try.
const WRITE_TIMEOUT: Duration = Duration::from_secs(2);

/// A pending entry. It is only a claim: the write may yet fail, or the review be made up.
#[derive(Debug)]
pub struct Announcement {
    key: String,
    id: String,
    value: String,
}

impl Announcement {
    /// The ports that `service` has and `before` has not, as unready from `now`.
    pub fn service(meta: &Meta, mut service: Service, before: Option<&Service>, now: Timestamp) -> Option<Self> {
        let name = ServiceName::new(&meta.namespace, &meta.name);
        let ports: Vec<_> = service.ports.iter().map(|port| port.number.to_string()).collect();
        service.ports.iter_mut().for_each(|port| port.endpoints = Endpoints::NoneSince(now));
        let entry = match before {
            Some(before) => Entry::of(&service).without(&Entry::of(before))?,
            None => Entry::of(&service),
        };
        let content = if entry == Entry::Any { "*".into() } else { ports.join(",") };
        name.is_possible().then(|| Self::new(name.key(), &meta.uid, &content, entry.to_string()))?
    }

    pub fn namespace(meta: &Meta, now: Timestamp) -> Option<Self> {
        let possible = is_dns_label(&meta.name) && Allowance::can_be_new(&meta.name);
        possible.then(|| Self::new(format!("{}/", meta.name), &meta.uid, "", now.as_second().to_string()))?
    }

    fn new(key: String, uid: &str, content: &str, value: String) -> Option<Self> {
        let is_uid = (1..=36).contains(&uid.len()) && uid.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-');
        is_uid.then(|| Self { id: format!("{key} {uid} {}", digest(&[content])), key, value })
    }
}

/// The key and the uid in a pending entry's id.
pub(super) fn split_id(id: &str) -> (&str, &str) {
    let mut parts = id.split(' ');
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

/// Whoever waits is told which shards were written.
type Waiting = (Announcement, oneshot::Sender<Arc<[Meta]>>);

pub struct Announcer {
    queue: mpsc::Sender<Waiting>,
    mirror: Arc<Mirror>,
}

impl Announcer {
    /// The second value does the writing, and must be run.
    pub fn new(
        api: &Api,
        cache: Arc<Cache>,
        mirror: Arc<Mirror>,
        metrics: Arc<Metrics>,
    ) -> (Self, impl Future<Output = ()> + use<>) {
        let (queue, waiting) = mpsc::channel(QUEUE);
        let scribe = Scribe { api: api.with_timeout(WRITE_TIMEOUT), cache, mirror: mirror.clone(), metrics };
        (Self { queue, mirror }, scribe.run(waiting))
    }

    /// Returns once the entry is in the index, or cannot be put there. The caller bounds the wait.
    pub async fn announce(&self, announcement: Announcement) {
        let (done, written) = oneshot::channel();
        self.queue.send((announcement, done)).await.ok();
        for shard in written.await.unwrap_or_default().iter() {
            self.mirror.catches_up(shard).await;
        }
    }
}

struct Scribe {
    api: Api,
    cache: Arc<Cache>,
    mirror: Arc<Mirror>,
    metrics: Arc<Metrics>,
}

impl Scribe {
    /// What arrives during one round of writes goes into the next, so that writes grow more slowly than reviews.
    async fn run(self, mut waiting: mpsc::Receiver<Waiting>) {
        let (mut batch, mut strain) = (Vec::new(), Strain::default());
        while waiting.recv_many(&mut batch, QUEUE).await > 0 {
            let (shards, began) = (self.mirror.shards(), Instant::now());
            let flooded = shards.iter().map(|shard| shard.spec.pending.len()).sum::<usize>() >= MAX_PENDING_IN_ALL;
            let write = |n: usize| {
                let shard: &Shard = &shards[n];
                self.write(shard, additions(&shard.spec, batch.iter().map(|(new, _)| new), strain.is_high(), flooded))
            };
            let writes = futures::stream::iter(0..shards.len()).map(write).buffer_unordered(CONCURRENCY);
            let written: Arc<[Meta]> = writes.collect::<Vec<_>>().await.into_iter().flatten().collect();
            strain.note(began.elapsed());
            if !written.is_empty() {
                let since_reference = self.cache.view().since_new_webhook_reference();
                tokio::time::sleep(pace::rest(began.elapsed(), since_reference)).await;
            }
            batch.drain(..).for_each(|(_, done)| drop(done.send(written.clone())));
        }
    }

    async fn write(&self, shard: &Shard, pending: BTreeMap<&str, &str>) -> Option<Meta> {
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
        self.metrics.index_write(Writer::Announcer, result.is_ok());
        result.ok().map(|written| written.metadata)
    }
}

/// The pending entries that a shard gets. If one is left out, or the next may come too late, the shard is told to stop
/// rejecting.
fn additions<'a>(
    spec: &Spec,
    announcements: impl Iterator<Item = &'a Announcement>,
    slow: bool,
    flooded: bool,
) -> BTreeMap<&'a str, &'a str> {
    let is_new = |id: &str| spec.state != State::Full && !spec.pending.contains_key(id);
    let new: Vec<_> = announcements.filter(|new| spec.range.covers(&new.key) && is_new(&new.id)).collect();
    let mark = (!new.is_empty() && (slow || flooded) && is_new(STRAINED)).then_some((STRAINED, ""));
    let entries = new.into_iter().filter(|_| !flooded).map(|new| (&*new.id, &*new.value));
    mark.into_iter().chain(entries).take(MAX_PENDING.saturating_sub(spec.pending.len())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_costs_each_shard_one_more_write() {
        let new = [Announcement::new("shop/".into(), "1", "", "7".into()).unwrap()];
        let ids =
            |spec: &Spec, slow, flooded| additions(spec, new.iter(), slow, flooded).into_keys().collect::<Vec<_>>();
        let mut spec = Spec::default();
        assert_eq!(ids(&spec, false, false), [&*new[0].id]);
        assert_eq!(ids(&spec, true, false), [&*new[0].id, STRAINED]);
        assert_eq!(ids(&spec, false, true), [STRAINED]);
        spec.pending.insert(STRAINED.into(), String::new());
        assert!(ids(&spec, true, true).is_empty());
    }
}

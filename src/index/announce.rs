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
use super::shard::{MAX_PENDING, STRAINED};
use super::{Mirror, Shard, State, digest};
use crate::cluster::{Api, Writing};
use crate::judge::{Allowance, Endpoints, Service, ServiceName, is_dns_label};
use crate::metrics::{Metrics, Writer};
use crate::objects::{Meta, Plain};

/// Writes in flight from one replica, however many reviews it gets.
const CONCURRENCY: usize = 4;
const QUEUE: usize = 1024;
/// Longer than a review waits: an entry that comes late still serves the client's next try.
const WRITE_TIMEOUT: Duration = Duration::from_secs(2);
/// A review waits for up to two rounds of writes, so rounds this slow are close to its limit.
const SLOW: Duration = Duration::from_millis(300);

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

/// Rises with slow rounds of writes and falls with quick ones, so that one hiccup changes nothing.
#[derive(Default)]
struct Strain(u8);

impl Strain {
    fn note(&mut self, round: Duration) {
        self.0 = if round > SLOW { (self.0 + 1).min(5) } else { self.0.saturating_sub(1) };
    }

    fn is_high(&self) -> bool {
        self.0 >= 3
    }
}

/// Dropping the sender wakes the review that waits.
type Waiting = (Announcement, oneshot::Sender<()>);

pub struct Announcer(mpsc::Sender<Waiting>);

impl Announcer {
    /// The second value does the writing, and must be run.
    pub fn new(api: &Api, mirror: Arc<Mirror>, metrics: Arc<Metrics>) -> (Self, impl Future<Output = ()> + use<>) {
        let (queue, mut waiting) = mpsc::channel(QUEUE);
        let api = api.with_timeout(WRITE_TIMEOUT);
        let writer = async move {
            let (mut batch, mut strain) = (Vec::new(), Strain::default());
            // What arrives during one write goes into the next, so that writes grow more slowly than reviews.
            while waiting.recv_many(&mut batch, QUEUE).await > 0 {
                let (shards, began) = (mirror.shards(), Instant::now());
                let write = |n: usize| add(&api, &mirror, &metrics, &shards[n], &batch, &strain);
                futures::stream::iter(0..shards.len()).for_each_concurrent(CONCURRENCY, write).await;
                strain.note(began.elapsed());
                batch.clear();
            }
        };
        (Self(queue), writer)
    }

    /// Returns once the entry is in the index, or cannot be put there. The caller bounds the wait.
    pub async fn announce(&self, announcement: Announcement) {
        let (done, written) = oneshot::channel();
        if self.0.send((announcement, done)).await.is_ok() {
            written.await.ok();
        }
    }
}

async fn add(api: &Api, mirror: &Mirror, metrics: &Metrics, shard: &Shard, batch: &[Waiting], strain: &Strain) {
    let (name, spec) = (&shard.metadata.name, &shard.spec);
    let room = if spec.state == State::Full { 0 } else { MAX_PENDING.saturating_sub(spec.pending.len()) };
    let new = batch.iter().map(|(new, _)| new).filter(|new| spec.range.covers(&new.key));
    let new = new.filter(|new| !spec.pending.contains_key(&new.id)).take(room);
    let mut pending: BTreeMap<&str, &str> = new.map(|new| (&*new.id, &*new.value)).collect();
    if pending.is_empty() {
        return;
    }
    // The next announcement may well miss its time, so the shard stops rejecting while it can still be told to.
    if strain.is_high() && pending.len() < room {
        pending.insert(STRAINED, "");
    }
    // A merge needs no precondition: it touches no other entry, and the shard's range never changes.
    let patch = Patch::Merge(json!({"spec": {"pending": pending}}));
    let result = api.patch::<Plain>(&Shard::collection(), name, &patch, Writing::default()).await;
    match &result {
        Ok(written) => drop(tokio::time::timeout(WRITE_TIMEOUT, mirror.catches_up(&written.metadata)).await),
        Err(error) if error.is_not_found() => return,
        Err(error) => tracing::warn!(%error, shard = name, "cannot announce a Service or namespace in the index"),
    }
    metrics.index_write(Writer::Announcer, result.is_ok());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strain_takes_more_than_a_hiccup_and_passes() {
        let mut strain = Strain::default();
        let after = [900, 5, 900, 900, 900, 5].map(|millis| {
            strain.note(Duration::from_millis(millis));
            strain.is_high()
        });
        assert_eq!(after, [false, false, false, false, true, false]);
    }
}

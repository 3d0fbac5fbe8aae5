//! This replica's copy of the index.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;

use super::{Shard, Summary};
use crate::cluster::{Api, Health, Meta, Only, Synced, Table};
use crate::guard::Install;
use crate::judge::Action;

#[derive(Default)]
pub struct Shards(BTreeMap<String, Arc<Shard>>);

impl Table for Shards {
    type Object = Shard;
    type Effect = Arc<Shard>;

    fn put(&mut self, shard: Shard) -> Option<Arc<Shard>> {
        self.0.insert(shard.metadata.name.clone(), Arc::new(shard))
    }

    fn remove(&mut self, shard: Shard) -> Option<Arc<Shard>> {
        self.0.remove(&shard.metadata.name)
    }
}

#[derive(Default)]
pub struct Mirror(watch::Sender<Synced<Shards>>);

impl Mirror {
    pub async fn follow(self: Arc<Self>, api: Api, install: Install) {
        let only = Only::Labelled(Shard::labels(&install));
        api.watch(Shard::collection(), only, |change| self.0.send_modify(|shards| drop(shards.fold(change)))).await;
    }

    pub fn health(&self) -> Health {
        self.0.borrow().health
    }

    pub fn summary(&self) -> Summary {
        Summary::of(self.0.borrow().table.0.values().map(|shard| &**shard))
    }

    /// The most that the policy does to a webhook configuration, by the settings in the index.
    pub fn strongest_action(&self) -> Option<Action> {
        self.0.borrow().table.0.values().map(|shard| shard.spec.settings.strongest_action()).max()
    }

    pub(super) fn shards(&self) -> Vec<Arc<Shard>> {
        self.0.borrow().table.0.values().cloned().collect()
    }

    pub fn changes(&self) -> watch::Receiver<Synced<Shards>> {
        self.0.subscribe()
    }

    /// Waits until the shard of that name passes the test. The caller bounds the wait.
    pub(super) async fn shows(&self, name: &str, test: impl Fn(Option<&Shard>) -> bool) {
        self.changes().wait_for(|shards| test(shards.table.0.get(name).map(|shard| &**shard))).await.ok();
    }

    /// Waits until a change has come back through the watch. The policy reads from a watch too, so by then it has
    /// the change, or is about to.
    pub(super) async fn catches_up(&self, written: &Meta) {
        let behind = |meta: &Meta| meta.uid == written.uid && meta.generation < written.generation;
        self.shows(&written.name, |shard| !shard.is_some_and(|shard| behind(&shard.metadata))).await;
    }
}

//! This replica's copy of the index.

use super::{Shard, Summary};
use crate::cluster::{Meta, Store};
use crate::judge::Action;

pub type Mirror = Store<Shard>;

impl Mirror {
    pub fn summary(&self) -> Summary {
        Summary::of(self.all().iter().map(|shard| &**shard))
    }

    /// The most that the policy does to a webhook configuration, by the settings in the index.
    pub fn strongest_action(&self) -> Option<Action> {
        self.all().iter().map(|shard| shard.spec.settings.strongest_action()).max()
    }

    /// Waits until the shard of that name passes the test. The caller bounds the wait.
    pub(super) async fn shows(&self, name: &str, test: impl Fn(Option<&Shard>) -> bool) {
        self.changes().wait_for(|shards| test(shards.table.get(name).map(|shard| &**shard))).await.ok();
    }

    /// Waits until a change has come back through the watch. The policy reads from a watch too, so by then it has
    /// the change, or is about to.
    pub(super) async fn catches_up(&self, written: &Meta) {
        let behind = |meta: &Meta| meta.uid == written.uid && meta.generation < written.generation;
        self.shows(&written.name, |shard| !shard.is_some_and(|shard| behind(&shard.metadata))).await;
    }
}

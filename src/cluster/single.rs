//! A watched copy of one object.

use std::sync::Arc;

use tokio::sync::watch;

use super::{Api, Collection, Health, Object, Only, Synced, Table};
use crate::judge::Known;

pub struct Slot<T>(Option<Arc<T>>);

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Table for Slot<T> {
    type Object = T;
    type Effect = ();

    fn put(&mut self, object: T) -> Option<()> {
        self.0.replace(Arc::new(object)).map(drop)
    }

    fn remove(&mut self, _: T) -> Option<()> {
        self.0.take().map(drop)
    }
}

pub struct Single<T>(watch::Sender<Synced<Slot<T>>>);

impl<T> Default for Single<T> {
    fn default() -> Self {
        Self(watch::Sender::default())
    }
}

impl<T: Object> Single<T> {
    pub async fn follow(self: Arc<Self>, api: Api, collection: Collection, name: String) {
        api.watch(collection, Only::Named(name), |change| self.0.send_modify(|slot| _ = slot.fold(change))).await;
    }

    /// Unknown while the watch may be behind.
    pub fn get(&self) -> Known<Arc<T>> {
        let slot = self.0.borrow();
        if slot.health == Health::Current { slot.table.0.clone().into() } else { Known::Unknown }
    }

    pub fn changes(&self) -> watch::Receiver<Synced<Slot<T>>> {
        self.0.subscribe()
    }
}

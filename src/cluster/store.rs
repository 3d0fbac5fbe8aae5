//! A watched copy of a few whole objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;

use super::{Api, Collection, Health, Object, Only, Synced, Table};
use crate::judge::Known;

pub type ByName<T> = BTreeMap<String, Arc<T>>;

impl<T: Object> Table for ByName<T> {
    type Object = T;
    type Effect = Arc<T>;

    fn put(&mut self, object: T) -> Option<Arc<T>> {
        self.insert(object.meta().name.clone(), Arc::new(object))
    }

    fn remove(&mut self, object: T) -> Option<Arc<T>> {
        self.remove(&object.meta().name)
    }
}

#[derive(Default)]
pub struct Store<T>(watch::Sender<Synced<ByName<T>>>);

impl<T: Object> Store<T> {
    pub async fn follow(self: Arc<Self>, api: Api, collection: Collection, only: Only) {
        api.watch(collection, only, |change| self.0.send_modify(|objects| _ = objects.fold(change))).await;
    }

    pub fn health(&self) -> Health {
        self.0.borrow().health
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.0.borrow().table.values().cloned().collect()
    }

    /// The object of a store that follows one name. Unknown while the watch may be behind.
    pub fn single(&self) -> Known<Arc<T>> {
        let objects = self.0.borrow();
        if objects.health == Health::Current { objects.table.values().next().cloned().into() } else { Known::Unknown }
    }

    pub fn changes(&self) -> watch::Receiver<Synced<ByName<T>>> {
        self.0.subscribe()
    }
}

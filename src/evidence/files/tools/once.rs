//! A result for each key, worked out once however many threads ask for it.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

pub struct Once<K, V>(Mutex<HashMap<K, Arc<OnceLock<V>>>>);

impl<K, V> Default for Once<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone> Once<K, V> {
    pub fn get(&self, key: K, work: impl FnOnce() -> V) -> V {
        let cell = self.0.lock().entry(key).or_default().clone();
        cell.get_or_init(work).clone()
    }
}

//! Groups items that have the same key. No group is empty.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

pub(super) fn in_key_order<T: Copy, K: Ord>(items: impl IntoIterator<Item = T>, key: impl Fn(T) -> K) -> Vec<Vec<T>> {
    let mut groups = BTreeMap::<K, Vec<_>>::new();
    for item in items {
        groups.entry(key(item)).or_default().push(item);
    }
    groups.into_values().collect()
}

/// In the order of each group's first item.
pub(super) fn in_given_order<T: Copy, K: Eq + Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(T) -> K,
) -> Vec<Vec<T>> {
    let (mut places, mut groups) = (HashMap::new(), Vec::new());
    for item in items {
        let place = *places.entry(key(item)).or_insert(groups.len());
        groups.resize_with(places.len(), Vec::new);
        groups[place].push(item);
    }
    groups
}

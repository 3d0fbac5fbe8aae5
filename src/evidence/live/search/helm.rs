//! Finding the Helm releases whose install, upgrade or rollback has not finished.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::listed_or_missing;
use crate::cluster::{Api, Collection};
use crate::evidence::live::each;
use crate::evidence::objects::Labelled;
use crate::judge::search::Releases;
use crate::judge::{Labels, PendingRelease};

/// Helm keeps each revision in one of these, and repeats the release's name, revision and status in its labels.
const STORAGE: [&str; 2] = ["secrets", "configmaps"];

/// By namespace. Only metadata is requested, and a user who may not list it misses no read.
pub(super) async fn read_releases(api: &Api, namespaces: BTreeSet<&String>) -> HashMap<String, Releases> {
    let pairs = namespaces.into_iter().flat_map(|namespace| STORAGE.map(|plural| (namespace, plural)));
    let lists = each(pairs, async |&(namespace, plural)| {
        let (from, mut revisions) = (Collection::new("v1", plural).within(namespace), Vec::new());
        match api.each_metadata(&from, "owner=helm", |it: Labelled| revisions.push(it.metadata.labels)).await {
            Err(error) if error.is_forbidden() => None,
            listed => Some(listed_or_missing(&from, listed.map(|()| pending(namespace, &revisions)))),
        }
    });
    let mut all = HashMap::new();
    for ((namespace, _), listed) in lists.await {
        let empty = || Releases { namespace: namespace.clone(), ..Releases::default() };
        let releases = all.entry(namespace.clone()).or_insert_with(empty);
        match listed {
            Some(listed) => releases.pending.append(listed),
            None => releases.are_hidden = true,
        }
    }
    all
}

/// Only the newest revision counts: an interrupted one keeps its status after a rollback.
fn pending(namespace: &str, revisions: &[Labels]) -> Vec<PendingRelease> {
    let parsed = revisions.iter().filter_map(|labels| {
        Some((labels.get("version")?.parse::<u64>().ok()?, labels.get("name")?, labels.get("status")?))
    });
    let oldest_first = BTreeSet::from_iter(parsed).into_iter();
    let newest: BTreeMap<_, _> = oldest_first.map(|(_, name, status)| (name, status)).collect();
    newest
        .into_iter()
        .filter(|(_, status)| status.starts_with("pending-"))
        .map(|(name, status)| PendingRelease {
            namespace: namespace.into(),
            name: name.clone(),
            status: status.clone(),
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::sample::labels;

    #[test]
    fn only_the_newest_revision_says_whether_a_release_is_pending() {
        let revisions = [
            "name=rolled-back,version=10,status=deployed",
            "name=rolled-back,version=9,status=pending-upgrade",
            "name=upgrading,version=1,status=deployed",
            "name=upgrading,version=2,status=pending-upgrade",
            "name=leaving,version=1,status=uninstalling",
        ];
        let names = pending("shop", &revisions.map(labels)).into_iter().map(|release| release.name);
        assert_eq!(Vec::from_iter(names), ["upgrading"]);
    }
}

//! One `BackendIndex` object. This is a stored format: a field may be added, but none changed.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::digest;
use crate::cluster::{Api, Collection, Error, Install};
use crate::judge::{Action, Check, Mode, Rules};
use crate::objects::{Meta, Object};

pub(super) const API_VERSION: &str = "undangle.dev/v1";
/// The policy's bindings select their shards by it.
pub(super) const INSTANCE_LABEL: &str = "undangle.dev/instance";

/// Past this many pending entries, a shard takes no more. The policy stops rejecting well before, at [`CROWDED`], so
/// made-up reviews cannot cause a rejection by crowding a true entry out.
pub(super) const MAX_PENDING: usize = 256;
const CROWDED: usize = 192;
/// A pending entry with this id says that announcements are hardly keeping up. It has the same effect as a crowd, and
/// runs out like any entry that never comes true.
pub(super) const STRAINED: &str = "strained";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Shard {
    pub metadata: Meta,
    pub spec: Spec,
}

impl Object for Shard {
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl Shard {
    pub(super) fn collection() -> Collection {
        Collection::new(API_VERSION, "backendindexes")
    }

    pub(super) fn labels(install: &Install) -> String {
        format!("{INSTANCE_LABEL}={}", install.name)
    }

    pub async fn list(api: &Api, install: &Install) -> Result<Vec<Self>, Error> {
        api.list(&Self::collection(), Some(&Self::labels(install))).await
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    /// Never changes: a new range is a new shard.
    pub range: Range,
    /// Counts the leaders' writes, and is their precondition. `resourceVersion` would lose to every announcement.
    pub revision: u64,
    pub state: State,
    pub settings: Settings,
    /// The policy rejects only between these two times, which are the API server's.
    pub renewed: Timestamp,
    pub expires: Timestamp,
    /// `\nKEY ENTRY` for each Service. One string costs the API server far less to write than a map.
    pub services: String,
    /// When each young namespace was created, in Unix time.
    pub namespaces: BTreeMap<String, i64>,
    /// By `KEY UID DIGEST`: a Service's entry, or a namespace's time. The digest is that of the ports, so that no
    /// announcement can replace another that says something else.
    pub pending: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// New, and passed over by the policy until every replica has had the time to learn of it.
    #[default]
    Staging,
    Active,
    /// Too large, and there may be no more shards: its Services go unchecked.
    Full,
}

/// The keys from `from` up to, but without, `to`. An empty `to` has no end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Range {
    pub from: String,
    pub to: String,
}

impl Range {
    fn ends_after(&self, key: &str) -> bool {
        self.to.is_empty() || key < self.to.as_str()
    }

    /// A namespace belongs to every range that may hold one of its Services.
    pub fn covers(&self, key: &str) -> bool {
        self.ends_after(key) && (self.from.as_str() <= key || (key.ends_with('/') && self.from.starts_with(key)))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.ends_after(&other.from) && other.ends_after(&self.from)
    }

    pub(super) fn shard_name(&self, install: &Install) -> String {
        format!("{}-{}", install.name, digest(&[&self.from, &self.to]))
    }
}

/// The server's flags, as the policy needs them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub mode: Mode,
    pub grace_seconds: i64,
    pub actions: BTreeMap<String, Action>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { mode: Mode::Audit, grace_seconds: 0, actions: BTreeMap::new() }
    }
}

impl Settings {
    pub fn of(rules: &Rules) -> Self {
        let checks = [Check::ServiceMissing, Check::PortMissing, Check::NoEndpoints];
        let actions = checks.map(|check| (check.id().to_owned(), rules.action(check))).into();
        Self { mode: rules.mode, grace_seconds: rules.grace.as_secs(), actions }
    }
}

/// The state of the whole index.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub shards: usize,
    pub pending: usize,
    /// Shards whose Services go unchecked.
    pub full: usize,
    /// Shards that only warn, because they may lack a Service that was just created.
    pub strained: usize,
    /// Whether every key has a shard that is past its staging.
    pub complete: bool,
    /// The mode, if all shards agree on it.
    pub mode: Option<Mode>,
    /// Of the oldest shard.
    pub renewed: Option<Timestamp>,
    pub expires: Option<Timestamp>,
}

impl Summary {
    pub fn of<'a>(shards: impl IntoIterator<Item = &'a Shard>) -> Self {
        let mut specs: Vec<_> = shards.into_iter().map(|shard| &shard.spec).collect();
        let shards = specs.len();
        specs.retain(|spec| spec.state != State::Staging);
        specs.sort_by_key(|spec| &spec.range.from);
        // The first key that no shard has covered so far; none once one has run to the end.
        let uncovered = specs.iter().try_fold("", |key, spec| match spec.range.covers(key) {
            true => Some(spec.range.to.as_str()).filter(|to| !to.is_empty()),
            false => Some(key),
        });
        let oldest = specs.iter().min_by_key(|spec| spec.expires).filter(|spec| spec.expires != Timestamp::UNIX_EPOCH);
        let mode = specs.first().map(|spec| spec.settings.mode);
        Self {
            shards,
            pending: specs.iter().map(|spec| spec.pending.len()).sum(),
            full: specs.iter().filter(|spec| spec.state == State::Full).count(),
            strained: specs.iter().filter(|s| s.pending.len() >= CROWDED || s.pending.contains_key(STRAINED)).count(),
            complete: uncovered.is_none(),
            mode: mode.filter(|&mode| specs.iter().all(|spec| spec.settings.mode == mode)),
            renewed: oldest.map(|spec| spec.renewed),
            expires: oldest.map(|spec| spec.expires),
        }
    }
}

//! One `BackendIndex` object. This is a stored format: a field may be added, but none changed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kube::api::Patch;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::digest;
use super::pending::{Wildcard, split_key};
use crate::cluster::{Api, Collection, Error, Meta, Object, Writing};
use crate::guard::Install;
use crate::judge::{Action, Check, Labels, Mode, Rules};

pub(super) const API_VERSION: &str = "undangle.dev/v1";
/// The policy's bindings select their shards by it.
const INSTANCE_LABEL: &str = "undangle.dev/instance";

/// Past this many pending entries, a shard takes no more. The policy stops rejecting well before, at [`CROWDED`], so
/// forged requests cannot cause a rejection by leaving no room for a true entry.
pub(super) const MAX_PENDING: usize = 256;
const CROWDED: usize = 192;
/// A pending entry with this id says that pre-registrations are hardly keeping up. It has the same effect as
/// too many entries, and runs out like any entry that never comes true.
pub(super) const STRAINED: &str = "strained";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Shard {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    /// The index or the Lease cannot be written in time, so the policy rejects nothing.
    pub behind: bool,
}

impl Object for Shard {
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl Shard {
    pub fn collection() -> Collection {
        Collection::new(API_VERSION, "backendindexes")
    }

    pub fn labels(install: &Install) -> String {
        format!("{INSTANCE_LABEL}={}", install.name)
    }

    pub fn own_labels(install: &Install) -> Labels {
        [(INSTANCE_LABEL, &*install.name), ("velero.io/exclude-from-backup", "true")]
            .map(|(key, value)| (key.into(), value.into()))
            .into()
    }

    pub async fn list(api: &Api, install: &Install) -> Result<Vec<Self>, Error> {
        api.list(&Self::collection(), Some(&Self::labels(install))).await
    }

    /// A dry run that changes nothing, and passes through admission as a real write does.
    pub async fn try_write(&self, api: &Api) -> Result<(), Error> {
        let (nothing, how) = (Patch::Merge(serde_json::json!({})), Writing { dry_run: true, ..Default::default() });
        api.patch::<IgnoredAny>(&Self::collection(), &self.metadata.name, &nothing, how).await.map(drop)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    /// Never changes: a new range is a new shard.
    pub range: Range,
    /// Counts the leaders' writes, and is their precondition. `resourceVersion` would lose to every pre-registration.
    pub revision: u64,
    pub state: ShardState,
    pub settings: Settings,
    /// The policy rejects only between these two times, which are the API server's.
    pub renewed: Timestamp,
    pub expires: Timestamp,
    /// `\nKEY ENTRY` for each Service. One string costs the API server far less to write than a map.
    pub services: String,
    /// When each young namespace was created, in Unix time.
    pub namespaces: BTreeMap<String, i64>,
    /// By `KEY UID DIGEST`: a Service's entry, or a namespace's time. The digest is that of the ports, so that no
    /// pre-registration can replace another that says something else.
    pub pending: BTreeMap<String, String>,
    /// Those of `undangle allow`: when each ends, in Unix time.
    pub exemptions: BTreeMap<String, i64>,
    /// `KEY:PORT` of the backends in other shards that webhook configurations name and that do not work. With these,
    /// the policy can tell whether an update leaves a working reference. Only in a shard that has unready pods.
    pub dangling: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ShardState {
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
    /// The checks whose action `--action` has set, whatever the mode.
    pub overridden: Vec<String>,
    pub without_allowances: Vec<String>,
    pub exemptions: Vec<String>,
    pub enforce_only: Vec<String>,
    pub notices: bool,
    /// The policy warns of an update that empties a `caBundle`.
    pub bundle_warnings: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self::of(&Rules::new(Mode::Audit))
    }
}

impl Settings {
    pub fn of(rules: &Rules) -> Self {
        let checks = [Check::ServiceMissing, Check::PortMissing, Check::NoEndpoints];
        let actions = checks.map(|check| (check.id().to_owned(), rules.action(check))).into();
        let overridden = checks.iter().filter(|check| rules.overrides.contains_key(check));
        Self {
            mode: rules.mode,
            grace_seconds: rules.grace.as_secs(),
            actions,
            overridden: overridden.map(|check| check.id().into()).collect(),
            without_allowances: rules.without.iter().map(|allowance| allowance.id().into()).collect(),
            exemptions: rules.exemptions.iter().map(|exemption| exemption.service.to_string()).collect(),
            enforce_only: rules.enforce_only.iter().cloned().collect(),
            notices: rules.notices,
            bundle_warnings: rules.action(Check::BreaksReference) >= Action::Warn,
        }
    }

    /// The most that the policy does to a webhook configuration.
    pub fn strongest_action(&self) -> Action {
        self.actions.values().copied().max().unwrap_or(Action::Off)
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
    /// Those among them that cannot be written in time.
    pub behind: usize,
    /// Namespaces in which the policy only warns, because many of their new Services never came to exist.
    pub unguarded_namespaces: BTreeSet<String>,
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
        let mut judging: Vec<_> = shards.into_iter().collect();
        let shards = judging.len();
        judging.retain(|shard| shard.spec.state != ShardState::Staging);
        let is_strained = |Shard { spec, status, .. }: &Shard| {
            status.behind || spec.pending.len() >= CROWDED || spec.pending.contains_key(STRAINED)
        };
        let mut specs: Vec<_> = judging.iter().map(|shard| &shard.spec).collect();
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
            full: specs.iter().filter(|spec| spec.state == ShardState::Full).count(),
            strained: judging.iter().filter(|shard| is_strained(shard)).count(),
            behind: judging.iter().filter(|shard| shard.status.behind).count(),
            unguarded_namespaces: (specs.iter().flat_map(|spec| &spec.pending))
                .filter(|(id, value)| Wildcard::parse(id, value) == Some(Wildcard::AllPorts))
                .map(|(id, _)| split_key(id).0.to_owned())
                .collect(),
            complete: uncovered.is_none(),
            mode: mode.filter(|&mode| specs.iter().all(|spec| spec.settings.mode == mode)),
            renewed: oldest.map(|spec| spec.renewed),
            expires: oldest.map(|spec| spec.expires),
        }
    }
}

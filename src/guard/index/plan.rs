//! Which writes bring the index in line with the facts. Pure.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::entry::{HAS_PODS, IndexEntry};
use super::layout::{FULL_BYTES, Lines};
use super::pending::split_key;
use super::shard::Spec;
use super::{Range, Settings, Shard, ShardState};
use crate::judge::{Action, Backend};

/// So many pending entries that can go are worth a write at once, lest a burst of new Services crowd the shard.
const WORTH_CLEARING: usize = 48;
/// A shard is renewed when it has less than this left: time for two canaries, or for a new leader and one.
const RENEWAL_MARGIN: Duration = Duration::from_secs(36);

#[derive(Debug)]
pub enum Step {
    Create(Spec),
    Update(Arc<Shard>, Spec),
    Delete(Arc<Shard>),
}

/// Whether the leader learns of every new Service, so that it may renew the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Heartbeat {
    Unknown,
    /// When the API server last showed that it reaches the webhook, by its own clock.
    At(Timestamp),
    Lost,
}

pub struct Goal<'a> {
    pub ranges: &'a [Range],
    pub lines: &'a Lines,
    pub settings: &'a Settings,
    /// `None` while they are not known: the shards then keep those that they have.
    pub exemptions: Option<BTreeMap<String, i64>>,
    /// The backends that webhook configurations name, and that do not work.
    pub dangling: &'a [Backend],
    pub heartbeat: Heartbeat,
    pub ttl: Duration,
    /// The pending entries that the lines have taken over, or that never came true.
    pub settled: &'a HashSet<String>,
    /// The shards that have been staging for long enough.
    pub staged: &'a HashSet<String>,
    /// Whether changes that only make the policy reject more are due as well.
    pub everything: bool,
}

impl Goal<'_> {
    pub fn steps(&self, shards: &[Arc<Shard>]) -> Vec<Step> {
        let shard_of = |range: &Range| shards.iter().find(|shard| shard.spec.range == *range);
        let missing = self.ranges.iter().filter(|range| shard_of(range).is_none());
        let create = |range: &Range| {
            let exemptions = shards.first().map(|shard| shard.spec.exemptions.clone()).unwrap_or_default();
            Step::Create(self.spec(&Spec { range: range.clone(), exemptions, ..Spec::default() }, false))
        };
        let mut steps: Vec<_> = missing.map(create).collect();
        for shard in shards {
            let old = &shard.spec;
            let wanted =
                self.ranges.contains(&old.range) && shard_of(&old.range).is_some_and(|s| Arc::ptr_eq(s, shard));
            // A shard that is being replaced goes on judging until its successors do.
            let mut successors = self.ranges.iter().filter(|range| range.overlaps(&old.range)).map(shard_of);
            if !wanted && successors.all(|next| next.is_some_and(|next| next.spec.state != ShardState::Staging)) {
                steps.push(Step::Delete(shard.clone()));
                continue;
            }
            let new = self.spec(old, self.staged.contains(&shard.metadata.name));
            if new != *old && (self.everything || is_urgent(old, &new)) {
                steps.push(Step::Update(shard.clone(), Spec { revision: old.revision + 1, ..new }));
            }
        }
        steps
    }

    fn spec(&self, old: &Spec, staged: bool) -> Spec {
        let range = &old.range;
        let state = match old.state {
            _ if self.lines.bytes(range) > FULL_BYTES => ShardState::Full,
            ShardState::Active => ShardState::Active,
            ShardState::Staging if staged => ShardState::Active,
            ShardState::Staging | ShardState::Full => ShardState::Staging,
        };
        let margin = RENEWAL_MARGIN.min(self.ttl * 3 / 5);
        let (renewed, expires) = match self.heartbeat {
            Heartbeat::Lost => (old.renewed, old.renewed),
            // Renewing costs a write for each shard, so it waits for a good part of the term to pass.
            Heartbeat::At(at) if at + margin > old.expires || at + self.ttl * 2 < old.expires => (at, at + self.ttl),
            _ => (old.renewed, old.expires),
        };
        let (mut services, mut namespaces) = (String::new(), BTreeMap::new());
        let begun = range.from.split_inclusive('/').next().and_then(|key| self.lines.0.get_key_value(key));
        let begun = begun.map(|(key, value)| (&**key, &**value)).filter(|(key, _)| key.ends_with('/'));
        for (key, value) in begun.into_iter().chain(self.lines.within(range)).filter(|_| state != ShardState::Full) {
            match key.strip_suffix('/') {
                Some(namespace) => namespaces.extend(value.parse().map(|created| (namespace.to_owned(), created))),
                None => services.extend(["\n", key, " ", value]),
            }
        }
        let mut pending = old.pending.clone();
        pending.retain(|id, _| !self.settled.contains(id));
        let exemptions = self.exemptions.as_ref().unwrap_or(&old.exemptions).clone();
        let mut dangling = self.dangling.iter().filter(|backend| !range.covers(&backend.service.key())).peekable();
        let is_read = dangling.peek().is_some() && services.contains(HAS_PODS);
        let dangling = dangling.filter(|_| is_read).map(|to| format!("{}:{}", to.service.key(), to.port)).collect();
        let (range, revision, settings) = (range.clone(), old.revision, self.settings.clone());
        Spec { range, revision, state, settings, renewed, expires, services, namespaces, pending, exemptions, dangling }
    }
}

/// Whether waiting could cost a wrong rejection, or a wrong warning about a likely backend.
fn is_urgent(old: &Spec, new: &Spec) -> bool {
    let can_reject = new.settings.strongest_action() == Action::Deny;
    let pending = |key: &str| {
        let prefix = format!("{key} ");
        old.pending.range(prefix.clone()..).take_while(move |(id, _)| id.starts_with(&prefix))
    };
    let new_namespace = new.namespaces.iter().any(|(name, created)| {
        old.namespaces.get(name) != Some(created) && pending(&format!("{name}/")).next().is_none()
    });
    let admits_more = |key: &str, entry: &str, listed: Option<&str>| {
        let entry = IndexEntry::parse(entry);
        let is_plain_text = entry.has_only_plain_text_ports();
        let wildcard = pending(&format!("{}/*", split_key(key).0)).next().is_some();
        // The policy does not take a pending `*` for ready.
        let pre_registered = pending(key).map(|(_, value)| value.as_str()).filter(|value| *value != "*");
        let known: Vec<_> = listed.into_iter().chain(pre_registered).collect();
        !(is_plain_text && (wildcard || !can_reject))
            && (known.is_empty() || entry.admits_more_than(&IndexEntry::parse(&known.join(","))))
    };
    let new_service = || {
        let listed: HashMap<_, _> = lines(&old.services).collect();
        let mut changed = lines(&new.services).filter(|(key, entry)| listed.get(key) != Some(entry));
        changed.any(|(key, entry)| admits_more(key, entry, listed.get(key).copied()))
    };
    (old.state, &old.settings, &old.exemptions) != (new.state, &new.settings, &new.exemptions)
        || new.expires < old.expires
        || old.pending.len() - new.pending.len() >= WORTH_CLEARING
        || new_namespace
        || (can_reject && !new.dangling.is_subset(&old.dangling))
        || (old.services != new.services && new_service())
}

fn lines(services: &str) -> impl Iterator<Item = (&str, &str)> {
    services.lines().filter_map(|line| line.split_once(' '))
}

#[cfg(test)]
#[path = "plan_tests.rs"]
mod tests;

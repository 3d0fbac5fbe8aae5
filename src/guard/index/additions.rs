//! Which pending entries a batch of pre-registrations adds to a shard. Pure.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::ShardState;
use super::pace::NewReferences;
use super::pending::{PreRegistration, Wildcard, split_key};
use super::shard::{MAX_PENDING, STRAINED, Shard};
use crate::judge::Action;

/// With so many entries that have not come true, a namespace gets a wildcard entry in place of more.
const MAX_FOR_A_NAMESPACE: usize = 32;
/// So many Services within [`BURST_TIME`] are a burst. An install has fewer.
const BURST: usize = 20;
/// The same for plain-text Services, which an install seldom names in a webhook configuration.
const PLAIN_TEXT_BURST: usize = 8;
const BURST_TIME: Duration = Duration::from_secs(5);
/// A namespace with fewer Services in a burst gains nothing from a wildcard entry.
const BURST_IN_A_NAMESPACE: usize = 2;
const REMEMBERED: usize = 256;

struct Arrival {
    at: Instant,
    namespace: String,
    is_plain_text: bool,
}

/// What a replica remembers from one batch to the next.
#[derive(Default)]
pub struct History {
    /// The latest Services, the newest first.
    arrivals: VecDeque<Arrival>,
    /// The ids of the wildcard entries that it has written, and until when it relies on each.
    wildcards: HashMap<String, Instant>,
}

pub struct Batch<'a> {
    pub registrations: Vec<&'a PreRegistration>,
    /// The most that this replica's configuration does to a webhook configuration.
    pub action: Action,
    pub new_references: NewReferences,
    /// The last writes were slow.
    pub slow: bool,
    /// The index as a whole takes no more entries.
    pub flooded: bool,
}

impl History {
    pub fn note(&mut self, registrations: &[&PreRegistration], now: Instant) {
        for new in registrations {
            let (namespace, name) = split_key(&new.key);
            if !name.is_empty() {
                self.arrivals.push_front(Arrival {
                    at: now,
                    namespace: namespace.into(),
                    is_plain_text: new.is_plain_text,
                });
            }
        }
        self.arrivals.truncate(REMEMBERED);
        self.arrivals.retain(|arrival| now - arrival.at < BURST_TIME);
        self.wildcards.retain(|_, until| now < *until);
    }

    /// Half the life of a wildcard entry is left for the last Service that it covers to reach the index.
    pub fn wrote(&mut self, entries: &BTreeMap<String, String>, began: Instant) {
        let until =
            |(id, value): (&String, &String)| Some((id.clone(), began + Wildcard::parse(id, value)?.life() / 2));
        self.wildcards.extend(entries.iter().filter_map(until));
    }

    /// If an entry is left out for lack of room, or the next may come too late, the shard is told to stop rejecting.
    pub fn additions(
        &self,
        shard: &Shard,
        batch: &Batch,
        came_true: impl Fn(&str, &str) -> bool,
    ) -> BTreeMap<String, String> {
        let (spec, mut added) = (&shard.spec, BTreeMap::<String, String>::new());
        if spec.state == ShardState::Full || shard.status.behind {
            return added;
        }
        // During a change of mode, the leader's may differ from this replica's.
        let action = batch.action.max(spec.settings.strongest_action());
        for new in batch.registrations.iter().filter(|new| spec.range.covers(&new.key)) {
            let (namespace, name) = split_key(&new.key);
            let burst = if new.is_plain_text { PLAIN_TEXT_BURST } else { BURST };
            let alike = || self.arrivals.iter().filter(|arrival| arrival.is_plain_text == new.is_plain_text);
            let in_burst = alike().count() > burst && !batch.new_references.may_name(new.is_plain_text);
            let is_needed = match action {
                Action::Off | Action::Audit => false,
                // At worst, a configuration that follows at once gets a needless warning.
                Action::Warn => name.is_empty() || !(new.is_plain_text || in_burst),
                Action::Deny => true,
            };
            if !is_needed || spec.pending.contains_key(&new.id) {
                continue;
            }
            let prefix = format!("{namespace}/");
            let stored = || of_namespace(&spec.pending, &prefix);
            let relied_on = stored().filter(|(id, _)| self.wildcards.contains_key(*id));
            let covered = (relied_on.chain(of_namespace(&added, &prefix)))
                .any(|(id, value)| Wildcard::parse(id, value).is_some_and(|all| all.covers(new.is_plain_text)));
            if covered {
                continue;
            }
            let unsettled =
                stored().filter(|(id, value)| !came_true(id, value)).count() + of_namespace(&added, &prefix).count();
            let in_namespace = || alike().filter(|arrival| arrival.namespace == namespace).count();
            let (id, value) = match () {
                _ if unsettled >= MAX_FOR_A_NAMESPACE => Wildcard::AllPorts.entry(new),
                _ if in_burst && new.is_plain_text && in_namespace() >= BURST_IN_A_NAMESPACE => {
                    Wildcard::PlainTextPorts.entry(new)
                }
                _ => (new.id.clone(), new.value.clone()),
            };
            added.insert(id, value);
        }
        let strained = !added.is_empty() && (batch.slow || batch.flooded) && !spec.pending.contains_key(STRAINED);
        let mark = strained.then(|| (STRAINED.to_owned(), String::new()));
        let entries = added.into_iter().filter(|_| !batch.flooded);
        mark.into_iter().chain(entries).take(MAX_PENDING.saturating_sub(spec.pending.len())).collect()
    }
}

fn of_namespace<'a>(
    entries: &'a BTreeMap<String, String>,
    prefix: &'a str,
) -> impl Iterator<Item = (&'a String, &'a String)> {
    entries.range(prefix.to_owned()..).take_while(move |(id, _)| id.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn service(key: &str, is_plain_text: bool) -> PreRegistration {
        PreRegistration { is_plain_text, ..PreRegistration::new(key.into(), "1", "", "443=7".into()).unwrap() }
    }

    fn batch(new: &PreRegistration, action: Action) -> Batch<'_> {
        let new_references = NewReferences::default();
        Batch { registrations: vec![new], action, new_references, slow: false, flooded: false }
    }

    /// Sends 100 Services of one namespace, one at a time, and gives the shard and the number of writes.
    fn hundred(is_plain_text: bool, action: Action, new_references: NewReferences, exist: bool) -> (Shard, usize) {
        let (mut history, mut shard, mut writes, now) = (History::default(), Shard::default(), 0, Instant::now());
        for number in 0..100 {
            let new = service(&format!("shop/s{number}"), is_plain_text);
            history.note(&[&new], now);
            let added = history.additions(&shard, &Batch { new_references, ..batch(&new, action) }, |_, _| exist);
            history.wrote(&added, now);
            writes += added.len();
            shard.spec.pending.extend(added);
        }
        (shard, writes)
    }

    #[test]
    fn a_burst_needs_few_writes_unless_a_rejection_is_at_stake() {
        let (none, both) = (NewReferences::default(), NewReferences { any: true, plain_text: true });
        let to_443 = NewReferences { any: true, plain_text: false };
        for (is_plain_text, action, references, writes) in [
            (false, Action::Audit, both, 0),
            (true, Action::Warn, both, 0),
            (false, Action::Warn, none, BURST),
            (false, Action::Warn, to_443, 100),
            (true, Action::Deny, to_443, PLAIN_TEXT_BURST + 1),
            (true, Action::Deny, both, 100),
            (false, Action::Deny, none, 100),
        ] {
            assert_eq!(hundred(is_plain_text, action, references, true).1, writes, "{action:?} {references:?}");
        }
    }

    #[test]
    fn a_burst_of_other_services_does_not_cost_a_plain_text_one_its_own_entry() {
        let (mut history, now) = (History::default(), Instant::now());
        let (other, new) = (service("shop/other", false), service("shop/web", true));
        history.note(&[&other; 2 * BURST], now);
        history.note(&[&new], now);
        let added = history.additions(&Shard::default(), &batch(&new, Action::Deny), |_, _| false);
        assert_eq!(Vec::from_iter(added.into_keys()), [new.id]);
    }

    #[test]
    fn refused_services_end_in_one_wildcard_entry_that_only_its_writer_relies_on() {
        let (shard, writes) = hundred(false, Action::Deny, NewReferences::default(), false);
        assert_eq!(writes, MAX_FOR_A_NAMESPACE + 1);
        let added = |key| {
            let added = History::default().additions(&shard, &batch(&service(key, false), Action::Deny), |_, _| false);
            Vec::from_iter(added.into_values())
        };
        assert_eq!([added("shop/next"), added("shop-2/next")], [["*"], ["443=7"]]);
    }

    #[test]
    fn a_flood_costs_each_shard_one_more_write() {
        let new = service("shop/", false);
        let ids = |shard: &Shard, slow, flooded| {
            let batch = Batch { slow, flooded, ..batch(&new, Action::Deny) };
            Vec::from_iter(History::default().additions(shard, &batch, |_, _| false).into_keys())
        };
        let mut shard = Shard::default();
        assert_eq!(ids(&shard, false, false), [&*new.id]);
        assert_eq!(ids(&shard, true, false), [&*new.id, STRAINED]);
        assert_eq!(ids(&shard, false, true), [STRAINED]);
        shard.spec.pending.insert(STRAINED.into(), String::new());
        assert!(ids(&shard, true, true).is_empty());
    }
}

//! The leader's picture of the Services and namespaces, from which it writes the index.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::entry::IndexEntry;
use super::layout::Lines;
use crate::evidence::cache::{Changed, Key, View};
use crate::judge::{Backend, can_be_new};

/// A Service that nothing refers to is listed as not ready only after this long, so that flapping pods cost no writes.
const DEBOUNCE: Duration = Duration::from_secs(10);
/// A namespace stays listed this long past the grace, for the clocks' skew.
const SKEW_SECONDS: i64 = 30;
const MAX_DANGLING: usize = 64;

pub struct Listing {
    pub lines: Lines,
    /// The Services whose line is held back, and since when.
    debounced: HashMap<Key, Instant>,
    grace_seconds: i64,
}

impl Listing {
    pub fn new(view: &View, grace_seconds: i64) -> Self {
        let mut listing = Self { lines: Lines::default(), debounced: HashMap::new(), grace_seconds };
        listing.refresh(view, Changed::Everything);
        listing
    }

    pub fn refresh(&mut self, view: &View, changed: Changed) {
        let keys: BTreeSet<Key> = match changed {
            Changed::Keys(keys) => keys,
            Changed::Everything => view.keys().chain(self.lines.0.keys().cloned()).collect(),
        };
        for key in keys {
            let line = self.line(&key, view);
            let can_wait = line.as_deref().zip(self.lines.0.get(&key)).is_some_and(|(new, old)| {
                *new != **old
                    && !key.ends_with('/')
                    && IndexEntry::parse(new).is_no_readier_than(&IndexEntry::parse(old))
            });
            if can_wait {
                self.debounced.entry(key).or_insert_with(Instant::now);
            } else {
                self.set(key, line);
            }
        }
    }

    /// Takes in what has been held back for long enough or is referred to, and drops the namespaces that are now old.
    pub fn age(&mut self, view: &View) {
        let references = view.referrers().flat_map(|cached| &cached.referrer.references);
        let referenced: HashSet<_> = references.map(|reference| reference.backend.service.key()).collect();
        let is_due = |key: &Key, since: &mut Instant| since.elapsed() >= DEBOUNCE || referenced.contains(&**key);
        for (key, _) in self.debounced.extract_if(is_due).collect::<Vec<_>>() {
            let line = self.line(&key, view);
            self.set(key, line);
        }
        let oldest = self.oldest_young_namespace();
        self.lines.0.retain(|key, value| !key.ends_with('/') || value.parse().is_ok_and(|at: i64| at > oldest));
    }

    /// The backends that webhook configurations name, and that do not work.
    pub fn dangling(&self, view: &View) -> Vec<Backend> {
        let configurations = view.referrers().filter(|cached| cached.referrer.kind.has_webhooks());
        let backends: BTreeSet<_> =
            configurations.flat_map(|cached| &cached.referrer.references).map(|reference| &reference.backend).collect();
        let works = |backend: &Backend| {
            let line = self.lines.0.get(backend.service.key().as_str());
            backend.is_api_server() || line.is_some_and(|line| IndexEntry::parse(line).is_ready_on(backend.port))
        };
        let dangling = backends.into_iter().filter(|backend| backend.service.is_possible() && !works(backend));
        dangling.take(MAX_DANGLING).cloned().collect()
    }

    fn set(&mut self, key: Key, line: Option<String>) {
        self.debounced.remove(&key);
        match line {
            Some(line) => self.lines.0.insert(key, line.into()),
            None => self.lines.0.remove(&key),
        };
    }

    fn line(&self, key: &str, view: &View) -> Option<String> {
        let Some(namespace) = key.strip_suffix('/') else {
            return view.service(key).map(|service| IndexEntry::of(&service).to_string());
        };
        let created = view.namespace_created(namespace)?.as_second();
        (can_be_new(namespace) && created > self.oldest_young_namespace()).then(|| created.to_string())
    }

    fn oldest_young_namespace(&self) -> i64 {
        Timestamp::now().as_second() - self.grace_seconds - SKEW_SECONDS
    }
}

//! The cluster as its watches show it.

mod serving_pods;
mod tables;
mod workloads;
mod write_evidence;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::{RwLock, RwLockReadGuard};
use tokio::sync::{mpsc, watch};

pub use self::tables::{Cached, Created, Key, Rewritten};
use self::tables::{Namespaces, Referrers, Services, Slices};
pub use self::workloads::WorkloadCache;
pub use self::write_evidence::WriteEvidence;
use crate::cluster::{Api, Change, Collection, Folded, Health, Meta, Object, Only, Synced};
use crate::judge::checks::SYSTEM_NAMESPACES;
use crate::judge::{Evidence, Kind, Known, PLAIN_TEXT_PORTS, Referrer, Service, ServiceName};

/// How many changed keys are noted one by one, and how many deleted objects are remembered.
const REMEMBERED: usize = 1024;

/// The Services and namespaces whose facts have changed.
#[derive(Debug, Default)]
pub enum Changed {
    #[default]
    Everything,
    Keys(BTreeSet<Key>),
}

#[derive(Default)]
pub struct View {
    services: Synced<Services>,
    slices: Synced<Slices>,
    namespaces: Synced<Namespaces>,
    referrers: [Synced<Referrers>; Kind::ALL.len()],
    changed: Changed,
    deleted_uids: VecDeque<Box<str>>,
    /// When a webhook configuration last came to name another backend: on any port, and on a plain-text one.
    new_webhook_reference: [Option<Instant>; 2],
}

impl View {
    pub fn health(&self) -> Health {
        self.referrers.iter().map(|referrers| referrers.health).fold(self.facts_health(), Health::min)
    }

    /// That of the Services, their slices and the namespaces alone.
    pub fn facts_health(&self) -> Health {
        self.services.health.min(self.slices.health).min(self.namespaces.health)
    }

    pub fn service(&self, key: &str) -> Option<Service> {
        self.services.table.0.get(key).map(|row| row.service(key, &self.slices.table))
    }

    /// Another after each write to the Service's ready EndpointSlices. `None` if it has none, or is missing.
    pub fn ready_slices_version(&self, key: &str) -> Option<u64> {
        let ready = self.slices.table.of(key).filter(|slice| slice.ready && self.services.table.0.contains_key(key));
        ready.map(|slice| slice.version).reduce(u64::wrapping_add)
    }

    pub fn namespace_created(&self, name: &str) -> Option<Timestamp> {
        self.namespaces.table.0.get(name).map(|row| row.created.at)
    }

    /// With nothing but that namespace's labels.
    pub fn namespace_evidence(&self, name: &str) -> Evidence {
        let labels = self.namespaces.table.0.get(name).map(|row| (name.to_owned(), row.labels.clone()));
        Evidence { namespace_labels: labels.into_iter().collect(), ..Evidence::default() }
    }

    pub fn namespace_is_being_deleted(&self, name: &str) -> bool {
        self.namespaces.table.0.get(name).is_some_and(|row| row.is_being_deleted)
    }

    /// That of the Service or namespace with this key.
    pub fn created(&self, key: &str) -> Option<Created> {
        match key.strip_suffix('/') {
            Some(namespace) => self.namespaces.table.0.get(namespace).map(|row| row.created),
            None => self.services.table.0.get(key).map(|row| row.created),
        }
    }

    /// The uid of the Service or namespace with this key.
    pub fn uid(&self, key: &str) -> Option<&str> {
        match key.strip_suffix('/') {
            Some(namespace) => self.namespaces.table.0.get(namespace).map(|row| &*row.uid),
            None => self.services.table.0.get(key).map(|row| &*row.uid),
        }
    }

    pub fn saw_deleted(&self, uid: &str) -> bool {
        self.deleted_uids.iter().any(|deleted| **deleted == *uid)
    }

    /// The time since a webhook configuration last came to name another backend, or another on a plain-text port.
    pub fn since_new_webhook_reference(&self, plain_text: bool) -> Option<Duration> {
        self.new_webhook_reference[usize::from(plain_text)].map(|at| at.elapsed())
    }

    /// The keys of all Services and namespaces.
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        let namespaces = self.namespaces.table.0.keys().map(|name| format!("{name}/").into());
        self.services.table.0.keys().cloned().chain(namespaces)
    }

    pub fn referrers(&self) -> impl Iterator<Item = &Cached> {
        self.referrers.iter().flat_map(|referrers| referrers.table.0.values())
    }

    pub fn referrer(&self, kind: Kind, name: &str) -> Option<&Referrer> {
        self.cached(kind, name).map(|cached| &cached.referrer)
    }

    pub fn cached(&self, kind: Kind, name: &str) -> Option<&Cached> {
        self.referrers.get(kind as usize)?.table.0.get(name)
    }

    /// What is known of the Services that `referrer` names.
    pub fn evidence(&self, referrer: &Referrer) -> Evidence {
        self.evidence_of([referrer])
    }

    /// The same for all referring objects, with a copy of each.
    pub fn all_evidence(&self) -> Evidence {
        let referrers = || self.referrers().map(|cached| &cached.referrer);
        let mut evidence = Evidence { referrers: referrers().cloned().collect(), ..self.evidence_of(referrers()) };
        let selects_pods =
            |name: &&ServiceName| self.services.table.0.get(&*name.key()).is_some_and(|it| it.selects_pods());
        let with_a_selector = evidence.services.keys().filter(selects_pods);
        evidence.served_by_pods = with_a_selector.map(|name| (name.clone(), BTreeSet::new())).collect();
        let wanted = evidence.services.keys().map(|name| name.namespace.as_str()).chain(SYSTEM_NAMESPACES);
        let labels = |name: &str| Some((name.to_owned(), self.namespaces.table.0.get(name)?.labels.clone()));
        evidence.namespace_labels = wanted.filter_map(labels).collect();
        evidence
    }

    pub fn evidence_of<'a>(&self, referrers: impl IntoIterator<Item = &'a Referrer>) -> Evidence {
        let mut evidence = Evidence::default();
        if self.services.health.min(self.slices.health) == Health::NeverListed {
            return evidence;
        }
        for name in referrers.into_iter().flat_map(|referrer| &referrer.references).map(|own| &own.backend.service) {
            if *evidence.service(name) == Known::Unknown {
                evidence.services.insert(name.clone(), self.service(&name.key()).into());
                evidence.namespaces_created.insert(name.namespace.clone(), self.namespace_created(&name.namespace));
            }
        }
        evidence
    }

    /// Takes these Services out of the evidence, with those of their namespaces that were created after `write`.
    pub fn forget(&self, evidence: &mut Evidence, services: &[&ServiceName], write: &Meta) {
        for &name in services {
            evidence.services.insert(name.clone(), Known::Missing);
            if self.created(&format!("{}/", name.namespace)).is_some_and(|created| created.is_after(write)) {
                evidence.namespaces_created.insert(name.namespace.clone(), None);
            }
        }
    }

    fn note_deletion<T: Object>(&mut self, change: &Change<T>) {
        if let Change::Deleted(object) = change {
            self.deleted_uids.truncate(REMEMBERED);
            self.deleted_uids.push_front(object.meta().uid.as_str().into());
        }
    }

    /// Whether anything changed.
    fn note<E, Keys: IntoIterator<Item = Key>>(&mut self, folded: Folded<E>, keys: fn(E) -> Keys) -> bool {
        match (folded, &mut self.changed) {
            (Folded::Nothing, _) => return false,
            (Folded::One(effect), Changed::Keys(noted)) if noted.len() < REMEMBERED => noted.extend(keys(effect)),
            _ => self.changed = Changed::Everything,
        }
        true
    }
}

#[derive(Default)]
pub struct Cache {
    view: RwLock<View>,
    changes: watch::Sender<()>,
}

impl Cache {
    /// For unit tests: it knows that there is no Service.
    #[cfg(test)]
    pub fn empty() -> Self {
        let mut view = View::default();
        (view.services.health, view.slices.health) = (Health::Current, Health::Current);
        Self { view: view.into(), ..Self::default() }
    }

    pub fn view(&self) -> RwLockReadGuard<'_, View> {
        self.view.read()
    }

    /// Wakes when a fact, a referring object or the health of the watches has changed.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// For one reader only: it takes the notes away.
    pub fn take_changed(&self) -> Changed {
        std::mem::replace(&mut self.view.write().changed, Changed::Keys(BTreeSet::new()))
    }

    fn update(&self, change: impl FnOnce(&mut View) -> bool) {
        let mut view = self.view.write();
        let health = view.health();
        let has_changed = change(&mut view) || view.health() != health;
        drop(view);
        if has_changed {
            self.changes.send_replace(());
        }
    }

    /// Keeps the cache current for ever. Changes of referring objects go to each of `rewritten` that is not full.
    pub async fn follow(self: Arc<Self>, api: Api, rewritten: Vec<mpsc::Sender<Rewritten>>) {
        let services = api.watch(Collection::services(), Only::All, |change| {
            self.update(|view| {
                view.note_deletion(&change);
                let folded = view.services.fold(change);
                view.note(folded, |key| [key])
            });
        });
        let slices = api.watch(Collection::slices(), Only::All, |change| {
            self.update(|view| {
                let folded = view.slices.fold(change);
                view.note(folded, |keys| keys)
            });
        });
        let namespaces = api.watch(Collection::namespaces(), Only::All, |change| {
            self.update(|view| {
                view.note_deletion(&change);
                let folded = view.namespaces.fold(change);
                view.note(folded, |key| [key])
            });
        });
        let referrers = Kind::ALL.map(|kind| {
            let (cache, rewritten) = (&self, &rewritten);
            api.watch(Collection::of(kind), Only::All, move |change| {
                cache.update(|view| match view.referrers[kind as usize].fold(change.map(|object| (kind, object))) {
                    Folded::Nothing => false,
                    Folded::Everything => true,
                    Folded::One(change) => {
                        for port in change.ports_of_new_backends().into_iter().filter(|_| kind.has_webhooks()) {
                            view.new_webhook_reference[0] = Some(Instant::now());
                            if PLAIN_TEXT_PORTS.contains(&port) {
                                view.new_webhook_reference[1] = Some(Instant::now());
                            }
                        }
                        rewritten.iter().for_each(|reader| _ = reader.try_send(change.clone()));
                        true
                    }
                });
            })
        });
        tokio::join!(services, slices, namespaces, futures::future::join_all(referrers));
    }
}

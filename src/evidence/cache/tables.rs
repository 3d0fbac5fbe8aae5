//! The little that is kept of each watched object.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;

use jiff::Timestamp;

use crate::cluster::{Meta, Table};
use crate::evidence::objects::{NamespaceObject, ReferrerObject, ServiceObject, Slice, SliceObject};
use crate::judge::{Endpoints, Kind, Labels, Port, Referrer, Service, TargetPort};

/// `NAMESPACE/NAME` for a Service, `NAMESPACE/` for a namespace.
pub type Key = Box<str>;

/// When an object was created.
#[derive(Clone, Copy, Debug)]
pub struct Created {
    pub at: Timestamp,
    /// The first `resourceVersion` that was seen.
    version: u64,
}

impl Created {
    pub fn of(meta: &Meta) -> Self {
        Self { at: meta.creation_timestamp.unwrap_or_default(), version: meta.resource_version.parse().unwrap_or(0) }
    }

    /// Whether that was after the write that stored `other`. Times are whole seconds, so etcd's revisions break a tie.
    pub fn is_after(self, other: &Meta) -> bool {
        (Some(self.at), self.version) > (other.written(), Self::of(other).version)
    }
}

pub struct ServiceRow {
    pub uid: Box<str>,
    pub created: Created,
    written: Timestamp,
    external: bool,
    /// As text, which takes a tenth of a map's memory. Empty if it selects no pods.
    selector: Box<str>,
    ports: Box<[(u16, Box<str>)]>,
}

impl ServiceRow {
    pub fn selects_pods(&self) -> bool {
        !self.selector.is_empty()
    }

    pub fn selector(&self) -> Labels {
        let pairs = self.selector.split(',').filter_map(|pair| pair.split_once('='));
        pairs.map(|(key, value)| (key.into(), value.into())).collect()
    }

    /// Without the selector and the target ports, which no check in `serve` reads.
    pub fn service(&self, key: &str, slices: &Slices) -> Service {
        let port = |(number, name): &(u16, Box<str>)| Port {
            number: *number,
            name: name.to_string(),
            target: TargetPort::Number(*number),
            endpoints: Endpoints::Unknown,
        };
        let ports = self.ports.iter().map(port).collect();
        let mut service = Service { external: self.external, ports, ..Service::default() };
        Slice::serve(slices.of(key), &mut service, self.created.at, self.written);
        service.has_stale_endpoints &= !self.selects_pods();
        service
    }
}

#[derive(Default)]
pub struct Services(pub HashMap<Key, ServiceRow>);

impl Table for Services {
    type Object = ServiceObject;
    type Effect = Key;

    fn put(&mut self, object: ServiceObject) -> Option<Key> {
        let (key, service, meta) = (Key::from(object.name().key()), object.service(), object.metadata);
        let row = ServiceRow {
            uid: meta.uid.as_str().into(),
            created: self.0.get(&key).filter(|row| *row.uid == meta.uid).map_or(Created::of(&meta), |row| row.created),
            written: meta.written().unwrap_or_default(),
            external: service.external,
            selector: if service.external { "".into() } else { service.selector_text().into() },
            ports: service.ports.into_iter().map(|port| (port.number, port.name.into())).collect(),
        };
        self.0.insert(key.clone(), row);
        Some(key)
    }

    fn remove(&mut self, object: ServiceObject) -> Option<Key> {
        self.0.remove_entry(object.name().key().as_str()).map(|(key, _)| key)
    }
}

#[derive(Default)]
pub struct Slices {
    /// By `SERVICE-KEY SLICE-NAME`, so that a Service's slices lie side by side.
    rows: BTreeMap<Box<str>, Slice>,
    /// A slice's Service by the slice's own key: its label can be moved to another.
    owners: HashMap<Key, Key>,
}

impl Slices {
    pub fn of(&self, service: &str) -> impl Iterator<Item = &Slice> + Clone + use<'_> {
        let (from, to) = (format!("{service} "), format!("{service}!"));
        self.rows.range::<str, _>((Bound::Included(&*from), Bound::Excluded(&*to))).map(|(_, slice)| slice)
    }

    fn take(&mut self, meta: &Meta) -> Option<(Key, Slice)> {
        let owner = self.owners.remove(format!("{}/{}", meta.namespace, meta.name).as_str())?;
        let slice = self.rows.remove(format!("{owner} {}", meta.name).as_str())?;
        Some((owner, slice))
    }
}

impl Table for Slices {
    type Object = SliceObject;
    type Effect = Vec<Key>;

    fn put(&mut self, object: SliceObject) -> Option<Vec<Key>> {
        let Some(owner) = object.owner().map(|name| Key::from(name.key())) else {
            return self.remove(object);
        };
        let (meta, slice) = (&object.metadata, object.slice());
        let before = self.take(meta);
        let same = before.as_ref().is_some_and(|(old_owner, old)| *old_owner == owner && old.stays_ready_as(&slice));
        self.owners.insert(format!("{}/{}", meta.namespace, meta.name).into(), owner.clone());
        self.rows.insert(format!("{owner} {}", meta.name).into(), slice);
        (!same).then(|| before.map(|(old_owner, _)| old_owner).into_iter().chain([owner]).collect())
    }

    fn remove(&mut self, object: SliceObject) -> Option<Vec<Key>> {
        self.take(&object.metadata).map(|(owner, _)| vec![owner])
    }
}

pub struct NamespaceRow {
    pub uid: Box<str>,
    pub created: Created,
    pub labels: Labels,
    pub is_being_deleted: bool,
}

#[derive(Default)]
pub struct Namespaces(pub HashMap<Box<str>, NamespaceRow>);

impl Table for Namespaces {
    type Object = NamespaceObject;
    type Effect = Key;

    fn put(&mut self, NamespaceObject { metadata, labels }: NamespaceObject) -> Option<Key> {
        let known = self.0.get(metadata.name.as_str()).filter(|row| *row.uid == metadata.uid);
        let row = NamespaceRow {
            created: known.map_or(Created::of(&metadata), |row| row.created),
            is_being_deleted: metadata.deletion_timestamp.is_some(),
            uid: metadata.uid.into(),
            labels,
        };
        self.0.insert(metadata.name.as_str().into(), row);
        Some(format!("{}/", metadata.name).into())
    }

    fn remove(&mut self, NamespaceObject { metadata, .. }: NamespaceObject) -> Option<Key> {
        self.0.remove(metadata.name.as_str()).map(|_| format!("{}/", metadata.name).into())
    }
}

/// A referring object with the metadata that tells who wrote and who owns it.
#[derive(Clone, Debug)]
pub struct Cached {
    pub referrer: Referrer,
    pub meta: Meta,
}

/// A change of a referring object, as a watch shows it.
#[derive(Clone, Debug)]
pub struct Rewritten {
    pub before: Option<Cached>,
    pub after: Option<Cached>,
}

impl Rewritten {
    pub(super) fn ports_of_new_backends(&self) -> Vec<u16> {
        let [before, after] = [&self.before, &self.after].map(|cached| {
            cached
                .iter()
                .flat_map(|cached| &cached.referrer.references)
                .map(|own| &own.backend)
                .collect::<BTreeSet<_>>()
        });
        after.difference(&before).map(|backend| backend.port).collect()
    }
}

/// Only those that hold a reference.
#[derive(Default)]
pub struct Referrers(pub BTreeMap<String, Cached>);

impl Table for Referrers {
    type Object = (Kind, ReferrerObject);
    type Effect = Rewritten;

    fn put(&mut self, (kind, object): Self::Object) -> Option<Rewritten> {
        let mut referrer = object.referrer(kind);
        referrer.live.not_served = object.not_served(kind).filter(|_| kind == Kind::ApiService);
        referrer.live.created = object.metadata.creation_timestamp;
        if referrer.references.is_empty() {
            return self.remove((kind, object));
        }
        let cached = Cached { referrer, meta: object.metadata };
        Some(Rewritten { before: self.0.insert(cached.referrer.name.clone(), cached.clone()), after: Some(cached) })
    }

    fn remove(&mut self, (_, object): Self::Object) -> Option<Rewritten> {
        self.0.remove(&object.metadata.name).map(|cached| Rewritten { before: Some(cached), after: None })
    }
}

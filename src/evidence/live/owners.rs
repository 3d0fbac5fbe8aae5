//! Following `ownerReferences`, to learn which objects the garbage collector deletes with the targets.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::from_str;
use serde_json::value::RawValue;

use super::ownership::{Claim, Ownership};
use super::targets::Targets;
use super::{FailedRead, each};
use crate::cluster::{Api, Discovery, Error, Resource};
use crate::evidence::objects::WorkloadObject;
use crate::judge::{InstalledBy, Kind, Workload, WorkloadKind, text};

/// How many levels of owners are followed.
const DEPTH: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    group: String,
    kind: String,
    /// Empty for an object outside any namespace.
    namespace: String,
    name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deleted {
    #[default]
    No,
    /// It depends on an object that could not be read.
    Unknown,
    Yes,
}

/// An object, or one of its owners.
#[derive(Clone, Debug)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub deleted: Deleted,
    /// Whether it is the controller of the object before it.
    pub controls: bool,
    /// Set for the built-in kinds that have a pod template.
    pub workload: Option<Workload>,
}

#[derive(Default)]
struct Object {
    /// The controller comes first, and is marked.
    owners: Vec<(Key, bool)>,
    /// Its namespace and its CRD. The deletion of either one deletes it.
    containers: Vec<Key>,
    claim: Option<Claim>,
    workload: Option<Workload>,
    deleted: Deleted,
    is_absent: bool,
}

pub(super) struct Owners<'a> {
    discovery: &'a Discovery,
    targets: &'a Targets,
    objects: BTreeMap<Key, Object>,
}

impl Key {
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self { group: group.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    pub fn namespace(name: &str) -> Self {
        Self::new("", "Namespace", "", name)
    }

    pub fn referrer(kind: Kind, name: &str) -> Self {
        Self::new(kind.group(), kind.name(), "", name)
    }

    fn title(&self) -> String {
        let path = format!("{}/{}", self.namespace, self.name);
        text::name(&format!("{} {}", self.kind, path.trim_start_matches('/')))
    }

    fn is_workload(&self) -> bool {
        self.group == "apps" && WorkloadKind::named(&self.kind).is_some()
    }

    /// Whether every role for `impact` allows reading it.
    fn is_usual(&self) -> bool {
        self.is_workload() || (self.group.is_empty() && matches!(&*self.kind, "Service" | "Namespace"))
    }
}

impl Owner {
    pub fn title(&self) -> String {
        format!("{} {}", text::name(&self.kind), text::name(&self.name))
    }
}

impl<'a> Owners<'a> {
    pub fn new(discovery: &'a Discovery, targets: &'a Targets) -> Self {
        Self { discovery, targets, objects: BTreeMap::new() }
    }

    fn resource(&self, group: &str, kind: &str) -> Option<&'a Resource> {
        self.discovery.all().find(|it| it.group == group && it.kind == kind)
    }

    /// An object that has been read already.
    pub fn add(&mut self, key: Key, ownership: &Ownership) {
        let object = self.object(&key, ownership);
        self.objects.insert(key, object);
    }

    fn object(&self, key: &Key, ownership: &Ownership) -> Object {
        let owners = ownership.links().into_iter().map(|link| {
            let is_namespaced = self.resource(link.group(), &link.kind).is_none_or(|it| it.namespaced);
            let namespace = if is_namespaced { &key.namespace } else { "" };
            (Key::new(link.group(), &link.kind, namespace, &link.name), link.controller)
        });
        let crd = self.resource(&key.group, &key.kind).map(|it| Key::referrer(Kind::Crd, &it.full_name()));
        let claim = ownership.claim().filter(|claim| self.targets.releases.contains(&claim.release));
        let is_target = claim.as_ref().is_some_and(|claim| claim.is_deleted())
            || self.targets.uids.contains(ownership.uid())
            || (*key == Key::namespace(&key.name) && self.targets.namespaces.contains(&key.name));
        Object {
            owners: owners.collect(),
            containers: crd.into_iter().chain([Key::namespace(&key.namespace)]).collect(),
            deleted: if is_target { Deleted::Yes } else { Deleted::No },
            claim,
            ..Object::default()
        }
    }

    /// Reads these objects unless they were added, and their owners, and works out which are deleted.
    pub async fn read(&mut self, api: &Api, first: BTreeSet<Key>) -> Vec<FailedRead> {
        let (mut seen, mut next, mut failed) = (first.clone(), first, Vec::new());
        for _ in 0..DEPTH {
            let unread = Vec::from_iter(next.iter().filter(|key| !self.has(key)).cloned());
            for (key, answer) in each(unread, async |key| self.get(api, key).await).await {
                let blank = || self.object(&key, &Ownership::default());
                let object = match answer {
                    Ok(Some((ownership, workload))) => Object { workload, ..self.object(&key, &ownership) },
                    Ok(None) => Object { is_absent: true, ..blank() },
                    Err(error) => {
                        failed.push((key.clone(), error));
                        Object { deleted: blank().deleted.max(Deleted::Unknown), ..blank() }
                    }
                };
                self.objects.insert(key, object);
            }
            let owners = next.iter().flat_map(|key| &self.objects[key].owners).map(|(key, _)| key.clone());
            next = owners.filter(|key| seen.insert(key.clone())).collect();
        }
        self.cascade();
        // No role covers every kind. Outside the release's namespace, such an owner is seldom part of the release.
        failed.retain(|(key, error)| {
            let matters = key.namespace == self.targets.namespace && self.deleted(key) != Deleted::Yes;
            matters || key.is_usual() || !error.is_forbidden()
        });
        failed.into_iter().map(|(key, error)| FailedRead { request: format!("get {}", key.title()), error }).collect()
    }

    /// Only a release can hold other kinds than the usual ones. Otherwise those are not read, and need no permission.
    async fn get(&self, api: &Api, key: &Key) -> Result<Option<(Ownership, Option<Workload>)>, Error> {
        let is_read = key.is_usual() || (!self.targets.releases.is_empty() && key.kind != "Node");
        let Some(resource) = self.resource(&key.group, &key.kind).filter(|_| is_read) else {
            return Ok(Some(Default::default()));
        };
        let raw: Option<Box<RawValue>> = api.get(&resource.collection(Some(&key.namespace)), &key.name).await?;
        let Some(raw) = raw else { return Ok(None) };
        let object = key.is_workload().then(|| from_str::<WorkloadObject>(raw.get())).transpose()?;
        Ok(Some((from_str(raw.get())?, object.and_then(|it| it.workload(&key.kind)))))
    }

    /// The garbage collector deletes an object once all its owners are gone.
    fn cascade(&mut self) {
        loop {
            let changes = self.objects.iter().filter_map(|(key, object)| {
                let exists = |owner: &&Key| self.objects.get(owner).is_none_or(|it| !it.is_absent);
                let owners = object.owners.iter().map(|(owner, _)| owner).filter(exists).map(|it| self.deleted(it));
                let deleted = object.containers.iter().map(|it| self.deleted(it)).chain(owners.min()).max()?;
                (deleted > object.deleted).then(|| (key.clone(), deleted))
            });
            let changes: Vec<_> = changes.collect();
            if changes.is_empty() {
                return;
            }
            for (key, deleted) in changes {
                self.objects.entry(key).and_modify(|object| object.deleted = deleted);
            }
        }
    }

    pub fn has(&self, key: &Key) -> bool {
        self.objects.contains_key(key)
    }

    pub fn deleted(&self, key: &Key) -> Deleted {
        self.objects.get(key).map_or(Deleted::No, |object| object.deleted)
    }

    /// The object itself, its controller or first owner, and so on.
    pub fn chain(&self, first: Key) -> Vec<Owner> {
        let links =
            std::iter::successors(Some((first, false)), |(key, _)| self.objects.get(key)?.owners.first().cloned());
        let owner = |(key, controls): (Key, bool)| {
            let (deleted, workload) = (self.deleted(&key), self.objects.get(&key).and_then(|it| it.workload.clone()));
            Owner { kind: key.kind, name: key.name, deleted, controls, workload }
        };
        links.take(DEPTH).map(owner).collect()
    }

    pub fn has_part_of(&self, release: &InstalledBy) -> bool {
        self.objects.values().any(|object| object.claim.as_ref().is_some_and(|claim| claim.release == *release))
    }

    /// The titles of the objects that are taken to go with their release, although they say `keep`.
    pub fn not_kept(&self) -> Vec<String> {
        let is_not_kept = |object: &Object| object.claim.as_ref().is_some_and(|it| it.says_keep && it.is_deleted());
        let others = self.objects.iter().filter(|(key, _)| Kind::find(&key.group, &key.kind).is_none());
        others.filter(|(_, object)| is_not_kept(object)).map(|(key, _)| key.title()).collect()
    }

    /// A `keep` that may well be in the chart must not clear a reference.
    pub fn is_surely_deleted(&self, key: &Key) -> bool {
        let object = self.objects.get(key);
        object.is_some_and(|it| it.deleted == Deleted::Yes && it.claim.as_ref().is_none_or(|claim| !claim.says_keep))
    }
}

//! Following `ownerReferences`, to learn whose deletion takes an object with it.

use serde::Deserialize;
use serde_json::from_str;
use serde_json::value::RawValue;

use crate::cluster::{Api, Discovery, Error, Meta, Plain};
use crate::evidence::objects::WorkloadObject;
use crate::judge::{InstalledBy, Workload, WorkloadKind, text};

/// Nothing keeps owners from forming a circle.
const DEPTH: usize = 8;

#[derive(Clone, Debug)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub uid: String,
    /// The release whose removal deletes it.
    pub release: Option<InstalledBy>,
    /// Set for the built-in kinds that have a pod template.
    pub workload: Option<Workload>,
}

impl Owner {
    pub(super) fn new(kind: &str, meta: &Meta, workload: Option<Workload>) -> Self {
        let release = meta.installation().release;
        Self { kind: kind.into(), name: meta.name.clone(), uid: meta.uid.clone(), release, workload }
    }

    pub fn title(&self) -> String {
        format!("{} {}", text::name(&self.kind), text::name(&self.name))
    }
}

/// An object's `ownerReferences`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Links {
    metadata: LinksMeta,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LinksMeta {
    owner_references: Vec<Link>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Link {
    api_version: String,
    kind: String,
    name: String,
    uid: String,
    controller: bool,
}

impl Links {
    /// The controller, or else the first owner.
    pub fn main(&self) -> Option<Link> {
        self.metadata.owner_references.iter().min_by_key(|link| !link.controller).cloned()
    }
}

impl Link {
    pub fn service(name: &str) -> Self {
        Self { api_version: "v1".into(), kind: "Service".into(), name: name.into(), ..Self::default() }
    }

    pub fn title(&self, namespace: &str) -> String {
        text::name(&format!("{} {namespace}/{}", self.kind, self.name))
    }
}

pub(super) struct OwnerReader<'a> {
    pub api: &'a Api,
    pub discovery: &'a Discovery,
    /// Otherwise an owner that is no built-in workload is only named, so that it takes no permission.
    pub reads_any_kind: bool,
}

impl OwnerReader<'_> {
    /// The object that `first` names, its owner, and so on.
    pub async fn chain(&self, namespace: &str, first: &Link) -> Result<Vec<Owner>, Error> {
        let (mut chain, mut next) = (Vec::new(), Some(first.clone()));
        while let Some(Link { api_version, kind, name, uid, .. }) = next.take().filter(|_| chain.len() < DEPTH) {
            let is_workload = api_version == "apps/v1" && WorkloadKind::named(&kind).is_some();
            let is_read = is_workload || kind == "Service" || (self.reads_any_kind && kind != "Node");
            let raw: Option<Box<RawValue>> = match self.discovery.served(&api_version, &kind).filter(|_| is_read) {
                Some(resource) => self.api.get(&resource.collection(Some(namespace)), &name).await?,
                None => None,
            };
            let Some(raw) = raw else {
                chain.push(Owner { kind, name, uid, release: None, workload: None });
                break;
            };
            let workload = if is_workload { from_str::<WorkloadObject>(raw.get())?.workload(&kind) } else { None };
            chain.push(Owner::new(&kind, &from_str::<Plain>(raw.get())?.metadata, workload));
            next = from_str::<Links>(raw.get())?.main();
        }
        Ok(chain)
    }
}

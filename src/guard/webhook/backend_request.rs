//! The part of an admission request that `breaks-reference` reads.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::cluster::Meta;
use crate::evidence::objects::{ServiceObject, WorkloadObject, rollout};
use crate::judge::{BackendWrite, InstalledBy, Workload, WorkloadEdit, WorkloadKind};

#[derive(Debug)]
pub struct BackendRequest {
    pub namespace: String,
    pub write: BackendWrite,
    /// What installed the object. A Scale and an Eviction have none: no installer sends those.
    pub release: Option<InstalledBy>,
    /// That of an object that is being deleted.
    pub uid: Option<String>,
}

/// A workload or its Scale.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Scalable {
    metadata: Meta,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    replicas: Option<u32>,
    template: Option<Box<RawValue>>,
    #[serde(alias = "updateStrategy")]
    strategy: Option<Value>,
}

impl BackendRequest {
    fn new(meta: &Meta, write: BackendWrite) -> Self {
        Self { namespace: meta.namespace.clone(), write, release: meta.installed_by(|_| false), uid: None }
    }

    pub(super) fn service(new: &ServiceObject) -> Self {
        Self::new(&new.metadata, BackendWrite::Service { name: new.metadata.name.clone(), new: new.service() })
    }

    pub(super) fn eviction(namespace: &str, pod: &str) -> Self {
        Self {
            namespace: namespace.into(),
            write: BackendWrite::Eviction { pod: pod.into() },
            release: None,
            uid: None,
        }
    }

    pub(super) fn deletion(kind: WorkloadKind, old: Meta) -> Self {
        let write = BackendWrite::Workload { kind, name: old.name.clone(), edit: WorkloadEdit::Delete };
        Self { uid: Some(old.uid.clone()), ..Self::new(&old, write) }
    }

    /// `None` for a Scale to more than zero.
    pub(super) fn update(kind: WorkloadKind, old: Scalable, Scalable { metadata, spec }: Scalable) -> Option<Self> {
        let pods =
            |template: &RawValue| serde_json::from_str::<WorkloadObject>(template.get()).ok()?.workload(kind.name());
        let edit = match (spec.replicas, spec.template) {
            // A Scale leaves out a zero.
            (Some(0), _) | (None, None) => WorkloadEdit::ScaleToZero,
            (_, template) => {
                let (old, new) = old.spec.template.zip(template)?;
                let (replicas, rollout) = (spec.replicas, rollout(kind.name(), spec.strategy.as_ref()));
                let replaces_pods = old.get() != new.get();
                let new = Workload { replicas, rollout, ..pods(&new)? };
                WorkloadEdit::Template { old: pods(&old)?.into(), new: new.into(), replaces_pods }
            }
        };
        Some(Self::new(&metadata, BackendWrite::Workload { kind, name: metadata.name.clone(), edit }))
    }
}

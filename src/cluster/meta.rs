//! The part of `metadata` that undangle reads.

use jiff::Timestamp;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};

pub const IGNORE_ANNOTATION: &str = "undangle.dev/ignore";
/// Marks the dry runs with which undangle tests its own gates.
pub const CANARY_ANNOTATION: &str = "undangle.dev/canary";

/// Go, and so Kubernetes, reads `null` as the zero value. Only lists, maps and numbers need this.
pub fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

/// Anything that can be listed and watched.
pub trait Object: DeserializeOwned + Clone + std::fmt::Debug + Send + Sync + 'static {
    fn meta(&self) -> &Meta;
}

/// An object of which only the metadata matters.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Plain {
    pub metadata: Meta,
}

impl Object for Plain {
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    #[serde(deserialize_with = "nullable")]
    pub generation: u64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub annotations: Annotations,
    pub labels: KnownLabels,
    #[serde(deserialize_with = "nullable")]
    pub owner_references: Vec<Owner>,
    #[serde(deserialize_with = "nullable")]
    pub managed_fields: Vec<ManagedFields>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Annotations {
    #[serde(rename = "undangle.dev/ignore")]
    pub ignore: Option<String>,
    #[serde(rename = "undangle.dev/canary")]
    pub canary: Option<String>,
    #[serde(rename = "undangle.dev/format")]
    pub format: Option<String>,
    #[serde(rename = "undangle.dev/applied")]
    pub applied: Option<String>,
    #[serde(rename = "undangle.dev/unblocked")]
    pub unblocked: Option<String>,
    #[serde(rename = "undangle.dev/self-repair")]
    pub self_repair: Option<String>,
    #[serde(rename = "deployment.kubernetes.io/revision")]
    pub revision: Option<String>,
    #[serde(rename = "cert-manager.io/inject-ca-from")]
    pub ca_from: Option<IgnoredAny>,
    #[serde(rename = "cert-manager.io/inject-ca-from-secret")]
    pub ca_from_secret: Option<IgnoredAny>,
    #[serde(rename = "cert-manager.io/inject-apiserver-ca")]
    pub ca_of_api_server: Option<IgnoredAny>,
    #[serde(rename = "service.beta.openshift.io/inject-cabundle")]
    pub ca_of_openshift: Option<IgnoredAny>,
    #[serde(rename = "helm.sh/hook")]
    pub helm_hook: Option<String>,
    #[serde(rename = "helm.sh/resource-policy")]
    pub helm_resource_policy: Option<String>,
    #[serde(rename = "meta.helm.sh/release-name")]
    pub helm_release_name: Option<String>,
    #[serde(rename = "meta.helm.sh/release-namespace")]
    pub helm_release_namespace: Option<String>,
    #[serde(rename = "argocd.argoproj.io/hook")]
    pub argo_hook: Option<String>,
    #[serde(rename = "argocd.argoproj.io/sync-options")]
    pub argo_sync_options: Option<String>,
    #[serde(rename = "argocd.argoproj.io/tracking-id")]
    pub argo_tracking_id: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct KnownLabels {
    #[serde(rename = "velero.io/restore-name")]
    pub velero_restore: Option<String>,
    #[serde(rename = "kubernetes.io/service-name")]
    pub service: Option<String>,
    #[serde(rename = "endpointslice.kubernetes.io/managed-by")]
    pub slice_manager: Option<String>,
    #[serde(rename = "app.kubernetes.io/instance")]
    pub instance: Option<String>,
    #[serde(rename = "argocd.argoproj.io/instance")]
    pub argo_instance: Option<String>,
    #[serde(rename = "helm.toolkit.fluxcd.io/namespace")]
    pub flux_release_namespace: Option<String>,
    #[serde(rename = "helm.toolkit.fluxcd.io/name")]
    pub flux_release: Option<String>,
    #[serde(rename = "kustomize.toolkit.fluxcd.io/namespace")]
    pub flux_kustomization_namespace: Option<String>,
    #[serde(rename = "kustomize.toolkit.fluxcd.io/name")]
    pub flux_kustomization: Option<String>,
    #[serde(rename = "olm.owner.namespace")]
    pub olm_namespace: Option<String>,
    #[serde(rename = "olm.owner")]
    pub olm_owner: Option<String>,
    #[serde(rename = "addonmanager.kubernetes.io/mode")]
    pub addon_mode: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub uid: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ManagedFields {
    pub manager: String,
    pub subresource: String,
    #[serde(deserialize_with = "time_if_any")]
    pub time: Option<Timestamp>,
}

/// A client can set this time, to a year past jiff's last too. One such object must not make a whole list unreadable.
fn time_if_any<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Timestamp>, D::Error> {
    Ok(Option::<String>::deserialize(input)?.and_then(|time| time.parse().ok()))
}

impl Meta {
    /// Only what tells which object it is.
    pub fn identity(self) -> Self {
        Self { name: self.name, namespace: self.namespace, uid: self.uid, ..Self::default() }
    }

    fn last_write(&self) -> Option<&ManagedFields> {
        self.managed_fields.iter().filter(|entry| entry.subresource.is_empty()).max_by_key(|entry| entry.time)
    }

    /// When it was last written, its status aside.
    pub fn written(&self) -> Option<Timestamp> {
        self.last_write().and_then(|entry| entry.time).max(self.creation_timestamp)
    }

    /// The field manager of that write.
    pub fn manager(&self) -> &str {
        self.last_write().map_or("", |entry| &entry.manager)
    }

    /// Whether the write that turns `before` into this is a restore by Velero.
    pub fn restored_by_velero(&self, before: Option<&Self>) -> bool {
        let label = &self.labels.velero_restore;
        label.is_some() && before.is_none_or(|before| before.labels.velero_restore != *label)
    }
}

//! An object of undangle's manifests, which someone may have deleted.

use std::fmt;

use serde::de::IgnoredAny;

use super::Install;
use crate::cluster::{Api, Collection, Error};
use crate::judge::{Kind, text};

pub struct OwnObject {
    kind: &'static str,
    collection: Collection,
    name: String,
}

impl OwnObject {
    fn of(kind: Kind, name: String) -> Self {
        Self { kind: kind.name(), collection: Collection::of(kind), name }
    }

    pub fn configuration(name: String) -> Self {
        Self::of(Kind::Validating, name)
    }

    pub fn policy(name: String) -> Self {
        let collection = Collection::new("admissionregistration.k8s.io/v1", "validatingadmissionpolicies");
        Self { kind: "ValidatingAdmissionPolicy", collection, name }
    }

    pub fn policy_binding(name: String) -> Self {
        Self::of(Kind::PolicyBinding, name)
    }

    pub fn cluster_role_binding(name: String) -> Self {
        let collection = Collection::new("rbac.authorization.k8s.io/v1", "clusterrolebindings");
        Self { kind: "ClusterRoleBinding", collection, name }
    }

    pub fn report(install: &Install) -> Self {
        Self { kind: "ConfigMap", collection: install.config_maps(), name: install.report() }
    }

    pub async fn exists(&self, api: &Api) -> Result<bool, Error> {
        Ok(api.get::<IgnoredAny>(&self.collection, &self.name).await?.is_some())
    }

    /// One that cannot be read is taken to exist.
    pub async fn is_missing(&self, api: &Api) -> bool {
        matches!(self.exists(api).await, Ok(false))
    }

    pub async fn first_missing(api: &Api, objects: impl IntoIterator<Item = Self>) -> Option<Self> {
        for object in objects {
            if object.is_missing(api).await {
                return Some(object);
            }
        }
        None
    }
}

impl fmt::Display for OwnObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, text::name(&self.name))
    }
}

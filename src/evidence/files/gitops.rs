//! The objects of Flux and Argo CD, and those that they refer to, as they are in the files.

use serde_json::Value;

use super::renderable::Renderable;
use super::yaml::json::Fields;
use crate::judge::Location;

/// An object that has a controller deploy other objects, such as a HelmRelease.
#[derive(Clone)]
pub struct Deployer {
    pub kind: Renderable,
    pub namespace: String,
    pub name: String,
    /// Null without `--build`.
    pub spec: Value,
    pub location: Location,
}

impl Deployer {
    /// Those of an Application.
    pub fn argo_sources(&self) -> &[Value] {
        match self.spec["sources"].items() {
            [] => std::slice::from_ref(&self.spec["source"]),
            several => several,
        }
    }

    pub fn full_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

/// What a deployer can refer to: a Flux source, a ConfigMap or a Secret. Only `--build` keeps these.
#[derive(Clone)]
pub struct Referent {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub object: Value,
    /// Why it may differ from what the cluster has.
    pub caveat: Option<String>,
}

impl Referent {
    pub fn is_kind(group: &str, kind: &str) -> bool {
        matches!(
            (group, kind),
            ("", "ConfigMap" | "Secret")
                | ("source.toolkit.fluxcd.io", _)
                | ("source.extensions.fluxcd.io", "ArtifactGenerator")
        )
    }
}

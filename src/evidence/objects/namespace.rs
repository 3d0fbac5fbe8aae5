//! A Namespace with all its labels, which a `namespaceSelector` may need.

use jiff::Timestamp;
use serde::Deserialize;

use crate::cluster::{Meta, Object, nullable};
use crate::judge::Labels;

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Wire")]
pub struct NamespaceObject {
    pub metadata: Meta,
    pub labels: Labels,
}

#[derive(Deserialize)]
struct Wire {
    metadata: WireMeta,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireMeta {
    name: String,
    uid: String,
    resource_version: String,
    creation_timestamp: Option<Timestamp>,
    #[serde(deserialize_with = "nullable")]
    labels: Labels,
}

impl From<Wire> for NamespaceObject {
    fn from(Wire { metadata: WireMeta { name, uid, resource_version, creation_timestamp, labels } }: Wire) -> Self {
        Self { metadata: Meta { name, uid, resource_version, creation_timestamp, ..Meta::default() }, labels }
    }
}

impl Object for NamespaceObject {
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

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
    deletion_timestamp: Option<Timestamp>,
    #[serde(deserialize_with = "nullable")]
    labels: Labels,
}

impl From<Wire> for NamespaceObject {
    fn from(Wire { metadata }: Wire) -> Self {
        let WireMeta { name, uid, resource_version, creation_timestamp, deletion_timestamp, labels } = metadata;
        let metadata = Meta { name, uid, resource_version, creation_timestamp, deletion_timestamp, ..Meta::default() };
        Self { metadata, labels }
    }
}

impl Object for NamespaceObject {
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

//! An object of any kind, as a list of metadata has it.

use jiff::Timestamp;
use serde::Deserialize;

use crate::cluster::nullable;
use crate::judge::Labels;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AnyObject {
    pub metadata: AnyMeta,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AnyMeta {
    pub name: String,
    pub namespace: Option<String>,
    #[serde(deserialize_with = "nullable")]
    pub labels: Labels,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
}

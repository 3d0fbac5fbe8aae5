//! The annotation with which `fix --unblock` records what it changed. This is a stored format.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const UNBLOCKED_ANNOTATION: &str = "undangle.dev/unblocked";
const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct UnblockedMark {
    version: u32,
    pub webhooks: BTreeMap<String, Unblocked>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Unblocked {
    pub time: Timestamp,
    /// The id of the check whose finding was the reason.
    pub check: String,
    /// What it had before, if that was changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<u64>,
}

impl UnblockedMark {
    /// An annotation that is absent or damaged marks nothing.
    pub fn parse(annotation: Option<&str>) -> Self {
        let parsed = annotation.and_then(|json| serde_json::from_str(json).ok());
        parsed.unwrap_or(Self { version: VERSION, webhooks: BTreeMap::new() })
    }
}

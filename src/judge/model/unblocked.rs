//! The annotation with which `fix --unblock` and self-repair record what they changed. This is a stored format.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const UNBLOCKED_ANNOTATION: &str = "undangle.dev/unblocked";
const VERSION: u64 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct UnblockedMark {
    version: u64,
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
    /// The server did it, and undoes it once the backend is back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub self_repair: bool,
}

/// Such an annotation may hold the only record of a webhook's settings, so nothing writes over it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnreadableMark {
    #[error(
        "its annotation {UNBLOCKED_ANNOTATION} is damaged: correct it, or put the webhooks back by hand and remove it"
    )]
    Damaged,
    #[error(
        "its annotation {UNBLOCKED_ANNOTATION} has version {0}, and this undangle reads up to version {VERSION}: use a newer undangle"
    )]
    Later(u64),
}

impl Default for UnblockedMark {
    fn default() -> Self {
        Self { version: VERSION, webhooks: BTreeMap::new() }
    }
}

impl UnblockedMark {
    /// An annotation that is absent marks nothing.
    pub fn parse(annotation: Option<&str>) -> Result<Self, UnreadableMark> {
        let Some(annotation) = annotation else { return Ok(Self::default()) };
        let json: Value = serde_json::from_str(annotation).map_err(|_| UnreadableMark::Damaged)?;
        match json["version"].as_u64() {
            Some(VERSION) => Self::deserialize(json).map_err(|_| UnreadableMark::Damaged),
            Some(later) if later > VERSION => Err(UnreadableMark::Later(later)),
            _ => Err(UnreadableMark::Damaged),
        }
    }
}

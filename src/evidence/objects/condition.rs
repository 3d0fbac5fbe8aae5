//! An entry of `status.conditions`.

use serde::Deserialize;

use crate::judge::text;

/// A condition, or any other state with a reason and a message.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    #[serde(rename = "lastTransitionTime")]
    pub since: Option<jiff::Timestamp>,
    #[serde(rename = "lastUpdateTime")]
    pub updated: Option<jiff::Timestamp>,
}

impl Condition {
    pub fn find<'a>(conditions: &'a [Self], kind: &str, status: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.r#type == kind && condition.status == status)
    }

    /// Its message, or else its reason, fit to be a clause.
    pub fn words(&self) -> String {
        let words = if self.message.is_empty() { &self.reason } else { &self.message };
        text::printable(words.trim().trim_end_matches('.'))
    }
}

//! The fields that only a live object has, which `serve` and `lint` never build.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::judge::text;

/// One JSON object read as two types, each skipping what it does not name.
pub(super) struct Both<A, B>(pub A, pub B);

impl<'de, A: DeserializeOwned, B: DeserializeOwned> Deserialize<'de> for Both<A, B> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(input)?.get();
        Ok(Self(serde_json::from_str(raw).map_err(Error::custom)?, serde_json::from_str(raw).map_err(Error::custom)?))
    }
}

/// A condition, or any other state with a reason and a message.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Condition {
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

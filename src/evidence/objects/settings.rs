//! Digests of a pod template's values, which show that a file changes the template without keeping any of them.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use serde::Deserialize;
use serde_json::Value;

use super::resources::quantity;

/// One digest for each value that is set, with its path.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Value")]
pub(super) struct Settings(Vec<u64>);

impl From<Value> for Settings {
    fn from(value: Value) -> Self {
        let below = |key: &str, inner| Vec::from_iter(Self::from(inner).under(key));
        let of_text = |text: String| match quantity(&text) {
            // The API server leaves out what is empty or zero, and writes `0.5` as `500m`.
            _ if text.is_empty() => Vec::new(),
            Some(0.0) => Vec::new(),
            Some(amount) => vec![digest(amount.to_bits())],
            None => vec![digest(text)],
        };
        Self(match value {
            Value::Null | Value::Bool(false) => Vec::new(),
            Value::String(text) => of_text(text),
            Value::Array(items) => items.into_iter().flat_map(|item| below("", item)).collect(),
            Value::Object(fields) => fields.into_iter().flat_map(|(key, field)| below(&key, field)).collect(),
            other => of_text(other.to_string()),
        })
    }
}

impl Settings {
    pub fn under(&self, path: impl Hash + Copy) -> BTreeSet<u64> {
        self.0.iter().map(|value| digest((path, value))).collect()
    }
}

fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_the_api_server_adds_or_respells_is_no_change() {
        let live = Settings::from(json!({"cpu": "500m", "args": ["a"], "added": 1})).under("");
        let is_a_change = |file| !Settings::from(file).under("").is_subset(&live);
        assert!(!is_a_change(json!({"cpu": 0.5, "args": ["a"], "stdin": false, "value": ""})));
        assert!(is_a_change(json!({"cpu": 1})) && is_a_change(json!({"args": ["a", "b"]})));
    }
}

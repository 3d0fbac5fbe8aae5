//! YAML as the JSON that Kubernetes, Helm and kustomize make of it.

use serde_json::Value as Json;

use super::de::number;
use super::documents::{self, Documents, Failure};
use super::mark::Mark;
use super::tree::{Node, Value};

impl Node<'_> {
    pub fn to_json(&self) -> Json {
        match &self.value {
            Value::Null => Json::Null,
            Value::Plain(text) => scalar(text),
            Value::Quoted(text) => (**text).into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(entries) => entries.iter().map(|(key, value)| (&**key, value.to_json())).collect(),
        }
    }
}

fn scalar(text: &str) -> Json {
    match text {
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => true.into(),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => false.into(),
        _ if let Some(number) = number(text) => number.into(),
        _ if let Ok(number) = text.parse::<i64>() => number.into(),
        _ => text.parse().ok().and_then(serde_json::Number::from_f64).map_or_else(|| text.into(), Json::Number),
    }
}

/// The documents that are not empty.
pub fn parse(text: &str) -> Result<Vec<Json>, Failure> {
    let mut budget = documents::alias_budget(text);
    let all = Documents::new(text, Mark::default(), &mut budget).map(|document| Ok(document?.to_json()));
    all.filter(|document| !matches!(document, Ok(Json::Null))).collect()
}

/// The text of each document, with the `---` that begins it.
pub fn split(text: &str) -> Vec<&str> {
    let separators = memchr::memmem::find_iter(text.as_bytes(), "\n---").map(|at| at + 1);
    let ends = separators.filter(|at| text[at + 3..].starts_with(['\n', '\r', ' ', '\t', '#']));
    let mut start = 0;
    ends.chain([text.len()]).map(|end| &text[std::mem::replace(&mut start, end)..end]).collect()
}

/// Reads an object that nothing has validated. What has another type counts as absent.
pub trait Fields {
    /// Unless it is empty.
    fn text(&self) -> Option<&str>;
    /// Also of a number, as in `version: 1.2`.
    fn scalar(&self) -> Option<String>;
    fn items(&self) -> &[Json];

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.items().iter().filter_map(Json::text)
    }
}

impl Fields for Json {
    fn text(&self) -> Option<&str> {
        self.as_str().filter(|text| !text.is_empty())
    }

    fn scalar(&self) -> Option<String> {
        match self {
            Self::Number(_) | Self::Bool(_) => Some(self.to_string()),
            _ => self.text().map(Into::into),
        }
    }

    fn items(&self) -> &[Json] {
        self.as_array().map_or(&[], Vec::as_slice)
    }
}

/// Every string in a value, at any depth.
pub fn strings(value: &Json) -> Vec<&str> {
    match value {
        Json::String(text) => vec![text],
        Json::Array(items) => items.iter().flat_map(strings).collect(),
        Json::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_have_the_types_of_yaml_1_1() {
        let read = parse("[yes, 'yes', Off, 0x10, -3, 1.5, 1.2.3, inf, ~, '443']").unwrap();
        assert_eq!(read, [json!([true, "yes", false, 16, -3, 1.5, "1.2.3", "inf", null, "443"])]);
    }

    #[test]
    fn only_a_separator_splits() {
        assert_eq!(split("a: |\n  ---\n----: b\n---\nc: 1\n"), ["a: |\n  ---\n----: b\n", "---\nc: 1\n"]);
    }
}

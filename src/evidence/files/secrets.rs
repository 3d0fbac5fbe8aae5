//! Keeps the values of Secrets out of the output.

use std::collections::{BTreeSet, HashSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::yaml::json::{self, Fields};
use crate::judge::text;

/// A shorter text is part of too many words, and no secret.
const SHORTEST: usize = 4;
/// A template can cut a value and change its case, so any piece of this length is hidden too.
const PIECE: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct Secrets {
    /// Each in every form that is looked for.
    texts: BTreeSet<String>,
    /// In lower case.
    pieces: HashSet<Vec<u8>>,
    /// Also if no value is long enough to look for.
    has_any: bool,
}

impl Secrets {
    pub(super) fn add(&mut self, value: &str) {
        let parts = value.lines().map(str::trim).filter(|line| line.len() >= SHORTEST);
        self.texts.extend(parts.flat_map(|line| [line.into(), text::name(line), BASE64_STANDARD.encode(line)]));
        let words = value.lines().map(str::trim).filter(|line| !line.contains(' '));
        self.pieces.extend(words.flat_map(|word| word.as_bytes().windows(PIECE)).map(<[u8]>::to_ascii_lowercase));
        self.has_any = true;
    }

    /// Helm values.
    pub(super) fn add_values(&mut self, values: &Value) {
        self.has_any = true;
        match values {
            Value::Array(items) => items.iter().for_each(|item| self.add_values(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add_values(field)),
            Value::String(text) => self.add(text),
            // A number that could be a port is no secret.
            Value::Number(number) if number.as_u64().is_none_or(|it| it > u16::MAX.into()) => {
                self.add(&number.to_string())
            }
            _ => {}
        }
    }

    /// The values of a Secret, as they are written and as they are meant.
    pub(super) fn add_object(&mut self, secret: &Value) {
        let written = ["data", "stringData"].into_iter().flat_map(|field| json::strings(&secret[field]));
        written.for_each(|value| self.add(value));
        entries(secret).iter().flat_map(|(_, value)| value).for_each(|value| self.add(value));
    }

    pub(super) fn extend(&mut self, other: &Self) {
        self.texts.extend(other.texts.iter().cloned());
        self.pieces.extend(other.pieces.iter().cloned());
        self.has_any |= other.has_any;
    }

    pub fn is_empty(&self) -> bool {
        !self.has_any
    }

    pub(super) fn are_in(&self, text: &str) -> bool {
        self.texts.iter().any(|value| text.contains(value)) || self.pieces_in(text).next().is_some()
    }

    /// The byte at which each begins.
    fn pieces_in(&self, text: &str) -> impl Iterator<Item = usize> {
        let windows = text.as_bytes().windows(PIECE).enumerate();
        windows
            .filter(|(_, it)| !self.pieces.is_empty() && self.pieces.contains(&it.to_ascii_lowercase()))
            .map(|it| it.0)
    }

    pub fn hide(&self, text: &mut String) {
        let mut found = Vec::from_iter(self.texts.iter().filter(|value| text.contains(*value)));
        // One value may be a part of another.
        found.sort_by_key(|value| std::cmp::Reverse(value.len()));
        found.into_iter().for_each(|value| *text = text.replace(value, "***"));
        let (mut shown, mut end) = (String::new(), 0);
        for start in self.pieces_in(text).map(|at| text.floor_char_boundary(at)) {
            if start > end || end == 0 {
                shown += &text[end..start];
                shown += "***";
            }
            end = text.ceil_char_boundary(start + PIECE);
        }
        *text = shown + &text[end..];
    }
}

/// The keys of a ConfigMap or a Secret, each with its value unless that is encrypted.
pub fn entries(object: &Value) -> Vec<(&str, Option<String>)> {
    let fields = |field: &str| object[field].as_object().into_iter().flatten();
    let decode = |text: String| String::from_utf8(BASE64_STANDARD.decode(text.replace('\n', "")).ok()?).ok();
    let text = |value: &Value| value.scalar().unwrap_or_default();
    let is_secret = object["kind"] == "Secret";
    let data =
        fields("data").map(|(key, value)| (key, if is_secret { decode(text(value)) } else { Some(text(value)) }));
    let all = data.chain(fields("stringData").map(|(key, value)| (key, Some(text(value)))));
    all.map(|(key, value)| (key.as_str(), value.filter(|value| !is_encrypted(value)))).collect()
}

/// By SOPS: the text itself, or the values of the file that it holds.
pub fn is_encrypted(text: &str) -> bool {
    text.contains("ENC[AES256_GCM,")
}

#[test]
fn a_value_that_was_cut_or_changed_in_case_is_hidden_too() {
    let mut secrets = Secrets::default();
    secrets.add("hunter2canary-long-secret");
    for form in ["hunter2canary-long-secret", "HUNTER2CANARY", "canary-long-s"] {
        let mut text = format!("Service é/{form} does not exist");
        secrets.hide(&mut text);
        assert_eq!(text, "Service é/*** does not exist");
    }
}

//! Reads the types of [`crate::evidence::objects`] from a tree, with scalars as kubectl's YAML 1.1 has them.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use super::mark::Mark;
use super::tree::{Node, Value};

/// The most of a wrong value that a message repeats.
const MESSAGE_CHARS: usize = 200;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    /// Of the innermost value.
    pub mark: Option<Mark>,
}

impl de::Error for Error {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        // serde names the Rust type.
        let message = message.to_string().replace("expected u16", "expected a port number");
        Self { message: message.chars().take(MESSAGE_CHARS).collect(), mark: None }
    }
}

impl Node<'_> {
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Error> {
        T::deserialize(self)
    }

    fn placed<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        result.map_err(|error| Error { mark: error.mark.or(Some(self.mark)), ..error })
    }
}

pub(super) fn number(text: &str) -> Option<u64> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || c == '+') {
        return None;
    }
    let digits = text.strip_suffix(".0").unwrap_or(text).replace('_', "");
    let prefixed = |(prefix, radix)| u64::from_str_radix(digits.strip_prefix(prefix)?, radix).ok();
    [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)].into_iter().find_map(prefixed)
}

fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "y" | "on" => Some(true),
        "false" | "no" | "n" | "off" => Some(false),
        _ => None,
    }
}

impl<'de> IntoDeserializer<'de, Error> for &Node<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for &Node<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.placed(match &self.value {
            Value::Null => visitor.visit_unit(),
            Value::Plain(text) if let Some(number) = number(text) => visitor.visit_u64(number),
            Value::Plain(text) | Value::Quoted(text) => visitor.visit_str(text),
            Value::List(items) => visitor.visit_seq(SeqDeserializer::new(items.iter())),
            Value::Map(entries) => visitor.visit_map(MapDeserializer::new(entries.iter().map(|(k, v)| (&**k, v)))),
        })
    }

    /// A label such as `version: 1.10` keeps its spelling.
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.value {
            Value::Null => self.placed(visitor.visit_str("")),
            Value::Plain(text) => self.placed(visitor.visit_str(text)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.text().and_then(boolean) {
            Some(value) => visitor.visit_bool(value),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if matches!(self.value, Value::Null) { visitor.visit_none() } else { self.placed(visitor.visit_some(self)) }
    }

    /// Go reads `null` as an empty struct. serde would fill one from a list, field by field.
    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.placed(match self.value {
            Value::Null => visitor.visit_map(MapDeserializer::new(std::iter::empty::<(&str, Self)>())),
            Value::Map(_) => self.deserialize_any(visitor),
            _ => Err(de::Error::custom("expected a map")),
        })
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.placed(visitor.visit_enum(self.text().unwrap_or_default().into_deserializer()))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct newtype_struct seq tuple
        tuple_struct map identifier
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_those_of_yaml_1_1() {
        for text in ["443", "+443", "0673", "0o673", "0x1bb", "4_43", "443.0"] {
            assert_eq!(number(text), Some(443), "{text}");
        }
        assert_eq!(["0", "https", "_1", "1.5"].map(number), [Some(0), None, None, None]);
    }
}

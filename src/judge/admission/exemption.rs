//! Services whose references are never rejected.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::judge::{ServiceName, is_dns_label};

/// `NAMESPACE/SERVICE`, `NAMESPACE/*` or `*/*`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ServicePattern(String);

impl ServicePattern {
    /// The narrowest that covers `service`. A reference may hold a placeholder, which no Service can have as its name.
    pub fn covering(service: &ServiceName) -> Self {
        Self(match service {
            _ if service.is_possible() => service.key(),
            _ if is_dns_label(&service.namespace) => format!("{}/*", service.namespace),
            _ => "*/*".into(),
        })
    }

    pub fn covers(&self, service: &ServiceName) -> bool {
        let (namespace, name) = self.parts();
        (namespace == "*" || namespace == service.namespace) && (name == "*" || name == service.name)
    }

    /// Whether it covers every Service that `other` does.
    pub fn includes(&self, other: &Self) -> bool {
        let (namespace, name) = other.parts();
        self.covers(&ServiceName::new(namespace, name))
    }

    fn parts(&self) -> (&str, &str) {
        self.0.split_once('/').expect("it was parsed")
    }

    /// As one word of a shell command.
    pub fn argument(&self) -> String {
        if self.0.ends_with('*') { format!("'{self}'") } else { self.to_string() }
    }
}

impl FromStr for ServicePattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('/') {
            Some(("*", "*")) => Ok(Self(text.into())),
            Some((namespace, name)) if is_dns_label(namespace) && (name == "*" || is_dns_label(name)) => {
                Ok(Self(text.into()))
            }
            _ => Err(
                "expected NAMESPACE/SERVICE or NAMESPACE/*, each name of at most 63 lower-case letters, digits and dashes",
            ),
        }
    }
}

impl TryFrom<String> for ServicePattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for ServicePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Stored by `undangle allow`, and printed as JSON: a field may be added, but none changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exemption {
    pub service: ServicePattern,
    #[serde(default)]
    pub reason: String,
    /// `None` for one of the server's configuration, which does not end.
    #[serde(default)]
    pub until: Option<Timestamp>,
}

impl Exemption {
    /// Every shard of the index holds them all, so there may be only so many of each sort.
    pub const MAX: usize = 100;
    pub const MAX_REASON_CHARS: usize = 500;

    pub fn is_in_force(&self, at: Timestamp) -> bool {
        self.until.is_none_or(|until| at < until)
    }
}

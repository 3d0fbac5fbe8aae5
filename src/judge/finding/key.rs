//! What tells a finding from the others, also in a later run.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::found::Finding;
use crate::judge::text;

/// Which of several clusters a report is about. Its `Display` is printable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReportLabel {
    /// Of a kubeconfig.
    Context(String),
    /// Of `lint --each`.
    Path(String),
}

impl ReportLabel {
    pub fn noun(&self) -> &'static str {
        match self {
            Self::Context(_) => "context",
            Self::Path(_) => "path",
        }
    }

    pub fn name(&self) -> &str {
        let (Self::Context(name) | Self::Path(name)) = self;
        name
    }
}

impl fmt::Display for ReportLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::printable(self.name()))
    }
}

/// What makes a finding the same one in a later run: no line, and none of its words.
///
/// Baseline files store its fields and SARIF fingerprints hash them, so a change needs a new version of both.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FindingKey {
    #[serde(flatten)]
    pub label: Option<ReportLabel>,
    kind: String,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    webhook: Option<String>,
    /// Text, so that a baseline may name a check of another release.
    pub check: String,
    service: String,
    port: u16,
}

impl FindingKey {
    pub fn new(Finding { check, subject, backend, .. }: &Finding, label: Option<&ReportLabel>) -> Self {
        Self {
            label: label.cloned(),
            kind: subject.kind.name().into(),
            name: subject.name.clone(),
            webhook: subject.webhook.clone(),
            check: check.id().into(),
            service: format!("{}/{}", backend.service.namespace, backend.service.name),
            port: backend.port,
        }
    }
}

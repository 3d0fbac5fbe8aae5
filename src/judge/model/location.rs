//! A place in a file.

use std::fmt;
use std::ops::Range;

use serde::Serialize;

use crate::judge::text;

/// Lines and columns count from 1, and columns count characters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Location {
    /// As the user named it, and so not yet printable.
    pub file: String,
    pub line: usize,
    pub column: usize,
    /// The Helm template or the kustomization from which the text at this place was rendered. Not yet printable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The HelmRelease or the like that is at this place, and that has `source` rendered. Not yet printable.
    #[serde(rename = "renderedBy", skip_serializing_if = "Option::is_none")]
    pub rendered_by: Option<String>,
    /// A clause on why a cluster may get something else, so that a finding here is only a warning. Not yet printable.
    #[serde(skip)]
    pub caveat: Option<String>,
    /// The Chart.yaml that was rendered, if `source` is no file, because its subchart is packaged or has an alias.
    #[serde(skip)]
    pub parent_chart: Option<String>,
    /// `file` names a pipe or a command, and nothing that a user can open.
    #[serde(skip)]
    pub piped: bool,
    #[serde(skip)]
    pub excerpt: Excerpt,
}

impl Location {
    /// The file, line and column to annotate. A rendered line says nothing about the lines of its source.
    pub fn in_repository(&self) -> (&str, usize, usize) {
        match &self.source {
            Some(source) if self.piped => (self.parent_chart.as_ref().unwrap_or(source), 1, 1),
            _ => (&self.file, self.line, self.column),
        }
    }

    /// A printable clause.
    pub fn rendered_from(&self) -> Option<String> {
        let by = self.rendered_by.as_ref().map(|deployer| format!(" by {deployer}")).unwrap_or_default();
        self.source.as_ref().map(|source| text::printable(&format!("rendered from {source}{by}")))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", text::printable(&self.file), self.line)
    }
}

/// The printable line around a place, so that the file need not be kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excerpt {
    pub text: String,
    /// The word at the place.
    pub word: Range<usize>,
}

/// Where the parts of a reference are. A part that is left out is where the Service's name is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sites {
    pub service: Location,
    pub port: Location,
    pub bundle: Location,
    pub webhook: Location,
}

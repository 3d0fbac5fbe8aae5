//! Places in files.

use std::fmt;
use std::ops::Range;

use super::text;

/// Lines and columns count from 1, and columns count characters.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Location {
    /// As the user named it, and so not yet printable.
    pub file: String,
    pub line: usize,
    pub column: usize,
    #[serde(skip)]
    pub excerpt: Excerpt,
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

//! Finding a place in a file, and what went wrong there.

use std::fmt;

use super::rendered::Rendered;
use crate::judge::{Excerpt, Location, text};

/// How many bytes an excerpt keeps on each side of its place. Minified JSON is all one line.
const CONTEXT: usize = 90;

/// In a message, it comes before the standard error of a command.
pub(super) const TOOL_SAID: &str = " with this message: ";

/// Something that could not be read, and so went unchecked. A note on the input has the same shape.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Printable.
    pub message: String,
    pub location: Option<Location>,
}

impl Problem {
    /// One that has no place in a file.
    pub fn new(message: &str) -> Self {
        Self { message: text::printable(message), location: None }
    }

    /// Without what kubectl or helm printed.
    pub fn brief(&self) -> Self {
        Self { location: self.location.clone(), ..Self::new(self.message.split(TOOL_SAID).next().unwrap_or_default()) }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.iter().try_for_each(|location| write!(f, "{location}: "))?;
        f.write_str(&self.message)
    }
}

/// A place in the text being read. The size limit keeps each part within 32 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    pub byte: u32,
    /// From 0.
    pub line: u32,
    /// From 0.
    pub column: u32,
}

impl Mark {
    /// The place just after `text`, which begins here.
    pub fn after(self, text: &str) -> Self {
        let last_line = text.rsplit_once('\n').map(|(_, last)| last);
        Self {
            byte: self.byte + text.len() as u32,
            line: self.line + memchr::memchr_iter(b'\n', text.as_bytes()).count() as u32,
            column: last_line.map_or(self.column, |_| 0) + last_line.unwrap_or(text).chars().count() as u32,
        }
    }
}

/// A file's name and text.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub name: &'a str,
    pub text: &'a str,
    pub rendered: &'a Rendered,
}

impl Source<'_> {
    pub fn locate(self, mark: Mark) -> Location {
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(mark.byte as usize));
        let before = &before[before.ceil_char_boundary(before.len().saturating_sub(CONTEXT))..];
        let before = text::printable(before.rsplit(['\n', '\r']).next().unwrap_or_default());
        let after = &after[..after.floor_char_boundary(CONTEXT)];
        let after = text::printable(after.split(['\n', '\r']).next().unwrap_or_default());
        let word = before.len()..before.len() + after.find([' ', ',', '}', ']']).unwrap_or(after.len());
        let source = self.rendered.source_at(mark.byte as usize);
        Location {
            file: self.name.to_owned(),
            line: mark.line as usize + 1,
            column: mark.column as usize + 1,
            parent_chart: source.as_deref().and_then(|source| self.rendered.parent_chart(source)),
            source,
            piped: self.rendered.piped,
            excerpt: Excerpt { text: before + &after, word },
        }
    }

    pub fn problem(self, mark: Mark, message: &str) -> Problem {
        Problem { message: text::printable(message), location: Some(self.locate(mark)) }
    }
}

//! Finding a place in a file.

use super::problem::Problem;
use super::rendered::Rendered;
use super::unparsed;
use super::yaml::mark::Mark;
use crate::judge::{Excerpt, Location, text};

/// How many bytes an excerpt keeps on each side of its place. Minified JSON is all one line.
const CONTEXT: usize = 90;

/// A file's name and text.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub name: &'a str,
    pub text: &'a str,
    pub rendered: &'a Rendered,
}

impl Text<'_> {
    pub fn locate(self, mark: Mark) -> Location {
        if let Some(deployer) = &self.rendered.deployer {
            return deployer.clone();
        }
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
            rendered_by: None,
            caveat: self.rendered.caveat.clone(),
            piped: self.rendered.piped,
            excerpt: Excerpt { text: before + &after, word },
        }
    }

    pub fn problem(self, mark: Mark, message: &str) -> Problem {
        let mut location = self.locate(mark);
        if self.rendered.deployer.is_none() && unparsed::is_in_a_secret(self.text, mark.byte as usize) {
            location.excerpt = Excerpt { text: "(a line of a Secret)".into(), word: 0..1 };
        }
        Problem { message: text::printable(message), location: Some(location) }
    }
}

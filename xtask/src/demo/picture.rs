//! The README's picture: some of the demo's commands, with the output that they really gave.

use textwrap::{Options, WordSplitter};

use super::stage::{BOLD, DIM};

/// GitHub shows a picture of this many columns at about its full size.
const COLUMNS: usize = 120;

/// The terminal's text, with its colour codes.
#[derive(Default)]
pub struct Picture(Vec<String>);

impl Picture {
    pub fn add(&mut self, comment: &str, command: &str, output: &str) {
        self.0.push(format!("{DIM}# {comment}{DIM:#}\n{BOLD}$ {command}{BOLD:#}\n{output}"));
    }

    pub fn svg(&self) -> String {
        let wrapping = Options::new(COLUMNS).word_splitter(WordSplitter::NoHyphenation);
        anstyle_svg::Term::new().render_svg(&textwrap::fill(self.0.join("\n").trim_end(), wrapping))
    }
}

//! The README's picture: some of the demo's commands, with the output that they really gave.

use anstyle::{AnsiColor, Style};
use textwrap::{Options, WordSplitter};

use super::stage::BOLD;

/// Wide enough for the columns of `impact`.
const COLUMNS: usize = 130;
/// The dimmed text that the terminal gets is too dark to read in a picture.
const COMMENT: Style = AnsiColor::BrightCyan.on_default();

/// The terminal's text, with its colour codes.
#[derive(Default)]
pub struct Picture(Vec<String>);

impl Picture {
    pub fn add(&mut self, comment: &str, command: &str, output: &str) {
        self.0.push(format!("{COMMENT}# {comment}{COMMENT:#}\n{BOLD}$ {command}{BOLD:#}\n{output}"));
    }

    pub fn svg(&self) -> String {
        let wrapping = Options::new(COLUMNS).word_splitter(WordSplitter::NoHyphenation);
        anstyle_svg::Term::new()
            .fg_color(AnsiColor::BrightWhite.into())
            .render_svg(&textwrap::fill(self.0.join("\n").trim_end(), wrapping))
    }
}

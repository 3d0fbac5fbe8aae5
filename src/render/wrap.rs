//! Fitting sentences to the terminal. A command is never wrapped, so that it can be copied.

use std::io::IsTerminal;
use std::sync::LazyLock;

use textwrap::{Options, WordSplitter};

/// A program that reads the output gets each sentence on one line, unless `COLUMNS` is exported.
static WIDTH: LazyLock<usize> = LazyLock::new(|| match std::env::var("COLUMNS").ok().and_then(|it| it.parse().ok()) {
    Some(columns @ 1..) => columns,
    _ if std::io::stdout().is_terminal() => textwrap::termwidth(),
    _ => usize::MAX,
});

/// Whole lines: the first begins with `first`, and the others with `rest`.
pub fn hanging(first: &str, rest: &str, text: &str) -> String {
    let options = Options::new(*WIDTH).initial_indent(first).subsequent_indent(rest);
    // A name stays in one piece, so that it can be copied and searched for.
    textwrap::fill(text, options.break_words(false).word_splitter(WordSplitter::NoHyphenation)) + "\n"
}

/// The other lines begin under the start of the text.
pub fn after(label: &str, text: &str) -> String {
    hanging(label, &" ".repeat(textwrap::core::display_width(label)), text)
}

pub fn sentence(text: &str) -> String {
    hanging("", "  ", text)
}

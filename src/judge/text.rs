//! Keeps text from users and the cluster from acting on a terminal or a shell.

use std::borrow::Cow;
use std::fmt::Write;

/// The longest name that a message shows. The policy gate's CEL cuts at the same place.
const NAME_CHARS: usize = 100;

/// A name as messages show it: printable ASCII, and of bounded length.
pub fn name(text: &str) -> String {
    let shown = |c| if matches!(c, ' '..='~') { c } else { '?' };
    text.chars().take(NAME_CHARS).map(shown).collect()
}

/// Free text on one line, with nothing left that moves the cursor or reorders what follows.
pub fn printable(text: &str) -> String {
    let shown = |c: char| match c {
        '\n' | '\t' => ' ',
        _ if is_active(c) => '?',
        _ => c,
    };
    text.chars().map(shown).collect()
}

/// One word of a suggested command, safe both to print and to paste.
pub fn shell(word: &str) -> Cow<'_, str> {
    if !word.chars().any(is_active)
        && let Ok(quoted) = shlex::try_quote(word)
    {
        return quoted;
    }
    let mut quoted = String::from("$'");
    for byte in word.bytes() {
        match byte {
            b' '..=b'~' if !b"'\\!".contains(&byte) => quoted.push(byte.into()),
            _ => write!(quoted, "\\x{byte:02x}").expect("a String takes any write"),
        }
    }
    (quoted + "'").into()
}

fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_ascii_and_bounded() {
        assert_eq!(name("a\u{1b}[2J\né"), "a?[2J??");
        assert_eq!(name(&"x".repeat(500)).len(), NAME_CHARS);
    }

    #[test]
    fn free_text_keeps_its_letters() {
        assert_eq!(printable("é\n\u{1b}[0m\u{202e}"), "é ?[0m?");
    }

    #[test]
    fn a_shell_word_is_quoted_only_where_it_must_be() {
        assert_eq!(shell("hooks.example.com"), "hooks.example.com");
        assert_eq!(shell("a; rm $HOME"), "'a; rm $HOME'");
        assert_eq!(shell("a'\n\u{1b}"), r"$'a\x27\x0a\x1b'");
    }
}

//! Takes from a pasted text what terminals, logs, chats and tickets have added to it.

use std::sync::LazyLock;

use regex::Regex;

/// Each regular expression, and what is left of a match.
const MARKUP: [(&str, &str); 8] = [
    // A quotation in Markdown or a mail.
    (r"(?m)^[ \t]*(?:> ?)+", ""),
    // Links: Slack's with and without a label, Markdown's, and Jira's with and without one.
    (r"<https?://[^\s|>]+\|([^>]+)>", "$1"),
    (r"<(https?://[^\s|<>]+)>", "$1"),
    (r"\[([^\[\]]+)\]\(https?://[^\s)]+\)", "$1"),
    (r"\[([^\[\]|]+)\|https?://[^\s\]]+\]", "$1"),
    (r"\[(https?://[^\s\[\]]+)\]", "$1"),
    (r"\\u0022|&quot;|&#34;|&#x22;|%22", "\""),
    (r"''|&#39;|&#x27;|[‘’]", "'"),
];

/// One line with single spaces, less links, the escapes of JSON, YAML and logfmt, and the frame that Terraform draws.
pub fn flatten(pasted: &str) -> String {
    static PATTERNS: LazyLock<[(Regex, &str); MARKUP.len()]> =
        LazyLock::new(|| MARKUP.map(|(markup, left)| (Regex::new(markup).expect("it is tested"), left)));
    let mut plain = anstream::adapter::strip_str(pasted).to_string().replace("&lt;", "<").replace("&gt;", ">");
    for (markup, left) in PATTERNS.iter() {
        plain = markup.replace_all(&plain, *left).into_owned();
    }
    let (mut flat, mut escaped) = (String::with_capacity(plain.len()), false);
    for c in plain.chars() {
        let space = c.is_whitespace() || c == '│' || (escaped && matches!(c, 'n' | 'r' | 't'));
        escaped = c == '\\';
        match c {
            '\\' | '`' | '\u{200b}' => {}
            _ if space && flat.ends_with(' ') => {}
            _ if space => flat.push(' '),
            '“' | '”' | '„' => flat.push('"'),
            _ => flat.push(c),
        }
    }
    flat
}

/// Whether someone has replaced this name, or a part of it, before they shared the error.
pub fn is_placeholder(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.contains(['<', '>', '[', ']', '{', '}', '*', '$', '_', '…'])
        || ["xxx", "redacted", "..."].iter().any(|sign| name.contains(sign))
}

//! A place in a text.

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

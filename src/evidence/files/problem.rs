//! What went wrong with an input.

use std::{fmt, io};

use crate::judge::{Location, text};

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

    pub(super) fn unreadable(name: &str, error: &io::Error) -> Self {
        Self::new(&format!("cannot read {name}: {error}"))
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

//! Results as people and programs read them: layout, colour and shell quoting.

pub mod by_service;
pub mod github;
mod group;
pub mod impact;
pub mod json;
pub mod list;
pub mod repair;
mod report;
pub mod sarif;
mod shell;
pub mod snippet;
pub mod status;
pub mod style;
mod summary;
mod unverified;
mod victims;
pub mod wait;
pub mod why;
mod wrap;

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

pub use shell::Shell;
use summary::{message, tally};

/// Writes to the standard output, with colour only where it is wanted. A reader that has left changes no exit code.
pub fn print(text: &str) -> io::Result<()> {
    let mut out = anstream::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(|error| io::Error::new(error.kind(), format!("cannot write the output: {error}"))),
    }
}

/// Writes a line to the standard error. If that is full or closed, there is nowhere left to say so.
pub fn tell(line: impl Display) {
    ask(&String::from_iter(line.to_string().lines().map(wrap::sentence)));
}

/// The same, without the end of the line.
pub fn ask(text: &str) {
    anstream::stderr().write_all(text.as_bytes()).ok();
}

//! Asking before a change.

use std::io::IsTerminal;

use anyhow::ensure;

use crate::render;

/// `not_done` begins the error for a run with no terminal.
pub fn confirmed(yes: bool, question: &str, not_done: &str) -> anyhow::Result<bool> {
    if yes {
        return Ok(true);
    }
    let (input, mut answer) = (std::io::stdin(), String::new());
    ensure!(input.is_terminal(), "{not_done}: there is no terminal to ask for confirmation; pass --yes");
    render::ask(&format!("{question} [y/N] "));
    input.read_line(&mut answer)?;
    Ok(["y", "yes"].iter().any(|yes| answer.trim().eq_ignore_ascii_case(yes)))
}

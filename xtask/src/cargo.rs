//! Calling cargo.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use serde_json::Value;

/// A cargo command in the workspace.
pub fn command(subcommand: &str) -> Command {
    let mut cargo = lab::cargo();
    cargo.current_dir(lab::repository("")).args([subcommand, "--locked"]);
    cargo
}

/// Runs a command on the user's terminal.
pub fn execute(command: &mut Command) -> anyhow::Result<()> {
    capture(command.stdout(Stdio::inherit())).map(drop)
}

/// Runs a command for its output, and lets the user see its errors and progress.
pub fn capture(command: &mut Command) -> anyhow::Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("start {program}"))?;
    ensure!(output.status.success(), "{program} failed: {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// Builds undangle without optimisation, and gives the binary's path.
pub fn debug() -> anyhow::Result<PathBuf> {
    executable("build", "undangle", &["--bin=undangle"])
}

/// Builds the tests in `tests/NAME`, and gives their binary's path.
pub fn test_binary(name: &str) -> anyhow::Result<PathBuf> {
    executable("test", name, &["--no-run"])
}

/// Builds a target such as `--bin=undangle` as it is released, and gives its path.
pub fn release(target: &str) -> anyhow::Result<PathBuf> {
    let (_, name) = target.split_once('=').context("a target has a name")?;
    executable("rustc", name, &["--package=undangle", target, "--release", "--", "-Ctarget-feature=+crt-static"])
}

fn executable(subcommand: &str, name: &str, args: &[&str]) -> anyhow::Result<PathBuf> {
    let mut cargo = command(subcommand);
    let messages = capture(cargo.arg("--message-format=json-render-diagnostics").args(args))?;
    let mut messages =
        messages.lines().flat_map(serde_json::from_str::<Value>).filter(|message| message["target"]["name"] == name);
    let path = messages.find_map(|message| Some(message["executable"].as_str()?.into()));
    path.context("cargo built no binary")
}

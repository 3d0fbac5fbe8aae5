//! Tests of the binary that need no cluster.

mod baseline;
mod build;
mod certs;
mod checks;
mod copies;
mod corpus;
mod gitops;
mod input;
mod objects;
mod output;
mod repository;
mod skipped;
mod snapshots;
#[path = "../support/transcript.rs"]
mod transcript;

use std::path::Path;
use std::process::Command;

use lab::{Output, Run};
use serde_json::Value;
use tempfile::TempDir;

const BACKEND: &str = include_str!("../fixtures/backend.yaml");
const REFERENCES: &str = include_str!("../fixtures/references.yaml");
const NONE: [&str; 0] = [];

/// `undangle lint`, with no way to find a cluster.
fn lint() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_undangle"));
    command.env_clear().current_dir(lab::repository("tests/fixtures")).arg("lint");
    command
}

/// The JSON report on these documents.
fn check(documents: &[&str]) -> Output {
    check_with(&[], documents)
}

fn check_with(flags: &[&str], documents: &[&str]) -> Output {
    lint().args(["-o", "json", "-"]).args(flags).run_with(documents.join("\n---\n"))
}

fn check_folder(folder: &TempDir) -> Output {
    lint().current_dir(folder).args(["-o", "json", "."]).run()
}

/// `undangle lint` with these arguments, in this folder.
fn lint_in(folder: &TempDir, arguments: &str) -> Output {
    lint().current_dir(folder).args(arguments.split(' ')).run()
}

/// One field of each item of a list in a JSON report.
fn column(output: &Output, list: &str, field: &str) -> Vec<String> {
    output.json()[list].as_array().into_iter().flatten().map(|item| text(&item[field]).into()).collect()
}

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        std::fs::create_dir_all(folder.path().join(Path::new(name).parent().unwrap())).unwrap();
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

/// Like `replace`, but `from` must be there.
#[track_caller]
fn edit(text: &str, from: &str, to: &str) -> String {
    assert!(text.contains(from), "no `{from}` in {text}");
    text.replace(from, to)
}

fn document(text: &str, place: usize) -> &str {
    text.split("\n---\n").nth(place).unwrap()
}

/// The configuration that has one reference, which fails closed.
fn webhook() -> &'static str {
    document(REFERENCES, 0)
}

fn findings(output: &Output) -> Vec<Value> {
    output.json()["findings"].as_array().unwrap().clone()
}

/// Each finding as "error port-missing", of a run that could read all its input.
#[track_caller]
fn found(output: &Output) -> Vec<String> {
    let findings = findings(output);
    assert_eq!(output.code, i32::from(findings.iter().any(|finding| finding["severity"] == "error")), "{output}");
    findings.iter().map(|finding| format!("{} {}", text(&finding["severity"]), text(&finding["check"]))).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}

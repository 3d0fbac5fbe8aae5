//! `undangle scan`. Each test shares one control plane among its scenarios, each in a namespace of its own.

mod contexts;
mod findings;
mod healthy;
mod permissions;
mod port_forward;
mod probes;

use lab::{Cluster, Output, Run, objects};
use serde_json::Value;

pub const BIN: &str = env!("CARGO_BIN_EXE_undangle");

fn scan(cluster: &Cluster, args: &[&str]) -> Output {
    cluster.command(BIN).arg("scan").args(args).run()
}

/// Creates a referring object, and gives its `KIND/NAME`.
pub fn create(cluster: &Cluster, object: &Value) -> String {
    cluster.client().create(object).success();
    format!("{}/{}", text(&object["kind"]).to_lowercase(), text(&object["metadata"]["name"]))
}

fn delete(cluster: &Cluster, object: &Value) {
    cluster.client().delete(&objects::path(object)).success();
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("expected a string, got {value}"))
}

/// The findings of a scan with no grace.
fn findings(cluster: &Cluster, args: &[&str]) -> Vec<Value> {
    let output = scan(cluster, &[&["--grace=0", "-o=json", "--fail-on=never"], args].concat()).success();
    output.json()["findings"].as_array().expect("a list").clone()
}

/// Each finding as `SEVERITY CHECK`.
fn verdicts(findings: &[Value]) -> Vec<String> {
    findings.iter().map(|finding| format!("{} {}", text(&finding["severity"]), text(&finding["check"]))).collect()
}

/// Asserts that there is one finding, with this verdict and these words.
#[track_caller]
fn only(findings: Vec<Value>, verdict: &str, words: &str) -> Value {
    assert_eq!(verdicts(&findings), [verdict], "{findings:#?}");
    assert_contains(text(&findings[0]["message"]), words);
    findings[0].clone()
}

#[track_caller]
pub fn assert_contains(text: &str, words: &str) {
    assert!(text.contains(words), "expected `{words}` in:\n{text}");
}

//! Assertions on what the commands report, whatever its wording.

use lab::{Cluster, Output, Run};
use serde_json::Value;

use crate::repair::support::*;

/// Asserts that the output has these tokens, in any order.
#[track_caller]
pub fn names(output: Output, tokens: &[&str]) -> Output {
    for token in tokens {
        assert!(output.stdout.contains(token) || output.stderr.contains(token), "expected {token:?} in {output}");
    }
    output
}

#[track_caller]
pub fn omits(output: Output, token: &str) -> Output {
    assert!(!output.stdout.contains(token) && !output.stderr.contains(token), "expected no {token:?} in {output}");
    output
}

/// `lint -o json` of these objects.
pub fn lint(cluster: &Cluster, flags: &str, objects: &[Value]) -> Output {
    let documents: Vec<_> = objects.iter().map(Value::to_string).collect();
    command(cluster, &format!("lint - -o json {flags}")).run_with(documents.join("\n---\n"))
}

pub fn why_as_json(cluster: &Cluster, error: &str) -> Output {
    command(cluster, "why - -o json").run_with(error)
}

/// One field of each finding in a JSON report.
#[track_caller]
pub fn each(report: &Output, field: &str) -> Vec<String> {
    findings(report).iter().map(|finding| finding[field].as_str().unwrap_or_default().to_owned()).collect()
}

#[track_caller]
fn findings(report: &Output) -> Vec<Value> {
    report.json()["findings"].as_array().cloned().unwrap_or_else(|| panic!("no findings in {report}"))
}

/// Asserts that a JSON report has a finding `SEVERITY CHECK` with these tokens, and gives it.
#[track_caller]
pub fn finds(report: &Output, verdict: &str, tokens: &[&str]) -> Value {
    let (severity, check) = verdict.split_once(' ').expect("a severity and a check");
    let fits = |finding: &Value| {
        finding["severity"] == severity
            && finding["check"] == check
            && tokens.iter().all(|token| finding.to_string().contains(token))
    };
    match findings(report).into_iter().find(fits) {
        Some(finding) => finding,
        None => panic!("expected {verdict} with {tokens:?} in {report}"),
    }
}

#[track_caller]
pub fn finds_no(report: &Output, check: &str) {
    assert!(each(report, "check").iter().all(|found| found != check), "expected no {check} in {report}");
}

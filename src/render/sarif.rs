//! `-o sarif`: SARIF 2.1.0.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Shell;
use crate::diagnose::{Entry, Report};
use crate::evidence::files::Problem;
use crate::judge::{Check, Location};

const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn render(report: &Report, shell: &Shell) -> String {
    let rule = |check: &Check| json!({"id": check, "shortDescription": {"text": check.definition().summary}});
    let rules: Vec<_> = Check::ALL.iter().map(rule).collect();
    let notifications: Vec<_> = report.problems.iter().map(notification).collect();
    let mut document = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "undangle", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{
                "executionSuccessful": notifications.is_empty(),
                "toolExecutionNotifications": notifications,
            }],
            "columnKind": "unicodeCodePoints",
            "results": report.entries.iter().map(|entry| result(entry, shell)).collect::<Vec<_>>(),
        }],
    });
    document.sort_all_objects();
    super::json::pretty(&document)
}

fn result(entry: &Entry, shell: &Shell) -> Value {
    let finding = &entry.finding;
    let mut location = finding.location.as_ref().map_or_else(|| json!({}), physical);
    location["logicalLocations"] = json!([{"fullyQualifiedName": finding.subject.to_string(), "kind": "resource"}]);
    json!({
        "ruleId": finding.check,
        "level": finding.severity(),
        "message": message(&super::message(entry, shell)),
        "locations": [location],
    })
}

fn notification(problem: &Problem) -> Value {
    let locations: Vec<_> = problem.location.iter().map(physical).collect();
    json!({"level": "error", "message": message(&problem.message), "locations": locations})
}

/// Even in SARIF's plain text, `[words](target)` is a link.
fn message(text: &str) -> Value {
    json!({"text": text.replace("](", "] (")})
}

fn physical(Location { file, line, column, .. }: &Location) -> Value {
    let scheme = if file.starts_with('/') { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(file, ESCAPED_IN_PATH));
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line, "startColumn": column}}})
}

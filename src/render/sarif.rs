//! `-o sarif`: SARIF 2.1.0.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Entry, Location, Problem, Report};
use crate::judge::Check;

const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn render(report: &Report) -> String {
    let rules = Check::ALL.map(|check| json!({"id": check, "shortDescription": {"text": meaning(check)}}));
    let notifications: Vec<_> = report.problems.iter().map(notification).collect();
    super::json::pretty(&json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "undangle", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{
                "executionSuccessful": notifications.is_empty(),
                "toolExecutionNotifications": notifications,
            }],
            "columnKind": "unicodeCodePoints",
            "results": report.entries.iter().map(result).collect::<Vec<_>>(),
        }],
    }))
}

fn result(entry: &Entry) -> Value {
    let finding = &entry.finding;
    let mut location = entry.location.as_ref().map_or_else(|| json!({}), physical);
    location["logicalLocations"] = json!([{"fullyQualifiedName": finding.subject.to_string(), "kind": "resource"}]);
    json!({
        "ruleId": finding.check,
        "level": finding.severity,
        "message": message(&entry.message()),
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

fn meaning(check: Check) -> &'static str {
    match check {
        Check::ServiceMissing => "The referenced Service does not exist",
        Check::PortMissing => "The Service lacks the referenced port",
        Check::NoEndpoints => "The Service has no ready endpoint on the referenced port",
        Check::ServiceInUse => "A Service is deleted while a reference to it stays",
        Check::ConversionBroken => "A custom resource is created while its conversion cannot work",
        Check::NoWorkload => "Nothing in the files stands behind the Service",
        Check::TargetPortMissing => "No selected container has the port that the Service names",
        Check::MixedBackends => "The Service also selects pods that lack its target port",
        Check::CaInvalid => "The caBundle holds no usable certificate",
        Check::CaExpiring => "The caBundle is about to expire",
        Check::Unreachable => "The backend does not answer",
        Check::TlsMismatch => "The API server cannot trust the backend's certificate",
        Check::SelfDeadlock => "The webhook blocks the creation of its own pods",
        Check::BlocksSystem => "The webhook fails closed on writes that the cluster needs",
    }
}

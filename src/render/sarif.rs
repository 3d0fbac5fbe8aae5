//! `-o sarif`: SARIF 2.1.0, as one run, because GitHub refuses several runs of one tool in one upload.

use std::collections::HashMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::Shell;
use crate::diagnose::{Report, ReportItem};
use crate::evidence::files::Problem;
use crate::judge::{Check, Finding, FindingKey, Location, ReportLabel};

const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn render(reports: &[(Report, Shell)]) -> String {
    let (mut results, mut notifications, mut fingerprints) = (Vec::new(), Vec::new(), Fingerprints::default());
    for (report, shell) in reports {
        results.extend(report.entries.iter().map(|entry| result(entry, report, shell, &mut fingerprints)));
        notifications.extend(report.problems.iter().map(|problem| notification("error", problem, report)));
        notifications.extend(report.notes.iter().map(|note| notification("note", note, report)));
        let unverified = report.unverified.0.iter().map(|why| Problem::new(&why.to_string()));
        notifications.extend(unverified.map(|problem| notification("warning", &problem, report)));
    }
    let rules = Vec::from_iter(Check::ALL.iter().map(rule));
    let mut document = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "undangle", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{
                "executionSuccessful": reports.iter().all(|(report, _)| report.problems.is_empty()),
                "toolExecutionNotifications": notifications,
            }],
            "columnKind": "unicodeCodePoints",
            "results": results,
        }],
    });
    document.sort_all_objects();
    super::json::pretty(&document)
}

/// GitHub documents all three texts as required.
fn rule(check: &Check) -> Value {
    let (summary, help) = (message(check.definition().summary), format!("See {check} in undangle's docs/checks.md."));
    json!({"id": check, "shortDescription": summary, "fullDescription": summary, "help": message(&help)})
}

fn result(entry: &ReportItem, report: &Report, shell: &Shell, fingerprints: &mut Fingerprints) -> Value {
    let (finding, label) = (&entry.finding, report.label.as_ref());
    let made_up = cluster_path(finding, label);
    let place = finding.location.as_ref().map_or((made_up.as_str(), 1, 1), Location::in_repository);
    let mut location = physical(place);
    location["logicalLocations"] = json!([{"fullyQualifiedName": finding.subject.to_string(), "kind": "resource"}]);
    let fingerprint = fingerprints.next(FindingKey::new(finding, label), place.0);
    let mut result = json!({
        "ruleId": finding.check,
        "level": finding.severity(),
        "message": message(&report.labelled(&super::message(entry, shell))),
        "locations": [location],
        "partialFingerprints": {"undangle/v1": fingerprint},
    });
    // GitHub reads only this key. Its upload action fills it in from the line of a file, and warns if it is set.
    if finding.location.as_ref().is_none_or(|location| location.piped) {
        result["partialFingerprints"]["primaryLocationLineHash"] = json!(fingerprint);
    }
    if label.is_some() {
        result["properties"] = super::json::label(report);
    }
    result
}

/// GitHub refuses a result that names no file, but the file need not exist.
fn cluster_path(Finding { subject, .. }: &Finding, context: Option<&ReportLabel>) -> String {
    let context = context.map(|context| format!("{}/", context.name())).unwrap_or_default();
    format!("cluster/{context}{}/{}", subject.kind.name().to_lowercase(), subject.name)
}

/// How often each finding has come up, so that one that is repeated in a file gets a fingerprint of its own.
#[derive(Default)]
struct Fingerprints(HashMap<String, usize>);

impl Fingerprints {
    fn next(&mut self, key: FindingKey, file: &str) -> String {
        let hash = digest(&SHA256, json!([key, file]).to_string().as_bytes());
        let hash: String = hash.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{hash}:{}", self.0.entry(hash.clone()).and_modify(|count| *count += 1).or_insert(1))
    }
}

fn notification(level: &str, problem: &Problem, report: &Report) -> Value {
    let locations: Vec<_> = problem.location.iter().map(Location::in_repository).map(physical).collect();
    json!({"level": level, "message": message(&report.labelled(&problem.message)), "locations": locations})
}

/// Even in SARIF's plain text, `[words](target)` is a link.
fn message(text: &str) -> Value {
    json!({"text": text.replace("](", "] (")})
}

fn physical((file, line, column): (&str, usize, usize)) -> Value {
    let scheme = if file.starts_with('/') { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(file, ESCAPED_IN_PATH));
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line, "startColumn": column}}})
}

//! `-o json`. Its fields are a promise: add, but never rename or remove.

use serde::Serialize;

use super::{Entry, Location, Report};
use crate::judge::{Check, Kind, Severity};

#[derive(Serialize)]
struct Document<'a> {
    findings: Vec<Finding<'a>>,
    problems: Vec<Problem<'a>>,
    references: usize,
}

#[derive(Serialize)]
struct Finding<'a> {
    check: Check,
    severity: Severity,
    kind: Kind,
    name: &'a str,
    webhook: Option<&'a str>,
    service: Service<'a>,
    message: String,
    fix: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    installer: Option<&'a str>,
    #[serde(flatten)]
    location: Option<&'a Location>,
}

#[derive(Serialize)]
struct Service<'a> {
    namespace: &'a str,
    name: &'a str,
    port: u16,
}

#[derive(Serialize)]
struct Problem<'a> {
    message: &'a str,
    #[serde(flatten)]
    location: Option<&'a Location>,
}

pub fn render(report: &Report) -> String {
    let problems = report.problems.iter().map(|one| Problem { message: &one.message, location: one.location.as_ref() });
    let findings = report.entries.iter().map(finding).collect();
    pretty(&Document { findings, problems: problems.collect(), references: report.references })
}

pub(super) fn pretty(document: &impl Serialize) -> String {
    serde_json::to_string_pretty(document).expect("every key is a string") + "\n"
}

fn finding(entry: &Entry) -> Finding<'_> {
    let (finding, service) = (&entry.finding, &entry.finding.backend.service);
    Finding {
        check: finding.check,
        severity: finding.severity,
        kind: finding.subject.kind,
        name: &finding.subject.name,
        webhook: finding.subject.webhook.as_deref(),
        service: Service { namespace: &service.namespace, name: &service.name, port: finding.backend.port },
        message: finding.to_string(),
        fix: &entry.fix,
        installer: entry.installer.as_deref(),
        location: entry.location.as_ref(),
    }
}

//! `-o json`. Its fields are a promise: add, but never rename or remove.

use serde::Serialize;

use super::{Entry, Location, Report};
use crate::judge::{Backend, Check, Kind, Severity};

#[derive(Serialize)]
struct Document<'a> {
    findings: Vec<Finding<'a>>,
    problems: Vec<Problem<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unchecked: Vec<Unchecked<'a>>,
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

impl<'a> From<&'a Backend> for Service<'a> {
    fn from(Backend { service, port }: &'a Backend) -> Self {
        Self { namespace: &service.namespace, name: &service.name, port: *port }
    }
}

#[derive(Serialize)]
struct Unchecked<'a> {
    check: Check,
    kind: Kind,
    name: &'a str,
    webhook: Option<&'a str>,
    service: Service<'a>,
    reason: &'a str,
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
    let unchecked = report.unchecked.iter().map(|one| Unchecked {
        check: one.check,
        kind: one.subject.kind,
        name: &one.subject.name,
        webhook: one.subject.webhook.as_deref(),
        service: (&one.backend).into(),
        reason: &one.reason,
    });
    pretty(&Document {
        findings,
        problems: problems.collect(),
        unchecked: unchecked.collect(),
        references: report.references,
    })
}

pub(super) fn pretty(document: &impl Serialize) -> String {
    serde_json::to_string_pretty(document).expect("every key is a string") + "\n"
}

fn finding(entry: &Entry) -> Finding<'_> {
    let finding = &entry.finding;
    Finding {
        check: finding.check,
        severity: finding.severity,
        kind: finding.subject.kind,
        name: &finding.subject.name,
        webhook: finding.subject.webhook.as_deref(),
        service: (&finding.backend).into(),
        message: finding.to_string(),
        fix: &entry.fix,
        installer: entry.installer.as_deref(),
        location: entry.location.as_ref(),
    }
}

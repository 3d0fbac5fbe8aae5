//! `-o json`. Its fields are a promise: add, but never rename or remove.

use serde::Serialize;
use serde_json::{Value, json};

use super::shell::fix_flag;
use super::{Shell, unverified, victims};
use crate::diagnose::{Diagnosis, Report, ReportItem};
use crate::evidence::files::Problem;
use crate::judge::{Backend, Edit, Finding, NonService, Repair, Severity, Subject, Unchecked, WorkloadStatus};

/// Several reports give the same lists as one does, and each item names its context or path.
pub fn render(reports: &[(Report, Shell)]) -> String {
    let list = |items: &dyn Fn(&Report, &Shell) -> Vec<Value>| {
        let own =
            reports.iter().flat_map(|(report, shell)| items(report, shell).into_iter().map(move |it| (report, it)));
        Vec::from_iter(own.map(|(report, item)| merged([label(report), item])))
    };
    let sum = |count: fn(&Report) -> usize| reports.iter().map(|(report, _)| count(report)).sum::<usize>();
    let unless_zero = |key: &str, count: usize| json!((count > 0).then(|| json!({key: count})));
    let labels = reports.first().and_then(|(report, _)| report.label.as_ref());
    pretty(&merged([
        json!({"findings": list(&|report, shell| report.entries.iter().map(|it| finding(it, shell)).collect())}),
        json!({"problems": list(&|report, _| report.problems.iter().map(problem).collect())}),
        unless_empty("unchecked", list(&|report, _| report.unchecked.iter().map(one_unchecked).collect())),
        unless_empty("unverified", list(&|report, _| unverified::json(&report.unverified))),
        unless_empty("workloads", list(&|report, _| report.backing_off.iter().map(victims::json).collect())),
        unless_empty("selfRepaired", list(&|report, _| report.self_repaired.iter().map(|it| json!(it)).collect())),
        unless_empty("notes", list(&|report, _| report.notes.iter().map(problem).collect())),
        json!({"references": sum(|it| it.references), "silenced": sum(|it| it.silenced.len())}),
        unless_zero("baselined", sum(|it| it.baselined)),
        unless_zero("unrendered", sum(|it| it.files.map_or(0, |it| it.unrendered.total()))),
        json!(labels.map(|label| json!({format!("{}s", label.noun()): list(&|report, _| vec![counts(report)])}))),
    ]))
}

pub(super) fn unless_empty(key: &str, items: Vec<Value>) -> Value {
    json!((!items.is_empty()).then(|| json!({key: items})))
}

/// `{"context": NAME}`, `{"path": PATH}` or null.
pub(super) fn label(report: &Report) -> Value {
    json!(report.label)
}

fn counts(report: &Report) -> Value {
    json!({
        "references": report.references,
        "errors": report.count(Severity::Error),
        "warnings": report.count(Severity::Warning),
        "problems": report.problems.len(),
    })
}

fn finding(ReportItem { finding, command, installed_by, root, self_repair, .. }: &ReportItem, shell: &Shell) -> Value {
    let fix = command.as_ref().map_or_else(|| finding.whole_advice(), |command| shell.line(command));
    let installer = installed_by.as_ref().map(|installer| json!({"installer": installer.to_string()}));
    merged([
        common(finding),
        json!({"fix": fix}),
        json!(installer),
        json!(self_repair.map(|kind| json!({"selfRepair": kind}))),
        blocked_by(root),
        json!(finding.location),
    ])
}

fn blocked_by(root: &Option<Subject>) -> Value {
    json!(root.as_ref().map(|root| json!({"blockedBy": subject(root)})))
}

fn problem(problem: &Problem) -> Value {
    merged([json!({"message": problem.message}), json!(problem.location)])
}

/// For a command that could not begin or finish its own document.
pub fn error(message: &str) -> String {
    pretty(&json!({"error": {"message": message}}))
}

pub fn pretty(document: &impl Serialize) -> String {
    serde_json::to_string_pretty(document).expect("every key is a string") + "\n"
}

/// The fields of all the parts that are objects.
pub fn merged<const N: usize>(parts: [Value; N]) -> Value {
    let fields = |part| if let Value::Object(fields) = part { fields } else { Default::default() };
    Value::Object(parts.into_iter().flat_map(fields).collect())
}

pub(super) fn subject(Subject { kind, name, webhook }: &Subject) -> Value {
    json!({"kind": kind, "name": name, "webhook": webhook})
}

fn service(Backend { service, port }: &Backend) -> Value {
    json!({"service": {"namespace": service.namespace, "name": service.name, "port": port}})
}

fn non_service(target: &Option<NonService>) -> Value {
    match target {
        None => Value::Null,
        Some(NonService::Url(url)) => json!({"url": url}),
        Some(NonService::Parameter(parameter)) => json!({"service": null, "parameter": parameter}),
    }
}

pub(super) fn common(finding: &Finding) -> Value {
    let (start, end) = (json!({"check": finding.check, "severity": finding.severity()}), finding.to_string());
    merged([
        start,
        subject(&finding.subject),
        service(&finding.backend),
        non_service(&finding.non_service),
        json!({"message": end}),
    ])
}

pub(super) fn unchecked(all: &[Unchecked]) -> Value {
    all.iter().map(one_unchecked).collect()
}

fn one_unchecked(it: &Unchecked) -> Value {
    merged([
        json!({"check": it.check}),
        subject(&it.subject),
        service(&it.backend),
        json!({"reason": it.reason}),
        non_service(&it.non_service),
    ])
}

/// A broken reference, as `why` and `fix` give it.
pub(super) fn diagnosis(diagnosis: &Diagnosis, cause: &Finding, chosen: Option<&Repair>, shell: &Shell) -> Value {
    let workload = match &diagnosis.workload_status {
        WorkloadStatus::Exists { workload, .. }
        | WorkloadStatus::NearlySelected { workload, .. }
        | WorkloadStatus::InOtherNamespace(workload)
        | WorkloadStatus::LeftBehind(workload) => {
            json!({"kind": workload.kind, "namespace": workload.namespace, "name": workload.name})
        }
        _ => Value::Null,
    };
    let more = json!({
        "installer": diagnosis.installed_by.as_ref().map(ToString::to_string),
        "cause": cause.cause,
        "detail": cause.detail(),
        "workload": workload,
        "command": shell.line(&cause.next_command),
        "repair": chosen.map(repair),
    });
    merged([common(cause), more, blocked_by(&diagnosis.root)])
}

fn repair(Repair { edit, needs, risk, .. }: &Repair) -> Value {
    let action = match edit {
        Edit::RemoveWebhook => "remove-webhook",
        Edit::IgnoreFailures => "ignore-failures",
        Edit::ShortenTimeout => "shorten-timeout",
        Edit::IgnoreAndShorten => "ignore-failures-and-shorten-timeout",
        Edit::DeleteApiService => "delete-apiservice",
        Edit::DropConversion => "drop-conversion",
        Edit::Retarget(_) => "retarget",
        Edit::SpareOwnPods(_) => "spare-own-pods",
    };
    let flag = needs.map(|flag| fix_flag(flag).concat());
    json!({"action": action, "description": edit.to_string(), "flag": flag, "risk": risk})
}

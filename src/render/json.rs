//! `-o json`. Its fields are a promise: add, but never rename or remove.

use serde::Serialize;
use serde_json::{Value, json};

use super::Shell;
use super::shell::fix_flag;
use crate::diagnose::{Diagnosis, Entry, Report};
use crate::judge::{Backend, Backing, Edit, Finding, Repair, Subject, Unchecked};

pub fn render(report: &Report, shell: &Shell) -> String {
    let finding = |Entry { finding, command, installed_by }: &Entry| {
        let fix = command.as_ref().map_or_else(|| finding.whole_advice(), |command| shell.line(command));
        let installer = installed_by.as_ref().map(|installer| json!({"installer": installer.to_string()}));
        merged([common(finding), json!({"fix": fix}), json!(installer), json!(finding.location)])
    };
    let problems = report.problems.iter().map(|one| merged([json!({"message": one.message}), json!(one.location)]));
    pretty(&merged([
        json!({"findings": Vec::from_iter(report.entries.iter().map(finding)), "problems": Vec::from_iter(problems)}),
        json!((!report.unchecked.is_empty()).then(|| json!({"unchecked": unchecked(&report.unchecked)}))),
        json!({"references": report.references, "silenced": report.silenced.len()}),
    ]))
}

pub fn pretty(document: &impl Serialize) -> String {
    serde_json::to_string_pretty(document).expect("every key is a string") + "\n"
}

/// The fields of all the parts that are objects.
pub(super) fn merged<const N: usize>(parts: [Value; N]) -> Value {
    let fields = |part| if let Value::Object(fields) = part { fields } else { Default::default() };
    Value::Object(parts.into_iter().flat_map(fields).collect())
}

pub(super) fn subject(Subject { kind, name, webhook }: &Subject) -> Value {
    json!({"kind": kind, "name": name, "webhook": webhook})
}

fn service(Backend { service, port }: &Backend) -> Value {
    json!({"service": {"namespace": service.namespace, "name": service.name, "port": port}})
}

fn common(finding: &Finding) -> Value {
    let (start, end) = (json!({"check": finding.check, "severity": finding.severity()}), finding.to_string());
    merged([start, subject(&finding.subject), service(&finding.backend), json!({"message": end})])
}

pub(super) fn unchecked(all: &[Unchecked]) -> Value {
    let one = |it: &Unchecked| {
        merged([
            json!({"check": it.check}),
            subject(&it.subject),
            service(&it.backend),
            json!({"reason": it.reason}),
            json!(it.url.as_ref().map(|url| json!({"url": url}))),
        ])
    };
    all.iter().map(one).collect()
}

/// A broken reference, as `why` and `fix` give it.
pub(super) fn diagnosis(diagnosis: &Diagnosis, cause: &Finding, chosen: Option<&Repair>, shell: &Shell) -> Value {
    let workload = match &diagnosis.backing {
        Backing::Exists { workload, .. }
        | Backing::NearlySelected { workload, .. }
        | Backing::InOtherNamespace(workload)
        | Backing::LeftBehind(workload) => {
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
    merged([common(cause), more])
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
    };
    let flag = needs.map(|flag| fix_flag(flag).concat());
    json!({"action": action, "description": edit.to_string(), "flag": flag, "risk": risk})
}

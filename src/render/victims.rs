//! How every command tells of the backends and workloads that only suffer from another fault.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::json::{merged, subject};
use super::style::counted;
use crate::diagnose::{BackingOff, WaitsFor};
use crate::judge::{Finding, ShortOfPods, Subject, WorkloadName, text};

/// How many backends get a line, and how many workloads a name. `-o json` has them all.
const LISTED: usize = 5;

/// One line for each backend that cannot start, with the widest effect first.
pub(super) fn backends<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<String> {
    let mut services = BTreeMap::<_, Vec<_>>::new();
    findings.into_iter().for_each(|finding| services.entry(&finding.backend.service).or_default().push(finding));
    let mut all = Vec::from_iter(services.into_values());
    all.iter_mut().for_each(|findings| findings.sort_by_key(|it| std::cmp::Reverse(it.breadth)));
    all.sort_by_key(|findings| std::cmp::Reverse(findings[0].breadth));
    let line = |findings: &Vec<&Finding>| {
        let Finding { backend, effect, .. } = findings[0];
        let more =
            if findings.len() > 1 { format!(" ({})", counted(findings.len(), "reference")) } else { String::new() };
        format!("the pods of Service {}{more}, so {effect}", backend.service)
    };
    let mut lines = Vec::from_iter(all.iter().take(LISTED).map(line));
    if all.len() > LISTED {
        lines.push(format!("the pods of {}, which -o json lists", counted(all.len() - LISTED, "more Service")));
    }
    lines
}

/// "Deployment shop/web (0 of 3 pods), Job shop/load (0 of 1 pod)". `None` if there are none.
pub(super) fn workloads<'a>(all: impl IntoIterator<Item = &'a BackingOff>) -> Option<String> {
    let all = BTreeMap::from_iter(all.into_iter().map(|it| (&it.controller.workload, &it.controller)));
    let named = Vec::from_iter(all.iter().take(LISTED).map(|(name, it)| format!("{name} ({})", pods(it)))).join(", ");
    let more = if all.len() > LISTED { format!(" and {} more", all.len() - LISTED) } else { String::new() };
    (!all.is_empty()).then(|| named + &more)
}

/// Those that one of these `webhooks` blocks, less the `backends` that have a line of their own.
pub(super) fn workloads_behind<'a>(
    all: impl IntoIterator<Item = &'a BackingOff>,
    webhooks: &BTreeSet<&Subject>,
    backends: &BTreeSet<&WorkloadName>,
) -> Option<String> {
    let is_behind = |it: &&BackingOff| matches!(&it.waits_for, WaitsFor::Webhook(it) if webhooks.contains(it));
    workloads(all.into_iter().filter(is_behind).filter(|it| !backends.contains(&it.controller.workload)))
}

/// A sentence on those that nothing blocks any more.
pub(super) fn waiting(all: &[BackingOff]) -> Option<String> {
    let named = workloads(all.iter().filter(|it| it.waits_for == WaitsFor::NextTry))?;
    Some(format!(
        "No webhook blocks these workloads any more. They only wait for their controller's next try, which can be 16 \
         minutes away: {named}."
    ))
}

pub(super) fn pods(ShortOfPods { has, wants, .. }: &ShortOfPods) -> String {
    format!("{has} of {}", counted(*wants as usize, "pod"))
}

pub(super) fn json(BackingOff { controller, waits_for }: &BackingOff) -> Value {
    let WorkloadName { kind, namespace, name } = &controller.workload;
    let (state, blocker) = match waits_for {
        WaitsFor::Webhook(webhook) => ("blocked", Some(json!({"blockedBy": subject(webhook)}))),
        WaitsFor::NextTry => ("next-try", None),
        WaitsFor::Unknown => ("unknown", None),
    };
    let failed_at = controller.failed_at.as_deref().map(text::printable);
    let counts = json!({"pods": controller.has, "desiredPods": controller.wants, "failedWebhook": failed_at});
    merged([json!({"kind": kind, "namespace": namespace, "name": name, "state": state}), counts, json!(blocker)])
}

//! The views of `impact`. The fields of its JSON are a promise: add, but never rename or remove.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::group;
use super::json::{merged, pretty, subject};
use super::style::{self, FAINT, STRONG, counted, paint};
use crate::diagnose::impact::{Affected, Answer, BlockedPods, Consequence, Impact, LostBackend, Protection};
use crate::evidence::objects::Endpoint;
use crate::judge::{Subject, text};

/// How many lines a list has at most. `-o json` has them all.
const LISTED: usize = 5;

pub fn text(impact: &Impact) -> String {
    let mut out: String = impact.backends.iter().map(backend).collect();
    out.extend(impact.blocked_pods.iter().map(blocked_pods));
    out.extend(unread(&impact.problems).iter().map(|line| format!("{line}\n")));
    for title in shortened(impact.not_kept.clone()) {
        let why = "counts as deleted, because Helm did not write its helm.sh/resource-policy: keep";
        out += &format!("{} {title} {why}\n", paint(style::WARNING, "note:"));
    }
    let mut note = |subjects: &[Subject], label, what| {
        for line in shortened(subjects.iter().map(|subject| format!("{subject}: {what}")).collect()) {
            out += &format!("{} {line}\n", paint(style::WARNING, label));
        }
    };
    note(&impact.already_broken, "already broken:", "`undangle scan` shows why");
    note(&impact.unchecked, "unchecked:", "the pods behind it, or their owners, are not known");
    if !impact.pod_creation_unchecked.is_empty() {
        let namespaces = shortened(impact.pod_creation_unchecked.iter().map(|name| text::name(name)).collect());
        out += &format!(
            "{} whether the API server would admit the evicted pods again, because a dry run needs `create` on pods in: {}\n",
            paint(style::WARNING, "unchecked:"),
            namespaces.join(", ")
        );
    }
    let targets = shortened(impact.targets.clone()).join(", ");
    out + &format!("If {targets} {}, {}\n", if impact.targets.len() == 1 { "goes" } else { "go" }, tally(impact))
}

/// One line for all the failed reads of one kind, such as "cannot list pods".
pub(super) fn unread(problems: &[String]) -> Vec<String> {
    let line = |alike: Vec<&String>| {
        let more = if alike.len() > 1 { format!(" (and {} more like it)", alike.len() - 1) } else { String::new() };
        format!("{} {}{more}", paint(style::ERROR, "unread:"), alike[0])
    };
    group::in_given_order(problems, |problem| Vec::from_iter(problem.split(' ').take(3)))
        .into_iter()
        .map(line)
        .collect()
}

fn tally(impact: &Impact) -> String {
    let (broken, skipped) = (impact.count(Consequence::Breaks), impact.count(Consequence::Skipped));
    let words = format!("{broken} of {} would break", counted(impact.references, "reference"));
    let mut parts = vec![match broken {
        0 if impact.problems.is_empty() && impact.unchecked.is_empty() && impact.blocked_pods.is_empty() => {
            paint(style::GOOD, words)
        }
        0 => words,
        _ => paint(style::ERROR, words),
    }];
    if broken > 0 && !impact.lasts() {
        parts[0] += ", but only until a new pod is ready";
    }
    let blocked = BTreeSet::from_iter(impact.blocked_pods.iter().flat_map(|it| &it.pods)).len();
    parts.extend(
        (blocked > 0).then(|| paint(style::ERROR, format!("{} may not be replaced", counted(blocked, "evicted pod")))),
    );
    parts.extend((skipped > 0).then(|| format!("{} would not be applied", counted(skipped, "fail-open webhook"))));
    let unchecked = impact.unchecked.len();
    parts.extend((unchecked > 0).then(|| format!("{} could not be checked", counted(unchecked, "other reference"))));
    parts.extend((!impact.problems.is_empty()).then(|| "a part of the cluster could not be read".into()));
    parts.join("; ")
}

fn backend(lost: &LostBackend) -> String {
    let label = match lost.outcome() {
        Consequence::Breaks => paint(style::ERROR, "error"),
        Consequence::Skipped | Consequence::Unused => paint(style::WARNING, "warning"),
        Consequence::Removed => paint(style::GOOD, "ok"),
    };
    let title = paint(STRONG, format!("Service {}, port {}", lost.backend.service, lost.backend.port));
    let why = if lost.outcome() == Consequence::Removed { ", but no reference to it would be left" } else { "" };
    let mut out = format!("{title}\n  {label}: {}{why}\n", lost.cause);
    let mut field = |label: &str, lines: Vec<String>| {
        for (place, line) in shortened(lines).iter().enumerate() {
            out += &format!("    {} {line}\n", paint(FAINT, format!("{:8}", if place == 0 { label } else { "" })));
        }
    };
    field("Pods", lost.pods.iter().map(pod).collect());
    let groups = group::in_given_order(&lost.references, |it| &it.effect);
    for alike in groups.iter().take(LISTED) {
        field("In", alike.iter().copied().map(reference).collect());
        field("Effect", vec![alike[0].effect.clone()]);
    }
    if let more @ 1.. = groups.iter().skip(LISTED).map(Vec::len).sum() {
        field("In", vec![format!("{} with other effects, which -o json lists", counted(more, "more reference"))]);
    }
    if lost.outcome() != Consequence::Removed {
        field("Budget", vec![budget(&lost.protection)]);
        let answer = match lost.restart.answer {
            Answer::Yes => "It would be able to start again.".into(),
            Answer::Unknown => paint(style::WARNING, "It may not be able to start again."),
            Answer::No => paint(style::ERROR, "It would not be able to start again."),
        };
        field("Restart", [answer].into_iter().chain(lost.restart.reasons.iter().cloned()).collect());
    }
    out + "\n"
}

fn blocked_pods(BlockedPods { webhook, cause, pods, is_certain }: &BlockedPods) -> String {
    let (count, can) = (counted(pods.len(), "evicted pod"), if *is_certain { "could not" } else { "may not" });
    let mut out = format!("{}\n", paint(STRONG, webhook.as_ref().map_or("Evicted pods".into(), Subject::to_string)));
    out += &format!("  {}: {count} {can} be replaced, because {cause}\n", paint(style::ERROR, "error"));
    for (place, pod) in shortened(pods.iter().map(|pod| text::printable(pod)).collect()).iter().enumerate() {
        out += &format!("    {} {pod}\n", paint(FAINT, format!("{:8}", if place == 0 { "Pods" } else { "" })));
    }
    out + "\n"
}

fn shortened(mut lines: Vec<String>) -> Vec<String> {
    if let Some(more @ 2..) = lines.len().checked_sub(LISTED) {
        lines.truncate(LISTED);
        lines.push(paint(FAINT, format!("and {more} more, which -o json lists")));
    }
    lines
}

fn pod(Endpoint { name, node, .. }: &Endpoint) -> String {
    text::name(name) + &node.as_ref().map(|node| format!(" on {}", text::name(node))).unwrap_or_default()
}

fn reference(Affected { subject, installed_by, .. }: &Affected) -> String {
    match installed_by {
        Some(installer) => format!("{subject}  {}", paint(FAINT, format!("({installer})"))),
        None => subject.to_string(),
    }
}

fn budget(protection: &Protection) -> String {
    let named = |name| format!("PodDisruptionBudget {}", text::name(name));
    match protection {
        Protection::NotEvicted => "No PodDisruptionBudget can protect it, because no eviction is involved.".into(),
        Protection::NotDrained => {
            "A drain leaves DaemonSet pods and static pods running, so only a shutdown of the node breaks it.".into()
        }
        Protection::NoPod => "Its EndpointSlice names no pod, so it is not known whether a budget covers it.".into(),
        Protection::Overlap(names) => format!(
            "PodDisruptionBudgets {} cover the same pod, so the API server refuses to evict it and a drain fails.",
            Vec::from_iter(names.iter().map(|name| text::name(name))).join(" and ")
        ),
        Protection::Unknown => {
            "Its pods or their PodDisruptionBudgets could not be read, or a budget has no status yet.".into()
        }
        Protection::NoBudget => "No PodDisruptionBudget covers its pods.".into(),
        Protection::Allows(name) => format!("{} does not keep a drain from evicting its last pod.", named(name)),
        Protection::NeverAllows(name) => {
            format!(
                "{} allows no eviction although every pod is ready, so a drain would hang for good. Add a replica.",
                named(name)
            )
        }
        Protection::Refuses(name) => {
            format!("{} makes a drain wait for a new pod. It does not help if a node is shut down.", named(name))
        }
    }
}

pub fn json(impact: &Impact) -> String {
    let subjects = |all: &[Subject]| Value::from_iter(all.iter().map(subject));
    let reference = |it: &Affected| {
        let installer = it.installed_by.as_ref().map(ToString::to_string);
        merged([subject(&it.subject), json!({"installer": installer, "outcome": it.outcome, "effect": it.effect})])
    };
    let backend = |lost @ LostBackend { backend, cause, pods, references, protection, restart, .. }: &LostBackend| {
        let (name, protects) = match protection {
            Protection::Unknown | Protection::NoPod => (None, None),
            Protection::NotEvicted | Protection::NotDrained | Protection::NoBudget => (None, Some(false)),
            Protection::Allows(name) => (Some(name), Some(false)),
            Protection::Refuses(name) | Protection::NeverAllows(name) => (Some(name), Some(true)),
            Protection::Overlap(names) => (names.first(), Some(true)),
        };
        json!({
            "service": {"namespace": backend.service.namespace, "name": backend.service.name, "port": backend.port},
            "cause": cause,
            "lasting": lost.lasts(),
            "pods": Value::from_iter(pods.iter().map(|pod| json!({"name": pod.name, "node": pod.node}))),
            "references": Value::from_iter(references.iter().map(reference)),
            "disruptionBudget": {"name": name, "protects": protects},
            "restart": {"possible": restart.answer, "reasons": restart.reasons, "needs": subjects(&restart.needs)},
        })
    };
    pretty(&json!({
        "targets": impact.targets,
        "backends": Value::from_iter(impact.backends.iter().map(backend)),
        "blockedPods": Value::from_iter(impact.blocked_pods.iter().map(|it| {
            merged([it.webhook.as_ref().map_or(json!({}), subject), json!({"cause": it.cause, "pods": it.pods, "certain": it.is_certain})])
        })),
        "lasting": impact.lasts(),
        "references": impact.references,
        "wouldBreak": impact.count(Consequence::Breaks),
        "alreadyBroken": subjects(&impact.already_broken),
        "unchecked": subjects(&impact.unchecked),
        "notKept": impact.not_kept,
        "podCreationUnchecked": impact.pod_creation_unchecked,
        "problems": Value::from_iter(impact.problems.iter().map(|message| json!({"message": message}))),
    }))
}

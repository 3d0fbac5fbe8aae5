//! The views of `impact`. The fields of its JSON are a promise: add, but never rename or remove.

use serde_json::{Value, json};

use super::json::{merged, pretty, subject};
use super::style::{self, FAINT, STRONG, counted, paint};
use crate::diagnose::impact::{Affected, Answer, Consequence, Impact, LostBackend, Protection};
use crate::evidence::objects::Endpoint;
use crate::judge::{Subject, text};

/// How many lines a list has at most. `-o json` has them all.
const LISTED: usize = 5;

pub fn text(impact: &Impact) -> String {
    let mut out: String = impact.backends.iter().map(backend).collect();
    for problem in &impact.problems {
        out += &format!("{} {problem}\n", paint(style::ERROR, "unread:"));
    }
    let mut note = |subjects: &[Subject], label, what| {
        for line in shortened(subjects.iter().map(|subject| format!("{subject}: {what}")).collect()) {
            out += &format!("{} {line}\n", paint(style::WARNING, label));
        }
    };
    note(&impact.already_broken, "already broken:", "`undangle scan` shows why");
    note(&impact.unchecked, "unchecked:", "the pods behind it are not known");
    let targets = shortened(impact.targets.clone()).join(", ");
    out + &format!("Checked {} without {targets}: {}\n", counted(impact.references, "reference"), tally(impact))
}

fn tally(impact: &Impact) -> String {
    let broken = match impact.count(Consequence::Breaks) {
        0 if impact.problems.is_empty() => paint(style::GOOD, "none would break"),
        0 => "none would break in what could be read".into(),
        count => paint(style::ERROR, format!("{count} would break")),
    };
    match impact.count(Consequence::Skipped) {
        0 => broken,
        count => format!("{broken}; {} would not be applied", counted(count, "fail-open webhook")),
    }
}

fn backend(lost: &LostBackend) -> String {
    let label = match lost.outcome() {
        Consequence::Breaks => paint(style::ERROR, "error"),
        Consequence::Skipped | Consequence::Unused => paint(style::WARNING, "warning"),
        Consequence::Removed => paint(style::GOOD, "ok"),
    };
    let title = paint(STRONG, format!("Service {}, port {}", lost.backend.service, lost.backend.port));
    let mut out = format!("{title}\n  {label}: {}\n", lost.cause);
    let mut field = |label: &str, lines: Vec<String>| {
        for (place, line) in shortened(lines).iter().enumerate() {
            out += &format!("    {} {line}\n", paint(FAINT, format!("{:8}", if place == 0 { label } else { "" })));
        }
    };
    field("Pods", lost.pods.iter().map(pod).collect());
    for alike in lost.references.chunk_by(|a, b| a.effect == b.effect) {
        field("In", alike.iter().map(reference).collect());
        field("Effect", vec![alike[0].effect.clone()]);
    }
    if lost.outcome() != Consequence::Removed {
        field("Budget", vec![budget(&lost.protection)]);
        let answer = match lost.restart.answer {
            Answer::Yes => "It could start again.".into(),
            Answer::Unknown => paint(style::WARNING, "It may not be able to start again."),
            Answer::No => paint(style::ERROR, "It could not start again."),
        };
        field("Restart", [answer].into_iter().chain(lost.restart.reasons.iter().cloned()).collect());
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
        Protection::Unknown => "Its pods or their PodDisruptionBudgets could not be read.".into(),
        Protection::NoBudget => "No PodDisruptionBudget covers its pods.".into(),
        Protection::Allows(name) => format!("{} does not keep a drain from evicting its last pod.", named(name)),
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
    let backend = |LostBackend { backend, cause, pods, references, protection, restart }: &LostBackend| {
        let (name, protects) = match protection {
            Protection::Unknown => (None, None),
            Protection::NotEvicted | Protection::NoBudget => (None, Some(false)),
            Protection::Allows(name) => (Some(name), Some(false)),
            Protection::Refuses(name) => (Some(name), Some(true)),
        };
        json!({
            "service": {"namespace": backend.service.namespace, "name": backend.service.name, "port": backend.port},
            "cause": cause,
            "pods": Value::from_iter(pods.iter().map(|pod| json!({"name": pod.name, "node": pod.node}))),
            "references": Value::from_iter(references.iter().map(reference)),
            "disruptionBudget": {"name": name, "protects": protects},
            "restart": {"possible": restart.answer, "reasons": restart.reasons, "needs": subjects(&restart.needs)},
        })
    };
    pretty(&json!({
        "targets": impact.targets,
        "backends": Value::from_iter(impact.backends.iter().map(backend)),
        "references": impact.references,
        "wouldBreak": impact.count(Consequence::Breaks),
        "alreadyBroken": subjects(&impact.already_broken),
        "unchecked": subjects(&impact.unchecked),
        "problems": Value::from_iter(impact.problems.iter().map(|message| json!({"message": message}))),
    }))
}

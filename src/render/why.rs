//! The output of `why`.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Value, json};

use super::style::{self, paint};
use super::{Shell, json};
use crate::diagnose::why::{Culprit, Explanation, Suspect, Symptom};
use crate::judge::{InstalledBy, Subject};

struct Node(String, Vec<Node>);

pub fn text(explanation: &Explanation, shell: &Shell) -> String {
    let (mut view, mut named) = (String::new(), HashSet::new());
    for symptom in &explanation.symptoms {
        let Node(text, causes) = chain(symptom, explanation, &mut named);
        view += &format!("{}\n{}\n", paint(style::STRONG, text), tree(&causes, ""));
    }
    let unchecked = explanation.unchecked.iter();
    let unchecked =
        unchecked.map(|one| format!("{} of {} went unchecked: {}", one.check, one.backend.service, one.reason));
    for doubt in explanation.failed.iter().map(ToString::to_string).chain(BTreeSet::from_iter(unchecked)) {
        view += &format!("{} {doubt}\n", paint(style::WARNING, "warning:"));
    }
    if explanation.culprits.is_empty() && explanation.incomplete().is_none() {
        view += &format!("{}\n", paint(style::GOOD, "No dangling reference is to blame."));
    }
    for alike in explanation.steps.chunk_by(|a, b| a.purpose == b.purpose) {
        view += &format!("{}:\n", alike[0].purpose);
        view.extend(alike.iter().map(|step| format!("  {}\n", paint(style::STRONG, shell.line(&step.command)))));
    }
    view
}

fn tree(nodes: &[Node], indent: &str) -> String {
    let draw = |(place, Node(text, causes)): (usize, &Node)| {
        let (branch, below) = if place + 1 == nodes.len() { ("└─", "   ") } else { ("├─", "│  ") };
        let branch = paint(style::FAINT, format!("{indent}{branch}"));
        format!("{branch} {text}\n{}", tree(causes, &format!("{indent}{below}")))
    };
    nodes.iter().enumerate().map(draw).collect()
}

fn chain<'a>(symptom: &'a Symptom, all: &Explanation, named: &mut HashSet<&'a Subject>) -> Node {
    let blamed = symptom.suspects.iter().map(|one| blame(one, &all.culprits[&one.subject], named.insert(&one.subject)));
    let mut causes: Vec<_> = blamed.collect();
    causes.extend(symptom.parts.iter().map(|part| chain(part, all, named)));
    causes.extend(symptom.notes.iter().map(|note| Node(note.clone(), Vec::new())));
    Node(symptom.text.clone(), causes)
}

fn blame(Suspect { subject, lead, unsure }: &Suspect, culprit: &Culprit, is_first: bool) -> Node {
    let Culprit { diagnosis, cause } = culprit;
    let mut text = format!("{lead} {}", paint(style::STRONG, subject));
    text.extend(unsure.iter().map(|what| format!(" (unsure: it depends on {what})")));
    if !is_first {
        return Node(text + ", as above", Vec::new());
    }
    let installer = diagnosis.installed_by.iter().filter(|by| !matches!(by, InstalledBy::Writer(_)));
    text.extend(installer.map(|installer| format!(", from {installer}")));
    let deadlock = "cannot create its pods, because that calls this same webhook: a deadlock";
    let behind = culprit.locked_out().map(|workload| format!("{workload} {deadlock}"));
    let behind = behind.or(cause.detail().map(Into::into)).or(cause.hint.clone());
    let behind = behind.into_iter().chain(cause.repair.is_none().then(|| cause.advice.clone()));
    let cause = format!("{}: {}", paint(style::ERROR, cause.check), cause.cause);
    Node(text, vec![Node(cause, behind.map(|line| Node(line, Vec::new())).collect())])
}

pub fn json(explanation: &Explanation, shell: &Shell) -> String {
    let Explanation { symptoms, culprits, steps, unchecked, failed, .. } = explanation;
    let result = match explanation.incomplete() {
        Some(_) => "incomplete",
        None if culprits.is_empty() => "clear",
        None => "blamed",
    };
    let step =
        |step: &crate::diagnose::why::Step| json!({"purpose": step.purpose, "command": shell.line(&step.command)});
    json::pretty(&json!({
        "result": result,
        "symptoms": Vec::from_iter(symptoms.iter().map(symptom)),
        "findings": Vec::from_iter(culprits.values().map(|one| json::diagnosis(&one.diagnosis, &one.cause, shell))),
        "steps": Vec::from_iter(steps.iter().map(step)),
        "unchecked": json::unchecked(unchecked),
        "problems": Vec::from_iter(failed.iter().map(|read| json!({"message": read.to_string()}))),
    }))
}

fn symptom(Symptom { text, suspects, parts, notes, .. }: &Symptom) -> Value {
    let blamed =
        |it: &Suspect| json::merged([json::subject(&it.subject), json!({"relation": it.lead, "dependsOn": it.unsure})]);
    let (blamed, parts) = (Vec::from_iter(suspects.iter().map(blamed)), Vec::from_iter(parts.iter().map(symptom)));
    json!({"message": text, "blamed": blamed, "parts": parts, "notes": notes})
}

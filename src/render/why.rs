//! The output of `why`.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::style::{self, paint};
use super::{Shell, json, unverified};
use crate::diagnose::Unverified;
use crate::diagnose::why::{Culprit, Explanation, Suspect, Symptom, Target};
use crate::judge::{InstalledBy, Part, Subject};

struct Node(String, Vec<Node>);

pub fn text(explanation: &Explanation, shell: &Shell) -> String {
    let (mut view, mut named) = (String::new(), HashSet::new());
    for symptom in &explanation.symptoms {
        let Node(text, causes) = chain(symptom, explanation, &mut named);
        view += &format!("{}\n{}\n", paint(style::STRONG, text), tree(&causes, ""));
    }
    for warning in explanation.gaps().iter().chain(&explanation.warnings) {
        view += &format!("{} {warning}\n", paint(style::WARNING, "warning:"));
    }
    if !explanation.blames() && explanation.incomplete().is_none() {
        view += &format!("{}\n", paint(style::GOOD, "No broken webhook, CRD conversion or APIService is to blame."));
    }
    for alike in explanation.steps.chunk_by(|a, b| a.purpose == b.purpose) {
        view += &format!("{}:\n", alike[0].purpose);
        view.extend(alike.iter().map(|step| format!("  {}\n", paint(style::STRONG, shell.line(&step.command)))));
    }
    let unverified = unverified::count([&Unverified(explanation.unchecked.clone())]);
    view.extend(unverified.map(|count| format!("Of the references involved: {count}\n")));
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

fn leaf(text: String) -> Node {
    Node(text, Vec::new())
}

fn chain<'a>(symptom: &'a Symptom, all: &'a Explanation, named: &mut HashSet<&'a Subject>) -> Node {
    let mut causes = Vec::new();
    for Suspect { target, lead, unsure, .. } in &symptom.suspects {
        let unsure = unsure.as_ref().map(|what| format!(" (unsure: it depends on {what})")).unwrap_or_default();
        causes.push(match target {
            Target::Reference(subject) => blame(
                format!("{lead} {}{unsure}", paint(style::STRONG, subject)),
                &all.culprits[subject],
                all,
                named,
                &[],
            ),
            Target::Unknown(reason) => leaf(reason.clone()),
        });
    }
    causes.extend(symptom.parts.iter().map(|part| chain(part, all, named)));
    causes.extend(symptom.notes.iter().cloned().map(leaf));
    Node(symptom.text.clone(), causes)
}

/// `waiting` are the webhooks above it whose pods need it.
fn blame<'a>(
    mut text: String,
    culprit @ Culprit { diagnosis, cause }: &'a Culprit,
    all: &'a Explanation,
    named: &mut HashSet<&'a Subject>,
    waiting: &[&Subject],
) -> Node {
    if !named.insert(&cause.subject) {
        return leaf(text + if waiting.contains(&&cause.subject) { ", as above: a deadlock" } else { ", as above" });
    }
    let installer = diagnosis.installed_by.iter().filter(|by| !matches!(by, InstalledBy::Writer(_)));
    text.extend(installer.map(|installer| format!(", from {installer}")));
    let deadlock = "cannot create its pods, because that calls this same webhook: a deadlock";
    let locked_out = culprit.locked_out().map(|workload| format!("{workload} {deadlock}"));
    let detail = locked_out.clone().or(cause.detail().map(Into::into));
    let stall = cause.fails_open.then(|| format!("so {}", cause.effect));
    let has_advice = cause.repair.iter().all(|it| !it.suggested) || cause.part == Part::Connection;
    let lines = [stall, detail, cause.hint.clone(), has_advice.then(|| cause.advice.clone())];
    let mut behind: Vec<_> = lines.into_iter().flatten().map(leaf).collect();
    let waiting = [waiting, &[&cause.subject]].concat();
    for other in diagnosis.pods_need.iter().filter(|_| locked_out.is_none()).filter_map(|it| all.culprits.get(it)) {
        let text = format!("starting its pods calls {}", paint(style::STRONG, &other.cause.subject));
        behind.extend((!other.cause.fails_open).then(|| blame(text, other, all, named, &waiting)));
    }
    Node(text, vec![Node(format!("{}: {}", paint(style::ERROR, cause.check), cause.cause), behind)])
}

pub fn json(explanation: &Explanation, shell: &Shell) -> String {
    let Explanation { symptoms, culprits, steps, unchecked, unknown, failed, warnings, .. } = explanation;
    let result = match explanation.incomplete() {
        Some(_) => "incomplete",
        None if explanation.blames() => "blamed",
        None => "clear",
    };
    let step =
        |step: &crate::diagnose::why::Step| json!({"purpose": step.purpose, "command": shell.line(&step.command)});
    let problems = failed.iter().map(ToString::to_string).chain(unknown.iter().cloned());
    json::pretty(&json!({
        "result": result,
        "symptoms": Vec::from_iter(symptoms.iter().map(|it| symptom(it, explanation))),
        "findings": Vec::from_iter(culprits.values().map(|one| json::diagnosis(&one.diagnosis, &one.cause, one.repair().as_ref(), shell))),
        "steps": Vec::from_iter(steps.iter().map(step)),
        "unchecked": json::unchecked(unchecked),
        "problems": Vec::from_iter(problems.map(|message| json!({"message": message}))),
        "warnings": warnings,
    }))
}

fn symptom(Symptom { text, suspects, parts, notes, .. }: &Symptom, all: &Explanation) -> Value {
    let blamed = |Suspect { target, lead, unsure, .. }: &Suspect| {
        let target = match target {
            Target::Reference(subject) => {
                json::merged([json::subject(subject), json!({"cause": all.culprits[subject].cause.cause})])
            }
            Target::Unknown(_) => Value::Null,
        };
        json::merged([target, json!({"relation": lead, "dependsOn": unsure})])
    };
    let (blamed, parts) =
        (Vec::from_iter(suspects.iter().map(blamed)), Vec::from_iter(parts.iter().map(|part| symptom(part, all))));
    json!({"message": text, "blamed": blamed, "parts": parts, "notes": notes})
}

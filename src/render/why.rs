//! The output of `why`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::{Value, json};

use super::style::{self, counted, paint};
use super::{Shell, json, unverified, victims, wrap};
use crate::diagnose::Unverified;
use crate::diagnose::why::{Culprit, Explanation, Suspect, Symptom, Target};
use crate::judge::{Failure, InstalledBy, Part, Subject};

/// Of the references behind one symptom that have the same cause. `-o json` has them all.
const ALIKE_LISTED: usize = 2;

struct Node(String, Vec<Node>);

pub fn text(explanation: &Explanation, shell: &Shell) -> String {
    let (mut view, mut named) = (root_causes(explanation), HashSet::new());
    for symptom in &explanation.symptoms {
        let Node(text, causes) = chain(symptom, explanation, &mut named);
        view += &format!("{}{}\n", wrap::sentence(&paint(style::STRONG, text)), tree(&causes, ""));
    }
    for warning in explanation.gaps().iter().chain(&explanation.warnings) {
        view += &wrap::sentence(&format!("{} {warning}", paint(style::WARNING, "warning:")));
    }
    view.extend(victims::waiting(&explanation.backing_off).map(|sentence| wrap::sentence(&sentence)));
    if !explanation.blames() && explanation.incomplete().is_none() {
        view += &format!("{}\n", paint(style::GOOD, "No broken webhook, CRD conversion or APIService is to blame."));
    }
    for alike in explanation.steps.chunk_by(|a, b| a.purpose == b.purpose) {
        view += &wrap::hanging("", "", &format!("{}:", alike[0].purpose));
        view.extend(alike.iter().map(|step| format!("  {}\n", paint(style::STRONG, shell.line(&step.command)))));
    }
    let unverified = unverified::count([&Unverified(explanation.unchecked.clone())]);
    view.extend(unverified.map(|count| wrap::sentence(&format!("Of the references involved: {count}"))));
    view
}

/// Each broken backend that is no other's victim, the widest first, with what it keeps from starting.
fn root_causes(all: &Explanation) -> String {
    const LISTED: usize = 3;
    let mut roots = Vec::from_iter(all.culprits.values().filter(|culprit| !all.is_a_victim(culprit)));
    roots.sort_by_key(|culprit| Reverse(culprit.cause.breadth));
    let mut seen = HashSet::new();
    let mut view = String::new();
    for Culprit { cause, .. } in roots.iter().filter(|it| seen.insert(&it.cause.cause)).take(LISTED) {
        let label = paint(style::ERROR, "Root cause:");
        view += &wrap::sentence(&format!("{label} {}, so {}", cause.cause, cause.effect));
        let mut webhooks =
            BTreeSet::from_iter(roots.iter().filter(|it| it.cause.cause == cause.cause).map(|it| &it.cause.subject));
        let is_own = |it: &&Culprit| it.diagnosis.root.as_ref().is_some_and(|root| webhooks.contains(root));
        let suffering = Vec::from_iter(all.culprits.values().filter(is_own).map(|it| &it.cause));
        webhooks.extend(suffering.iter().map(|it| &it.subject));
        let backends = all.culprits.values().filter_map(|it| it.diagnosis.workload_status.workload()).collect();
        let workloads = victims::workloads_behind(&all.backing_off, &webhooks, &backends);
        let blocked = victims::backends(suffering).into_iter().chain(workloads);
        view.extend(blocked.map(|text| wrap::hanging("  ", "    ", &format!("It blocks {text}"))));
    }
    if view.is_empty() { view } else { view + "\n" }
}

fn tree(nodes: &[Node], indent: &str) -> String {
    let draw = |(place, Node(text, causes)): (usize, &Node)| {
        let (branch, below) = if place + 1 == nodes.len() { ("└─", "   ") } else { ("├─", "│  ") };
        let [first, rest] =
            [branch, &below[..below.len() - 1]].map(|it| paint(style::FAINT, format!("{indent}{it}")) + " ");
        wrap::hanging(&first, &rest, text) + &tree(causes, &format!("{indent}{below}"))
    };
    nodes.iter().enumerate().map(draw).collect()
}

fn leaf(text: String) -> Node {
    Node(text, Vec::new())
}

/// What the error itself says, unless a finding says the same.
fn meaning(symptom: &Symptom, all: &Explanation) -> Option<String> {
    let cause =
        symptom.cause.filter(|it| all.culprits.values().all(|culprit| culprit.cause.known_cause != Some(it)))?;
    let mut found = symptom.suspects.iter().filter_map(Suspect::subject).map(|subject| &all.culprits[subject].cause);
    let has_closer_advice = cause.failure == Failure::Certificate && found.any(|it| it.part == Part::Certificate);
    let advice = if has_closer_advice { String::new() } else { format!(". {}", cause.advice) };
    Some(format!("the error means that {}{advice}", cause.meaning))
}

fn chain<'a>(symptom: &'a Symptom, all: &'a Explanation, named: &mut HashSet<&'a Subject>) -> Node {
    let mut causes = Vec::from_iter(meaning(symptom, all).map(leaf));
    let mut alike = BTreeMap::<_, usize>::new();
    for suspect @ Suspect { target, lead, unsure, .. } in &symptom.suspects {
        if let Some(subject) = suspect.subject() {
            let count = alike.entry(&all.culprits[subject].cause.cause).or_default();
            *count += 1;
            if *count > ALIKE_LISTED {
                continue;
            }
        }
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
    for (cause, count) in alike.into_iter().filter(|(_, count)| *count > ALIKE_LISTED) {
        causes.push(leaf(format!("and {}, for which also {cause}", counted(count - ALIKE_LISTED, "more reference"))));
    }
    causes.extend(symptom.parts.iter().map(|part| chain(part, all, named)));
    causes.extend(symptom.notes.iter().cloned().map(leaf));
    Node(symptom.text.clone(), causes)
}

/// `waiting` are the webhooks above it whose pods need it.
fn blame<'a>(
    mut text: String,
    Culprit { diagnosis, cause, .. }: &'a Culprit,
    all: &'a Explanation,
    named: &mut HashSet<&'a Subject>,
    waiting: &[&Subject],
) -> Node {
    if !named.insert(&cause.subject) {
        return leaf(text + if waiting.contains(&&cause.subject) { ", as above: a deadlock" } else { ", as above" });
    }
    let installer = diagnosis.installed_by.iter().filter(|by| !matches!(by, InstalledBy::Writer(_)));
    text.extend(installer.map(|installer| format!(", from {installer}")));
    let detail = cause.detail().map(Into::into);
    let stall = cause.fails_open.then(|| format!("so {}", cause.effect));
    let has_advice =
        cause.repair.iter().all(|it| !it.suggested) || matches!(cause.part, Part::Connection | Part::Answer);
    let lines = [stall, detail, cause.hint.clone(), has_advice.then(|| cause.advice.clone())];
    let mut behind: Vec<_> = lines.into_iter().flatten().map(leaf).collect();
    let waiting = [waiting, &[&cause.subject]].concat();
    let others = diagnosis.pods_need.iter().filter(|blocker| blocker.service != cause.backend.service);
    for other in others.filter_map(|blocker| all.culprits.get(&blocker.webhook)) {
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
        "workloads": Vec::from_iter(explanation.backing_off.iter().map(victims::json)),
        "steps": Vec::from_iter(steps.iter().map(step)),
        "unchecked": json::unchecked(unchecked),
        "problems": Vec::from_iter(problems.map(|message| json!({"message": message}))),
        "warnings": warnings,
    }))
}

fn symptom(Symptom { text, cause, suspects, parts, notes, .. }: &Symptom, all: &Explanation) -> Value {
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
    let meaning = cause.map(|cause| json!({"meaning": cause.meaning, "advice": cause.advice}));
    json::merged([json!({"message": text, "blamed": blamed, "parts": parts, "notes": notes}), json!(meaning)])
}

//! `lint` for people: each finding at its line, as a compiler shows it.

use std::collections::HashMap;

use super::style::{self, FAINT, STRONG, counted, paint};
use super::{Entry, Location, Report};
use crate::evidence::files::Excerpt;
use crate::judge::Severity;

pub fn render(report: &Report, objects: usize, files: usize) -> String {
    let problems = report.problems.iter().map(|problem| {
        let title = format!("{}: {}\n", paint(style::ERROR, "error"), paint(STRONG, &problem.message));
        title + &snippet(problem.location.as_ref(), Severity::Error, "")
    });
    let findings = alike(&report.entries).into_iter().map(|(first, others)| finding(first, &others));
    let references = paint(STRONG, counted(report.references, "reference"));
    let (objects, files) = (counted(objects, "object"), counted(files, "file"));
    let summary = format!("Checked {references} among {objects} in {files}: {}\n", report.tally());
    problems.chain(findings).chain([summary]).collect::<Vec<_>>().join("\n")
}

/// Forty CRDs behind one missing Service are one mistake.
fn alike(entries: &[Entry]) -> Vec<(&Entry, Vec<&Entry>)> {
    let (mut places, mut groups) = (HashMap::new(), Vec::<(_, Vec<_>)>::new());
    for entry in entries {
        let finding = &entry.finding;
        let key = (finding.check, &finding.backend, &finding.cause, &finding.effect);
        let place = *places.entry(key).or_insert(groups.len());
        match groups.get_mut(place) {
            Some((_, others)) => others.push(entry),
            None => groups.push((entry, Vec::new())),
        }
    }
    groups
}

fn finding(Entry { finding, fix, location, .. }: &Entry, others: &[&Entry]) -> String {
    let level = paint(style::of(finding.severity), format!("{}[{}]", finding.severity.id(), finding.check));
    let mut shown = format!("{level}: {}\n", paint(STRONG, format!("{}: {}", finding.subject, finding.cause)));
    shown += &snippet(location.as_ref(), finding.severity, &format!(" so {}", finding.effect));
    let margin = margin(location.as_ref());
    shown += &format!("{margin} {}\n", paint(FAINT, "|"));
    let mut note = |label: &str, lines: &str| {
        let lines = lines.replace('\n', &format!("\n{margin}         "));
        shown += &format!("{margin} {} {}: {lines}\n", paint(FAINT, "="), paint(STRONG, label));
    };
    // A sentence on each line.
    note("help", &fix.replace(". ", ".\n").replace("? ", "?\n"));
    if !others.is_empty() {
        let other = |entry: &&Entry| {
            let place = entry.location.as_ref().map(|location| format!("{location}: "));
            format!("\n{}{}", place.unwrap_or_default(), entry.finding.subject)
        };
        let list: String = others.iter().map(other).collect();
        note("note", &format!("the same holds for {} more:{list}", others.len()));
    }
    shown
}

/// As wide as the line's number.
fn margin(location: Option<&Location>) -> String {
    " ".repeat(location.map_or(1, |location| location.line.to_string().len()))
}

fn snippet(location: Option<&Location>, severity: Severity, label: &str) -> String {
    let margin = margin(location);
    let Some(location @ Location { line, column, excerpt: Excerpt { text, word }, .. }) = location else {
        return String::new();
    };
    let indent = " ".repeat(text[..word.start].chars().count());
    let underline = paint(style::of(severity), "^".repeat(text[word.clone()].chars().count().max(1)) + label);
    let (arrow, bar, line) = (paint(FAINT, "-->"), paint(FAINT, "|"), paint(FAINT, line));
    format!(
        "{margin}{arrow} {location}:{column}\n{margin} {bar}\n{line} {bar} {text}\n{margin} {bar} {indent}{underline}\n"
    )
}

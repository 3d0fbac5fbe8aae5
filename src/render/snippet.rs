//! `lint` for people: each finding at its line, as a compiler shows it.

use std::collections::HashMap;

use annotate_snippets::{AnnotationKind, Group, Level, Message, Renderer, Snippet, Title};

use super::style::{STRONG, counted, paint};
use crate::diagnose::{Entry, Report};
use crate::judge::{Finding, Location, Severity, text};

pub fn render(report: &Report, objects: usize, files: usize) -> String {
    let problems = report.problems.iter();
    let problems = problems.map(|one| draw(Level::ERROR.primary_title(&one.message), &one.location, None, Vec::new()));
    let findings = alike(&report.entries).into_iter().map(|alike| finding(alike[0], &alike[1..]));
    let references = paint(STRONG, counted(report.references, "reference"));
    let (objects, files) = (counted(objects, "object"), counted(files, "file"));
    let summary = format!("Checked {references} among {objects} in {files}: {}\n", super::tally(report));
    problems.chain(findings).chain([summary]).collect()
}

/// Forty CRDs behind one missing Service are one mistake.
fn alike(entries: &[Entry]) -> Vec<Vec<&Finding>> {
    let (mut places, mut groups) = (HashMap::new(), Vec::new());
    for Entry { finding, .. } in entries {
        let key = (finding.check, &finding.backend, &finding.cause, &finding.effect);
        let place = *places.entry(key).or_insert(groups.len());
        groups.resize_with(places.len(), Vec::new);
        groups[place].push(finding);
    }
    groups
}

fn finding(finding: &Finding, others: &[&Finding]) -> String {
    let level = if finding.severity() == Severity::Error { Level::ERROR } else { Level::WARNING };
    let title = level.primary_title(format!("{}: {}", finding.subject, finding.cause)).id(finding.check.id());
    // A sentence on each line.
    let help = Level::HELP.message(finding.whole_advice().replace(". ", ".\n").replace("? ", "?\n"));
    let list = others.iter().filter_map(|other| Some(format!("\n{}: {}", other.location.as_ref()?, other.subject)));
    let note = Level::NOTE.message(format!("the same holds for {} more:{}", others.len(), String::from_iter(list)));
    let notes = if others.is_empty() { vec![help] } else { vec![help, note] };
    draw(title, &finding.location, Some(format!("so {}", finding.effect)), notes)
}

fn draw(title: Title, location: &Option<Location>, label: Option<String>, notes: Vec<Message>) -> String {
    let render = |group| Renderer::styled().term_width(u16::MAX.into()).render(&[group]) + "\n\n";
    let Some(Location { file, line, column, excerpt }) = location else { return render(Group::with_title(title)) };
    let word = AnnotationKind::Primary.span(excerpt.word.clone()).label(label);
    let snippet = Snippet::source(&excerpt.text).path(text::printable(file)).line_start(*line).annotation(word);
    // The excerpt may begin in the middle of its line, and the library counts columns from there.
    let counted = excerpt.text[..excerpt.word.start].chars().count() + 1;
    render(title.element(snippet).elements(notes)).replacen(
        &format!(":{line}:{counted}\n"),
        &format!(":{line}:{column}\n"),
        1,
    )
}

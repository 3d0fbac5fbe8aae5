//! `lint` for people: each finding at its line, as a compiler shows it.

use std::collections::HashMap;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::style::{self, counted};
use super::{Entry, Location, Report};
use crate::judge::{Severity, text};

pub fn render(report: &Report, objects: usize, files: usize) -> String {
    let renderer = Renderer::styled();
    let problems = report.problems.iter().map(|problem| {
        let title = Group::with_title(Level::ERROR.primary_title(&problem.message));
        title.elements(problem.location.iter().map(|location| snippet(location, None)))
    });
    let findings = alike(&report.entries).into_iter().map(|(first, others)| finding(first, &others));
    let blocks = problems.chain(findings).map(|group| renderer.render(&[group]) + "\n\n");
    let references = style::paint(style::STRONG, counted(report.references, "reference"));
    let (objects, files) = (counted(objects, "object"), counted(files, "file"));
    blocks.chain([format!("Checked {references} among {objects} in {files}: {}\n", report.tally())]).collect()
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

fn finding<'a>(Entry { finding, fix, location, .. }: &'a Entry, others: &[&Entry]) -> Group<'a> {
    let level = if finding.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    let title = level.primary_title(format!("{}: {}", finding.subject, finding.cause)).id(finding.check.id());
    let label = || format!("so {}", finding.effect);
    let other = |entry: &&Entry| {
        let place = entry.location.as_ref().map(|location| format!("{location}: "));
        format!("\n{}{}", place.unwrap_or_default(), entry.finding.subject)
    };
    let same = format!("the same holds for {} more:{}", others.len(), others.iter().map(other).collect::<String>());
    Group::with_title(title)
        .elements(location.iter().map(|location| snippet(location, Some(label()))))
        // A sentence on each line.
        .element(Level::HELP.message(fix.replace(". ", ".\n").replace("? ", "?\n")))
        .elements((!others.is_empty()).then(|| Level::NOTE.message(same)))
}

fn snippet(location: &Location, label: Option<String>) -> Snippet<'_, annotate_snippets::Annotation<'_>> {
    let word = AnnotationKind::Primary.span(location.excerpt.word.clone()).label(label);
    let source = Snippet::source(&location.excerpt.text).line_start(location.line);
    source.path(text::printable(&location.file)).annotation(word)
}

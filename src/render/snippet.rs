//! `lint` for people: each finding at its line, as a compiler shows it.

use annotate_snippets::{AnnotationKind, Group, Level, Message, Renderer, Snippet, Title};
use strum::VariantArray;

use super::group;
use super::style::{STRONG, counted, paint};
use super::summary::last_line;
use crate::diagnose::{Report, ReportItem};
use crate::evidence::files::{Counts, Problem, Renderable};
use crate::judge::{Finding, Location, Severity, text};

pub fn render(report: &Report) -> String {
    let remark = |level: Level<'static>, one: &Problem| {
        draw(level.primary_title(report.labelled(&one.message)), &one.location, None, Vec::new())
    };
    let problems = report.problems.iter().map(|problem| remark(Level::ERROR, problem));
    let findings = alike(&report.entries).into_iter().map(|alike| finding(report, alike[0], &alike[1..]));
    let notes = report.notes.iter().map(|note| remark(Level::NOTE, note));
    let references = paint(STRONG, counted(report.references, "reference"));
    let counts = report.files.unwrap_or_default();
    let checked = format!("{references} among {} in {}", counted(counts.objects, "object"), places(counts));
    let unchecked = report.labelled(&super::by_service::unchecked(report));
    problems.chain(findings).chain(notes).chain([unchecked, last_line(report, &checked)]).collect()
}

/// Such as "2 files, 1 rendered folder and 3 HelmReleases".
fn places(Counts { files, rendered, .. }: Counts) -> String {
    let (folders, deployers): (Vec<Renderable>, Vec<_>) =
        Renderable::VARIANTS.iter().partition(|kind| kind.is_folder());
    let folders = folders.into_iter().map(|kind| rendered.of(kind)).sum();
    let deployers = deployers.into_iter().map(|kind| (rendered.of(kind), kind.noun()));
    let all = [(files, "file"), (folders, "rendered folder")].into_iter().chain(deployers);
    match &Vec::from_iter(all.filter(|(count, _)| *count > 0).map(|(count, noun)| counted(count, noun)))[..] {
        [] => counted(0, "file"),
        [only] => only.clone(),
        [first @ .., last] => format!("{} and {last}", first.join(", ")),
    }
}

/// Forty CRDs behind one missing Service are one mistake.
fn alike(entries: &[ReportItem]) -> Vec<Vec<&Finding>> {
    group::in_given_order(entries.iter().map(|entry| &entry.finding), |finding| {
        let caveat = finding.location.as_ref().map(|location| &location.caveat);
        (finding.check, caveat, &finding.backend, &finding.cause, &finding.effect)
    })
}

fn finding(report: &Report, finding: &Finding, others: &[&Finding]) -> String {
    let level = if finding.severity() == Severity::Error { Level::ERROR } else { Level::WARNING };
    let title =
        level.primary_title(report.labelled(&format!("{}: {}", finding.subject, finding.cause))).id(finding.check.id());
    // A sentence on each line.
    let help = Level::HELP.message(finding.whole_advice().replace(". ", ".\n").replace("? ", "?\n"));
    let list = others.iter().filter_map(|other| {
        let location = other.location.as_ref()?;
        let source = location.rendered_from().map(|source| format!(" ({source})"));
        Some(format!("\n{location}: {}{}", other.subject, source.unwrap_or_default()))
    });
    let note = Level::NOTE.message(format!("the same applies to {} more:{}", others.len(), String::from_iter(list)));
    let notes = if others.is_empty() { vec![help] } else { vec![help, note] };
    draw(title, &finding.location, Some(format!("so {}", finding.effect)), notes)
}

fn draw(title: Title, location: &Option<Location>, label: Option<String>, notes: Vec<Message>) -> String {
    let render = |group| Renderer::styled().term_width(u16::MAX.into()).render(&[group]) + "\n\n";
    let Some(location) = location else { return render(Group::with_title(title)) };
    let Location { file, line, column, excerpt, .. } = location;
    let notes = location.rendered_from().map(|source| Level::NOTE.message(source)).into_iter().chain(notes);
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

//! The view of `scan`: all that is wrong with one Service in one place.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::style::{self, FAINT, STRONG, counted, paint};
use super::summary::last_line;
pub use super::summary::total;
use super::{Shell, group, unverified, victims, wrap};
use crate::diagnose::{Report, ReportItem};
use crate::judge::{Breadth, Command, Finding, FixFlag, Part, Severity, Subject, text};

/// How many objects and commands a finding lists. `-o json` has them all.
const LISTED: usize = 5;

pub fn render(report: &Report, shell: &Shell) -> String {
    let shown =
        BTreeSet::from_iter(report.entries.iter().filter(|it| it.finding.calls_fail).map(|it| &it.finding.subject));
    let is_a_victim = |entry: &&ReportItem| entry.root.as_ref().is_some_and(|root| shown.contains(root));
    let (suffering, others): (Vec<_>, Vec<_>) = report.entries.iter().partition(is_a_victim);
    let down = BTreeSet::from_iter(suffering.iter().map(|entry| &entry.finding.backend.service));
    let (minor, others): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|it| !it.finding.calls_fail && down.contains(&it.finding.backend.service));

    let mut services = group::in_key_order(others, |entry| entry.finding.place());
    services
        .sort_by_key(|entries| Reverse(entries.iter().map(|it| (it.finding.severity(), weight(&it.finding))).max()));
    let mut out = String::new();
    for entries in services {
        let heading = match entries[0].finding.place() {
            None => "The control plane's network".into(),
            Some((Some(non_service), _)) => non_service.to_string(),
            Some((None, service)) => format!("Service {service}"),
        };
        line(&mut out, 0, paint(STRONG, heading));
        let is_an_outage =
            entries.iter().any(|it| it.finding.severity() == Severity::Error && it.finding.part < Part::Scope);
        let alike = group::in_key_order(entries, |ReportItem { finding: f, .. }| {
            let own = (Reverse(f.severity()), f.part >= Part::Scope, f.check, f.explained_cause());
            ((!f.is_of_control_plane).then_some(own), f.whole_advice())
        });
        for mut entries in alike {
            entries.sort_by_key(|entry| Reverse(entry.finding.severity()));
            headline(&mut out, &entries[0].finding);
            // How to prevent the next outage can wait until this one is over.
            if !(is_an_outage && entries[0].finding.part == Part::Scope) {
                details(&mut out, &entries, blocked(&entries, &suffering, report), shell);
            }
        }
        out.push('\n');
    }
    if !minor.is_empty() {
        let checks = Vec::from_iter(BTreeSet::from_iter(minor.iter().map(|entry| entry.finding.check.id()))).join(", ");
        let count = counted(minor.len(), "warning");
        line(&mut out, 0, format!("The Services that cannot start also have {count} ({checks}), which -o json lists."));
    }
    if let Some(sentence) = victims::waiting(&report.backing_off) {
        line(&mut out, 0, format!("{sentence} To make them try now:"));
        out += &format!("  {}\n\n", paint(STRONG, shell.line(&Command::Fix(Vec::new(), Vec::new()))));
    }
    for repaired in &report.self_repaired {
        line(&mut out, 0, format!("self-repair: {repaired}"));
    }
    out += &unchecked(report);
    for note in &report.notes {
        line(&mut out, 0, format!("{} {note}", paint(style::WARNING, "unchecked:")));
    }
    for problem in &report.problems {
        line(&mut out, 0, format!("{} {problem}", paint(style::ERROR, "unread:")));
    }
    report.labelled(&out) + &last_line(report, &counted(report.references, "reference"))
}

/// In files, the last line says all that there is to say of a `url`.
pub fn unchecked(report: &Report) -> String {
    unverified::lines(report.unchecked.iter().filter(|one| report.files.is_none() || one.non_service.is_none()))
}

fn weight(finding: &Finding) -> Option<Breadth> {
    finding.calls_fail.then_some(finding.breadth)
}

fn headline(out: &mut String, finding: &Finding) {
    let label = paint(style::of(finding.severity()), format!("{}[{}]", finding.severity().id(), finding.check));
    line(out, 2, format!("{label}: {}", finding.explained_cause()));
}

/// The backends and workloads that cannot start because of these entries.
fn blocked(entries: &[&ReportItem], suffering: &[&ReportItem], report: &Report) -> Vec<String> {
    let mut webhooks =
        BTreeSet::from_iter(entries.iter().filter(|it| it.finding.calls_fail).map(|it| &it.finding.subject));
    if webhooks.is_empty() || (suffering.is_empty() && report.backing_off.is_empty()) {
        return Vec::new();
    }
    let own =
        Vec::from_iter(suffering.iter().filter(|it| it.root.as_ref().is_some_and(|root| webhooks.contains(root))));
    webhooks.extend(own.iter().map(|entry| &entry.finding.subject));
    let backends = entries.iter().chain(suffering).filter_map(|entry| entry.workload.as_ref()).collect();
    let mut lines = victims::backends(own.iter().map(|entry| &entry.finding));
    lines.extend(victims::workloads_behind(&report.backing_off, &webhooks, &backends));
    lines
}

/// Of entries that differ only in their object.
fn details(out: &mut String, entries: &[&ReportItem], blocked: Vec<String>, shell: &Shell) {
    let effects = group::in_key_order(entries.iter().copied(), |ReportItem { finding, .. }| {
        (Reverse(finding.breadth), &finding.effect)
    });
    effects.iter().take(LISTED).for_each(|entries| objects(out, entries));
    if let hidden @ 1.. = effects.iter().skip(LISTED).map(Vec::len).sum() {
        field(out, "In", &format!("{} with other effects, which -o json lists", counted(hidden, "more reference")));
    }
    for (place, text) in blocked.iter().enumerate() {
        field(out, if place == 0 { "Blocks" } else { "" }, text);
    }
    field(out, "Advice", &entries[0].finding.whole_advice());
    if let Some(kind) = entries.iter().find_map(|entry| entry.self_repair) {
        field(out, "Prevent", &format!("With selfRepair: [{}], undangle's server repairs this by itself.", kind.id()));
    }
    let commands = commands(entries, shell);
    for (place, command) in commands.iter().take(LISTED).enumerate() {
        *out += &format!("{}{}\n", label(if place == 0 { "Run" } else { "" }), paint(STRONG, command));
    }
    more(out, commands.len());
}

/// undangle's own first. With no object named, `fix` plans for all, and still asks before it acts. Consent to a risk
/// must not reach further than these objects, so such a command keeps its name.
fn commands(entries: &[&ReportItem], shell: &Shell) -> Vec<String> {
    let unnamed = |command: &Command| match command {
        Command::Fix(_, flags) if !flags.contains(&FixFlag::Retarget) => Command::Fix(Vec::new(), flags.clone()),
        other => other.clone(),
    };
    let shown = |alike: Vec<&Command>| match BTreeSet::from_iter(alike.iter().map(|command| shell.line(command))) {
        distinct if distinct.len() > LISTED => [shell.line(&unnamed(alike[0]))].into(),
        distinct => distinct,
    };
    group::in_key_order(entries.iter().flat_map(|entry| &entry.command), unnamed).into_iter().flat_map(shown).collect()
}

/// Entries with the same effect.
fn objects(out: &mut String, entries: &[&ReportItem]) {
    let objects =
        group::in_key_order(entries.iter().copied(), |entry| (entry.finding.subject.kind, &entry.finding.subject.name));
    let described = |entries: &Vec<&ReportItem>| match (&entries[0].finding.subject, entries.len()) {
        (subject, 1) => subject.to_string(),
        (Subject { kind, name, .. }, count) => format!("{kind} {}, {count} webhooks", text::printable(name)),
    };
    let listed = || objects.iter().take(LISTED);
    let width = listed().map(|entries| described(entries).chars().count()).max().unwrap_or_default();
    for (place, entries) in listed().enumerate() {
        let text = match &entries[0].installed_by {
            Some(installer) => format!("{:width$}  {}", described(entries), paint(FAINT, format!("({installer})"))),
            None => described(entries),
        };
        field(out, if place == 0 { "In" } else { "" }, &text);
    }
    more(out, objects.len());
    field(out, "Effect", &entries[0].finding.effect);
}

fn more(out: &mut String, count: usize) {
    if count > LISTED {
        field(out, "", &paint(FAINT, format!("and {} more, which -o json lists", count - LISTED)));
    }
}

fn label(name: &str) -> String {
    format!("    {} ", paint(FAINT, format!("{name:7}")))
}

fn field(out: &mut String, name: &str, text: &str) {
    *out += &wrap::after(&label(name), text);
}

fn line(out: &mut String, indent: usize, text: String) {
    *out += &wrap::hanging(&" ".repeat(indent), &" ".repeat(indent + 2), &text);
}

//! The view of `scan`: all that is wrong with one Service in one place.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::style::{self, FAINT, STRONG, counted, paint};
use super::summary::last_line;
pub use super::summary::total;
use super::{Shell, unverified};
use crate::diagnose::{Entry, Report};
use crate::judge::{Command, Finding, FixFlag, Subject, text};

/// How many objects and commands a finding lists. `-o json` has them all.
const LISTED: usize = 5;

pub fn render(report: &Report, shell: &Shell) -> String {
    let mut services = grouped(&report.entries, |entry| (&entry.finding.non_service, &entry.finding.backend.service));
    services.sort_by_key(|entries| Reverse(entries.iter().map(|entry| entry.finding.severity()).max()));
    let mut out = String::new();
    for entries in services {
        let Finding { non_service, backend, .. } = &entries[0].finding;
        let heading = non_service.as_ref().map_or_else(|| format!("Service {}", backend.service), ToString::to_string);
        line(&mut out, 0, paint(STRONG, heading));
        let alike = grouped(entries, |Entry { finding: f, .. }| {
            (Reverse(f.severity()), f.check, f.explained_cause(), f.whole_advice())
        });
        for entries in alike {
            finding(&mut out, &entries, shell);
        }
        out.push('\n');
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

/// Entries that differ only in their object.
fn finding(out: &mut String, entries: &[&Entry], shell: &Shell) {
    let first = &entries[0].finding;
    let label = paint(style::of(first.severity()), format!("{}[{}]", first.severity().id(), first.check));
    line(out, 2, format!("{label}: {}", first.explained_cause()));
    for entries in grouped(entries.iter().copied(), |entry| (entry.finding.subject.kind, &entry.finding.effect)) {
        objects(out, &entries);
    }
    field(out, "Advice", &first.whole_advice());
    let commands = commands(entries, shell);
    for (place, command) in commands.iter().take(LISTED).enumerate() {
        field(out, if place == 0 { "Run" } else { "" }, &paint(STRONG, command));
    }
    more(out, commands.len());
}

/// undangle's own first. With no object named, `fix` plans for all, and still asks before it acts. Consent to a risk
/// must not reach further than these objects, so such a command keeps its name.
fn commands(entries: &[&Entry], shell: &Shell) -> Vec<String> {
    let unnamed = |command: &Command| match command {
        Command::Fix(_, flags) if !flags.contains(&FixFlag::Retarget) => Command::Fix(Vec::new(), flags.clone()),
        other => other.clone(),
    };
    let shown = |alike: Vec<&Command>| match BTreeSet::from_iter(alike.iter().map(|command| shell.line(command))) {
        distinct if distinct.len() > LISTED => [shell.line(&unnamed(alike[0]))].into(),
        distinct => distinct,
    };
    grouped(entries.iter().flat_map(|entry| &entry.command), unnamed).into_iter().flat_map(shown).collect()
}

/// Entries of one kind, with the same effect.
fn objects(out: &mut String, entries: &[&Entry]) {
    let objects = grouped(entries.iter().copied(), |entry| &entry.finding.subject.name);
    let described = |entries: &Vec<&Entry>| match (&entries[0].finding.subject, entries.len()) {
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

fn field(out: &mut String, label: &str, text: &str) {
    line(out, 4, format!("{} {text}", paint(FAINT, format!("{label:7}"))));
}

fn line(out: &mut String, indent: usize, text: String) {
    writeln!(out, "{:indent$}{text}", "").expect("a String takes any write");
}

/// In the order of their keys. No group is empty.
fn grouped<'a, T, K: Ord>(items: impl IntoIterator<Item = &'a T>, key: impl Fn(&'a T) -> K) -> Vec<Vec<&'a T>> {
    let mut groups = BTreeMap::<K, Vec<_>>::new();
    for item in items {
        groups.entry(key(item)).or_default().push(item);
    }
    groups.into_values().collect()
}

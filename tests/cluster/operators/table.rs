//! The figures for each way of installing.

use super::outcome::{Outcome, WayThrough};
use super::target_cluster::{Age, Way};

struct Row {
    way: Way,
    age: Age,
    installs: usize,
    rejected: usize,
    /// Of two middle values, the higher.
    median_lines: usize,
    worst_lines: usize,
}

fn rows(outcomes: &[Outcome]) -> impl Iterator<Item = Row> {
    Way::ALL.into_iter().flat_map(|way| Age::ALL.map(|age| (way, age))).map(|(way, age)| {
        let outcomes = outcomes.iter().filter(|outcome| (outcome.way, outcome.age) == (way, age));
        let rejected = outcomes.clone().filter(|outcome| !outcome.rejected.is_empty()).count();
        let mut lines: Vec<_> = outcomes.map(|outcome| outcome.warnings.len()).collect();
        lines.sort();
        let installs = lines.len();
        Row { way, age, installs, rejected, median_lines: lines[installs / 2], worst_lines: lines[installs - 1] }
    })
}

/// The table in Markdown, and then the rejected installs.
pub fn of(outcomes: &[Outcome]) -> String {
    let mut text = String::from("| Installed with | Namespace | Installs | Rejected | Median lines | Most lines |\n");
    text += "|---|---|---|---|---|---|\n";
    for Row { way, age, installs, rejected, median_lines, worst_lines } in rows(outcomes) {
        text += &format!("| {way} | {age} | {installs} | {rejected} | {median_lines} | {worst_lines} |\n");
    }
    for Outcome { install, way, age, way_through, .. } in outcomes {
        let way_through = match way_through {
            Some(WayThrough::SecondApply) => "on the second apply",
            Some(WayThrough::PrintedCommand) => "after the printed command",
            None => continue,
        };
        text += &format!("\n- {install} ({way}, {age} namespace) passes {way_through}.");
    }
    text
}

pub fn assert_quiet(outcomes: &[Outcome]) {
    let median_and_most = |way| if way == Way::Helm { (0, 2) } else { (1, 4) };
    for outcome in outcomes {
        assert!(outcome.warnings.len() <= median_and_most(outcome.way).1, "too many lines: {outcome}");
    }
    for Row { way, age, median_lines, .. } in rows(outcomes) {
        assert!(median_lines <= median_and_most(way).0, "a median of {median_lines} lines: {way}, {age} namespace");
    }
}

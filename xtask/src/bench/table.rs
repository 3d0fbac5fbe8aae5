//! The results, as a Markdown table.

use std::fmt;

use super::{Group, SERVICES};

#[derive(Default)]
pub struct Row {
    pub work: String,
    pub services: Option<usize>,
    pub undangle: String,
    pub beside: String,
    /// The goal, and whether it is met.
    pub goal: Option<(String, bool)>,
}

impl Row {
    pub fn new(work: impl Into<String>, services: impl Into<Option<usize>>, undangle: String) -> Self {
        Self { work: work.into(), services: services.into(), undangle, ..Self::default() }
    }

    pub fn without_corpus(work: &'static str, services: impl Into<Option<usize>>) -> Self {
        Self::new(work, services, "not measured: give --corpus".into())
    }

    pub fn beside(self, beside: String) -> Self {
        Self { beside, ..self }
    }

    /// A goal that is set for the full size.
    pub fn goal(self, goal: &str, met: bool) -> Self {
        self.goal_at(SERVICES, goal, met)
    }

    pub fn goal_at_any_size(self, goal: &str, met: bool) -> Self {
        Self { goal: Some((goal.to_owned(), met)), ..self }
    }

    pub fn goal_at(self, services: usize, goal: &str, met: bool) -> Self {
        let applies = self.services.is_none_or(|own| own == services);
        Self { goal: applies.then(|| (goal.to_owned(), met)).or(self.goal), ..self }
    }

    fn cells(&self) -> [String; 5] {
        let goal = self.goal.as_ref().map(|(goal, met)| format!("{goal}: {}", if *met { "met" } else { "**missed**" }));
        let services = self.services.map(|services| count(services as f64));
        [
            self.work.clone(),
            services.unwrap_or_default(),
            self.undangle.clone(),
            self.beside.clone(),
            goal.unwrap_or_default(),
        ]
    }
}

#[derive(Default)]
pub struct Table(Vec<(Group, Row)>);

impl Table {
    /// The sizes of one work stay together.
    pub(super) fn add(&mut self, group: Group, row: Row) {
        eprintln!("         {}", row.cells().join(" | "));
        let after = self.0.iter().rposition(|(_, other)| other.work == row.work);
        let place = after.map_or(self.0.partition_point(|(other, _)| *other <= group), |after| after + 1);
        self.0.insert(place, (group, row));
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let head = ["Work", "Services", "undangle", "Beside it", "Goal"].map(String::from);
        let mut lines: Vec<_> = [head].into_iter().chain(self.0.iter().map(|(_, row)| row.cells())).collect();
        let widths: [_; 5] =
            std::array::from_fn(|n| lines.iter().map(|line| line[n].chars().count()).max().unwrap_or(0));
        lines.insert(1, widths.map(|width| "-".repeat(width)));
        for line in lines {
            line.iter().zip(widths).try_for_each(|(cell, width)| write!(f, "| {cell:width$} "))?;
            writeln!(f, "|")?;
        }
        Ok(())
    }
}

/// A whole number, such as `12,500`.
pub fn count(number: f64) -> String {
    match number.round() as u64 {
        small @ ..1000 => small.to_string(),
        large => format!("{},{:03}", count((large / 1000) as f64), large % 1000),
    }
}

pub fn time(seconds: f64) -> String {
    match seconds * 1000.0 {
        ms @ ..1.0 => format!("{ms:.2} ms"),
        ms @ ..100.0 => format!("{ms:.1} ms"),
        _ => format!("{seconds:.2} s"),
    }
}

#[test]
fn sizes_stay_together_and_a_goal_holds_only_at_its_size() {
    let mut table = Table::default();
    for services in [1000, 10_000] {
        table.add(Group::Scan, Row::new("b", services, time(0.25)).goal("fast", false));
        table.add(Group::Reviews, Row::new("a", services, time(0.0025)).goal_at(1000, "x", true).goal("y", true));
    }
    let expected = "\
| Work | Services | undangle | Beside it | Goal             |
| ---- | -------- | -------- | --------- | ---------------- |
| a    | 1,000    | 2.5 ms   |           | x: met           |
| a    | 10,000   | 2.5 ms   |           | y: met           |
| b    | 1,000    | 0.25 s   |           |                  |
| b    | 10,000   | 0.25 s   |           | fast: **missed** |
";
    assert_eq!(table.to_string(), expected);
}

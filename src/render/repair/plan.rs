//! The plan of `fix`: each fault once, the widest first, with its victims beneath it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::rows::Row::{Run, Text};
use super::rows::{self, Row};
use crate::judge::{Command, Gap, OWN_PODS_CONDITION, Program, ReferrerName, Subject};
use crate::render::style::{self, counted, paint};
use crate::render::{Shell, unverified, victims, wrap};
use crate::repair::{Case, Decision, Plan};

/// Of the references in a block that get no change, and of its effects.
const LISTED: usize = 3;

/// The references of one backend that have the same cause, and with which the same is done.
struct Block<'a> {
    cases: Vec<&'a Case>,
    actions: Vec<Row>,
}

pub fn plan(plan: &Plan, shell: &Shell) -> String {
    String::from_iter(plan.to_restore.iter().map(|name| reminder(name, shell))) + &repairs(plan, shell)
}

pub(super) fn reminder(name: &ReferrerName, shell: &Shell) -> String {
    let sentence = format!("{name} was unblocked earlier. To close it, and list what was created meanwhile:");
    format!("{}  {}\n", wrap::sentence(&sentence), shell.line(&Program::Undangle.with(&["restore", &name.argument()])))
}

fn repairs(plan: &Plan, shell: &Shell) -> String {
    let (references, unverified) = (counted(plan.references, "reference"), unverified::count([&plan.unverified]));
    let reasons = unverified::lines(plan.unverified.0.iter().filter(|it| it.gap != Gap::NotCalled));
    if plan.items.is_empty() && plan.objects_to_write() == 0 {
        return match unverified {
            Some(unverified) => reasons + &wrap::sentence(&format!("No fault found among {references}; {unverified}.")),
            None => format!("Nothing to repair among {references}.\n"),
        };
    }
    let mut view = String::from_iter(blocks(plan).iter().map(|block| block.text(plan, shell)));
    for subject in plan.open.iter().filter(|it| plan.cases().all(|case| case.cause.subject != **it)) {
        let repair = format!("remove the matchCondition {OWN_PODS_CONDITION}, which an earlier fix has left");
        view += &format!("{}{}\n", heading(subject), row(&Text("repair", repair), shell));
    }
    let awaited = plan.cases().filter(|case| case.decision == Decision::ComesBack || case.breaks_a_deadlock());
    let awaited = BTreeSet::from_iter(awaited.filter_map(|case| case.diagnosis.workload_status.workload()));
    let retries = Vec::from_iter(plan.retries.iter().filter(|it| !awaited.contains(&it.controller.workload)));
    if let Some(workloads) = victims::workloads(retries.iter().copied()) {
        let lead = if plan.items.is_empty() { "Make" } else { "Then make" };
        view += &wrap::sentence(&format!(
            "{lead} these controllers try again at once, which restarts no pod: {workloads}."
        ));
    }
    if let Some(rules) = plan.needed_rules() {
        view += &format!("{rules}\n\n");
    }
    let repairs = plan.cases().filter_map(Case::chosen).count();
    let coming = plan.cases().filter(|case| case.decision == Decision::ComesBack).count();
    let mut parts = vec![format!("{} in {}", counted(repairs, "repair"), counted(plan.changes().count(), "object"))];
    for (count, noun, what) in [(coming, "more reference", "to wait for"), (retries.len(), "workload", "to retry")] {
        if count > 0 {
            parts.push(format!("{} {what}", counted(count, noun)));
        }
    }
    parts.push(format!("{} left alone", counted(plan.cases().count() - repairs - coming, "reference")));
    let unverified = unverified.map(|unverified| format!("; {unverified}")).unwrap_or_default();
    view + &reasons + &wrap::sentence(&format!("Plan: {}{unverified}.", parts.join(", ")))
}

/// The root cause under which a case is listed. One that gets a change of its own is listed by itself.
fn root<'a>(case: &'a Case, plan: &Plan) -> Option<&'a Subject> {
    let root = case.diagnosis.root.as_ref().filter(|_| case.chosen().is_none())?;
    plan.cases().any(|other| other.cause.subject == *root).then_some(root)
}

fn blocks(plan: &Plan) -> Vec<Block<'_>> {
    let (mut blocks, mut of_backend) = (Vec::<Block>::new(), BTreeMap::<_, Vec<usize>>::new());
    let mut cases = Vec::from_iter(plan.items.iter().flat_map(|item| item.cases.iter().map(move |case| (item, case))));
    cases.sort_by_key(|(_, it)| {
        (Reverse(it.cause.severity()), it.decision == Decision::ComesBack, Reverse(it.cause.breadth))
    });
    for (item, case) in cases.into_iter().filter(|(_, case)| root(case, plan).is_none()) {
        let actions = rows::action(item, case, plan);
        let places = of_backend.entry(case.cause.place()).or_default();
        let is_alike = |Block { cases, actions: known }: &Block| {
            let follows = case.decision == Decision::ComesBack && cases[0].breaks_a_deadlock();
            let has_its_cause = case.cause.is_of_control_plane && cases[0].cause.cause == case.cause.cause;
            (has_its_cause || rows::cause(cases[0]) == rows::cause(case))
                && (follows || known.first() == actions.first())
        };
        match places.iter().find(|&&place| is_alike(&blocks[place])) {
            Some(&place) => blocks[place].add(case, actions),
            None => {
                places.push(blocks.len());
                blocks.push(Block { cases: vec![case], actions });
            }
        }
    }
    blocks
}

impl<'a> Block<'a> {
    /// A row that is new follows the one that it follows in its own list. One `fix` names all the objects.
    fn add(&mut self, case: &'a Case, actions: Vec<Row>) {
        self.cases.push(case);
        let mut next = 0;
        for row in actions.into_iter().filter(|_| case.decision != Decision::ComesBack) {
            let same = self.actions[next..].iter_mut().position(|known| match (known, &row) {
                (Run(Command::Fix(objects, flags)), Run(Command::Fix(more, wanted))) if flags == wanted => {
                    objects.extend(Vec::from_iter(more.iter().filter(|it| !objects.contains(it)).cloned()));
                    true
                }
                (known, row) => known == row,
            });
            match same {
                Some(ahead) => next += ahead,
                None => self.actions.insert(next, row),
            }
            next += 1;
        }
    }

    fn text(&self, plan: &Plan, shell: &Shell) -> String {
        let own = BTreeSet::from_iter(self.cases.iter().map(|case| &case.cause.subject));
        let suffering = Vec::from_iter(plan.cases().filter(|it| root(it, plan).is_some_and(|root| own.contains(root))));
        let webhooks = own.iter().copied().chain(suffering.iter().map(|case| &case.cause.subject)).collect();
        let backends = plan.cases().filter_map(|case| case.diagnosis.workload_status.workload()).collect();
        let mut blocked = victims::backends(suffering.iter().map(|case| &case.cause));
        blocked.extend(victims::workloads_behind(&plan.blocked, &webhooks, &backends));

        let mut all = vec![rows::cause(self.cases[0])];
        let effects =
            self.cases.iter().filter(|it| it.cause.does_harm()).map(|it| Text("effect", it.cause.effect.clone()));
        for row in self.cases.iter().flat_map(|case| rows::other_errors(case)).chain(effects.take(LISTED)) {
            if !all.contains(&row) {
                all.push(row);
            }
        }
        all.extend(blocked.into_iter().enumerate().map(|(place, it)| Text(if place == 0 { "blocks" } else { "" }, it)));
        // Whoever agrees to a change must see each object that gets it.
        let (changed, others): (Vec<&Case>, Vec<_>) = self.cases.iter().partition(|case| case.chosen().is_some());
        let mut headings =
            String::from_iter(changed.iter().chain(others.iter().take(LISTED)).map(|it| heading(&it.cause.subject)));
        if others.len() > LISTED {
            headings += &format!("and {}, which -o json lists\n", counted(others.len() - LISTED, "more reference"));
        }
        headings + &String::from_iter(all.iter().chain(&self.actions).map(|it| row(it, shell))) + "\n"
    }
}

fn heading(subject: &Subject) -> String {
    wrap::sentence(&paint(style::STRONG, subject))
}

fn row(row: &Row, shell: &Shell) -> String {
    let label = |colour, label: &str| format!("  {}  ", paint(colour, format!("{label:6}")));
    match row {
        Run(command) => format!("{}{}\n", label(style::FAINT, "run"), shell.line(command)),
        Text(name @ "repair", text) => wrap::after(&label(style::GOOD, name), text),
        Text(name @ ("risk" | "left"), text) => wrap::after(&label(style::WARNING, name), text),
        Text(name, text) => wrap::after(&label(style::FAINT, name), text),
    }
}

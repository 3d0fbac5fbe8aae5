//! The tables of `list`.

mod json;
mod layout;

use std::collections::HashMap;

pub use json::json;
use layout::{WIDTH, context_width, cut, spare_width, table};

use super::impact::unread;
use super::style::{self, STRONG, counted, paint};
use super::unverified;
use crate::cluster::CallStats;
use crate::diagnose::{Listing, Row};
use crate::judge::{InstalledBy, Intercepts, Kind, ReferrerName, text};

/// A longer name of a context is a heading, and not repeated on every line.
const SHORT_CONTEXT: usize = 20;
/// The places in [`COLUMNS`] of those that can be cut.
const NAME: usize = 1;
const INSTALLER: usize = 2;
const INTERCEPTS: usize = 3;
/// How many nodes a cell names.
const LISTED: usize = 3;
/// What a cell shows where there is nothing, and where it is not known.
const NONE: &str = "-";
const UNKNOWN: &str = "?";

type Column = (&'static str, fn(&Row) -> String);

const COLUMNS: [Column; 7] = [
    ("TYPE", |row| kind(row.subject.kind).into()),
    ("NAME", |row| text::printable(name(row))),
    ("INSTALLER", |row| row.installed_by.as_ref().map_or(NONE.into(), installer)),
    ("INTERCEPTS", intercepts),
    ("POLICY", |row| policy(row).zip(row.timeout).map_or(NONE.into(), |(it, time)| format!("{it} {time:?}"))),
    ("READY", ready),
    ("STATE", |row| row.state().into()),
];

const WIDE_COLUMNS: [Column; 7] = [
    ("OBJECT", |row| text::printable(&ReferrerName::from(&row.subject).argument())),
    ("BACKEND", backend),
    ("NODES", nodes),
    ("BUDGET", budget),
    ("CA EXPIRES", |row| row.ca_expires.map_or(NONE.into(), |time| time.strftime("%F").to_string())),
    ("LATENCY", |row| calls(row, latency)),
    ("FAILED", |row| calls(row, |it| format!("{}/{}", it.counts.failed, it.counts.calls))),
];

/// The table of one cluster. Only the `wide` one may be wider than 120 columns.
pub fn text(context: Option<&str>, listing: &Listing, wide: bool) -> String {
    let context = context.map(text::printable);
    let mut lines = unread(&listing.problems);
    match &listing.counted_since {
        Some(Ok(since)) => lines.push(format!("LATENCY and FAILED are one API server's counts since {since:.0}.")),
        Some(Err(why)) => lines.push(format!("{} {why}", paint(style::WARNING, "LATENCY and FAILED are unknown:"))),
        None => {}
    }
    if listing.rows.iter().any(|row| row.single_point.is_some()) {
        lines.push("* Single point of failure: requests fail if one pod or one node goes.".into());
    }
    if listing.hidden > 0 {
        lines.push(format!("--include-own adds {} of undangle itself.", counted(listing.hidden, "webhook")));
    }
    lines.extend(listing.policy_findings.iter().map(|it| format!("{} {it}", paint(style::ERROR, "error:"))));
    lines.extend(listing.self_repaired.iter().map(|repaired| format!("self-repair: {repaired}")));
    lines.push(summary(listing));
    let mut cells = cells(&listing.rows, wide);
    let fits = |name: &&String| name.len() <= SHORT_CONTEXT && spare_width(&cells) >= context_width(name);
    let (heading, label, column) = match context.as_ref().filter(|name| wide || fits(name)) {
        Some(name) => (String::new(), format!("[{name}] "), Some(name)),
        None => (
            String::from_iter(context.iter().map(|name| paint(STRONG, format!("[{name}]")) + "\n")),
            String::new(),
            None,
        ),
    };
    if !wide {
        cut(&mut cells, WIDTH - column.map_or(0, |name| context_width(name)));
    }
    let end = if context.is_some() { "\n" } else { "" };
    heading + &table(column, cells) + &String::from_iter(lines.iter().map(|line| format!("{label}{line}\n"))) + end
}

/// The line after the tables of several contexts.
pub fn closing(listings: &[(Option<String>, Listing)]) -> String {
    let references = counted(listings.iter().map(|(_, listing)| listing.references()).sum(), "reference");
    let failed = listings.iter().filter(|(_, it)| !it.problems.is_empty()).filter_map(|(name, _)| name.as_deref());
    let failed = Vec::from_iter(failed.map(text::printable)).join(", ");
    let failed = if failed.is_empty() { failed } else { format!("; not fully read: {}", paint(style::ERROR, failed)) };
    let unverified = unverified::count(listings.iter().map(|(_, listing)| &listing.unverified));
    let unverified = unverified.map(|count| format!("; {count}")).unwrap_or_default();
    format!("Listed {references} in {}{unverified}{failed}\n", counted(listings.len(), "context"))
}

fn summary(listing @ Listing { rows, problems, .. }: &Listing) -> String {
    if rows.is_empty() && !problems.is_empty() {
        return paint(style::ERROR, "Could not be listed");
    }
    let mut parts = vec![counted(listing.references(), "reference")];
    let single = rows.iter().filter(|row| row.single_point.is_some()).count();
    parts.extend((single > 0).then(|| format!("{single} with a single point of failure")));
    let found = rows.iter().filter(|row| row.finding.is_some()).count();
    let advice = || paint(style::WARNING, format!("{found} with a finding that `undangle scan` explains"));
    parts.extend((found > 0).then(advice));
    // Its reasons are long, so it has a line of its own.
    let unverified = unverified::count([&listing.unverified]).map(|count| format!("\n{count}"));
    parts.join(", ") + &unverified.unwrap_or_default()
}

/// The header, and then the rows in order of type and name.
fn cells(rows: &[Row], wide: bool) -> Vec<Vec<String>> {
    let columns = || COLUMNS.iter().chain(WIDE_COLUMNS.iter().filter(|_| wide));
    let mut uses = HashMap::<_, usize>::new();
    rows.iter().for_each(|row| *uses.entry((row.subject.kind, name(row))).or_default() += 1);
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|row| (row.subject.kind, name(row)));
    let of_row = |row: &Row| {
        let mut cells = Vec::from_iter(columns().map(|(_, cell)| cell(row)));
        if uses[&(row.subject.kind, name(row))] > 1 {
            cells[NAME] += &format!(" ({})", text::name(&row.subject.name));
        }
        cells
    };
    [columns().map(|(header, _)| header.to_string()).collect()]
        .into_iter()
        .chain(rows.into_iter().map(of_row))
        .collect()
}

fn name(row: &Row) -> &str {
    row.subject.webhook.as_ref().unwrap_or(&row.subject.name)
}

fn kind(kind: Kind) -> &'static str {
    match kind {
        Kind::Validating => "validating",
        Kind::Mutating => "mutating",
        Kind::Crd => "conversion",
        Kind::ApiService => "apiservice",
        Kind::PolicyBinding | Kind::MutatingPolicyBinding => "policy",
    }
}

fn installer(installed_by: &InstalledBy) -> String {
    text::name(&match installed_by {
        InstalledBy::Helm { release, .. } => format!("Helm {release}"),
        InstalledBy::ArgoCd { application } => format!("Argo CD {application}"),
        InstalledBy::Flux { name, .. } => format!("Flux {name}"),
        InstalledBy::Olm { operator, .. } => format!("OLM {operator}"),
        InstalledBy::Addon => "add-on manager".into(),
        InstalledBy::Owner { kind, name } => format!("{kind} {name}"),
        InstalledBy::Writer(manager) if manager.starts_with("kubectl-") => "kubectl".into(),
        InstalledBy::Writer(manager) => manager.clone(),
    })
}

/// "create/update some pods, jobs, ...".
fn intercepts(row: &Row) -> String {
    let rule = match (row.subject.kind, &row.reference.intercepts) {
        (Kind::Crd, _) => return "its other versions".into(),
        (Kind::ApiService, _) => return "its whole API".into(),
        (_, None) => return "nothing".into(),
        (_, Some(rule)) => rule,
    };
    let Intercepts { operations, resources, every_group, selects_namespaces, selects_objects, more, .. } = rule;
    let groups = Vec::from_iter(row.groups.iter().map(|group| if group.is_empty() { "core" } else { group })).join("+");
    let named = |it: &String| if it.starts_with('*') && !every_group { format!("{groups}/{it}") } else { it.clone() };
    text::name(&format!(
        "{} {}{}{}",
        operations.join("/").to_lowercase().replace('*', "write"),
        if *selects_namespaces || *selects_objects { "some " } else { "" },
        Vec::from_iter(resources.iter().map(named)).join(", "),
        if *more { ", ..." } else { "" },
    ))
}

fn policy(row: &Row) -> Option<&'static str> {
    row.subject.kind.has_webhooks().then_some(if row.reference.fails_open { "Ignore" } else { "Fail" })
}

fn ready(row: &Row) -> String {
    if row.has_stale_endpoints {
        return "stale".into();
    }
    let mark = if row.single_point.is_some() { " *" } else { "" };
    row.endpoints.as_ref().map_or(UNKNOWN.into(), |all| format!("{}/{}{mark}", row.ready().count(), all.len()))
}

fn backend(Row { reference, .. }: &Row) -> String {
    let service = || format!("{}:{}", reference.backend.service, reference.backend.port);
    reference.url.as_deref().map_or_else(service, text::name)
}

fn nodes(row: &Row) -> String {
    let (nodes, mut shown) = (row.nodes(), Vec::new());
    shown.extend(nodes.iter().take(LISTED).map(|node| text::name(node)));
    shown.extend((nodes.len() > LISTED).then(|| format!("+{}", nodes.len() - LISTED)));
    joined(row.endpoints.as_ref().map(|_| shown))
}

fn budget(row: &Row) -> String {
    joined(row.budgets.as_ref().map(|budgets| {
        let allowed = |allowed: Option<usize>| allowed.map_or(UNKNOWN.into(), |count| count.to_string());
        budgets.iter().map(|it| format!("{} (allows {})", text::name(&it.name), allowed(it.allowed))).collect()
    }))
}

fn joined(parts: Option<Vec<String>>) -> String {
    parts.map_or(UNKNOWN.into(), |parts| if parts.is_empty() { NONE.into() } else { parts.join(",") })
}

fn calls(row: &Row, cell: fn(&CallStats) -> String) -> String {
    row.calls.as_ref().map_or(if row.subject.kind == Kind::ApiService { NONE } else { UNKNOWN }.into(), cell)
}

fn latency(calls: &CallStats) -> String {
    calls.latency.mean().map_or(NONE.into(), |mean| format!("{:.1}ms", mean.as_secs_f64() * 1000.0))
}

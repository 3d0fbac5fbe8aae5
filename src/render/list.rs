//! The views of `list`. The fields of its JSON are a promise: add, but never rename or remove.

use comfy_table::{ColumnConstraint, ContentArrangement, Table, Width, presets};
use serde_json::{Value, json};

use super::json::{merged, pretty, subject};
use super::style::{self, STRONG, counted, paint};
use crate::cluster::CallStats;
use crate::diagnose::{Listing, Row};
use crate::judge::{InstalledBy, Intercepts, Kind, ReferrerName, text};

const WIDTH: u16 = 120;
/// How many nodes a cell names.
const LISTED: usize = 3;
/// What a cell shows where there is nothing, and where it is not known.
const NONE: &str = "-";
const UNKNOWN: &str = "?";

type Column = (&'static str, fn(&Row) -> String);

const COLUMNS: [Column; 7] = [
    ("TYPE", |row| kind(row.subject.kind).into()),
    ("NAME", |row| text::printable(row.subject.webhook.as_ref().unwrap_or(&row.subject.name))),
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
    let mut lines = Vec::new();
    lines.extend(listing.problems.iter().map(|problem| format!("{} {problem}", paint(style::ERROR, "unread:"))));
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
    lines.push(summary(listing));
    let label = context.as_ref().map(|name| format!("[{name}] ")).unwrap_or_default();
    let end = if context.is_some() { "\n" } else { "" };
    table(context, &listing.rows, wide) + &String::from_iter(lines.iter().map(|line| format!("{label}{line}\n"))) + end
}

fn summary(Listing { rows, problems, .. }: &Listing) -> String {
    if rows.is_empty() && !problems.is_empty() {
        return paint(style::ERROR, "Could not be listed");
    }
    let mut parts = vec![counted(rows.len(), "reference")];
    let single = rows.iter().filter(|row| row.single_point.is_some()).count();
    parts.extend((single > 0).then(|| format!("{single} with a single point of failure")));
    let found = rows.iter().filter(|row| row.finding.is_some()).count();
    let advice = || paint(style::WARNING, format!("{found} with a finding that `undangle scan` explains"));
    parts.extend((found > 0).then(advice));
    parts.join(", ")
}

fn table(context: Option<String>, rows: &[Row], wide: bool) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let columns = Vec::from_iter(COLUMNS.iter().chain(WIDE_COLUMNS.iter().filter(|_| wide)));
    let headers = Vec::from_iter(context.iter().map(|_| "CONTEXT").chain(columns.iter().map(|(header, _)| *header)));
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(&headers);
    for row in rows {
        table.add_row(context.clone().into_iter().chain(columns.iter().map(|(_, cell)| cell(row))));
    }
    if !wide {
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(WIDTH);
    }
    // People search for a name, so the other cells wrap first.
    let longest = table.column_max_content_widths()[usize::from(context.is_some()) + 1];
    let name_width = Width::Fixed(longest.min(if context.is_some() { 30 } else { 40 }) + 2);
    for (column, header) in table.column_iter_mut().zip(headers) {
        column.set_padding((0, if header == "STATE" && !wide { 0 } else { 2 }));
        if matches!(header, "TYPE" | "POLICY" | "READY" | "STATE") {
            column.set_constraint(ColumnConstraint::ContentWidth);
        } else if header == "NAME" {
            column.set_constraint(ColumnConstraint::LowerBoundary(name_width));
        }
    }
    let drawn = table.trim_fmt();
    let (header, body) = drawn.split_once('\n').expect("it has a header and a row");
    format!("{}\n{body}\n\n", paint(STRONG, header))
}

fn kind(kind: Kind) -> &'static str {
    match kind {
        Kind::Validating => "validating",
        Kind::Mutating => "mutating",
        Kind::Crd => "conversion",
        Kind::ApiService => "apiservice",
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
    let Intercepts { operations, resources, selects_namespaces, selects_objects, more, .. } = rule;
    text::name(&format!(
        "{} {}{}{}",
        operations.join("/").to_lowercase().replace('*', "write"),
        if *selects_namespaces || *selects_objects { "some " } else { "" },
        resources.join(", "),
        if *more { ", ..." } else { "" },
    ))
}

fn policy(row: &Row) -> Option<&'static str> {
    row.subject.kind.has_webhooks().then_some(if row.reference.fails_open { "Ignore" } else { "Fail" })
}

fn ready(row: &Row) -> String {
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

/// Each listing comes with its context, if several were asked for.
pub fn json(listings: &[(Option<String>, Listing)]) -> String {
    let list = |items: fn(&Listing) -> Vec<Value>| {
        Value::from_iter(listings.iter().flat_map(|(context, listing)| {
            let label = json!(context.as_ref().map(|name| json!({"context": name})));
            items(listing).into_iter().map(move |item| merged([label.clone(), item]))
        }))
    };
    let contexts =
        || json!({"contexts": list(|it| vec![json!({"references": it.rows.len(), "problems": it.problems.len()})])});
    pretty(&merged([
        json!({
            "items": list(|it| it.rows.iter().map(|row| item(row, it)).collect()),
            "problems": list(|it| it.problems.iter().map(|message| json!({"message": message})).collect()),
            "notes": list(|it| it.counted_since.iter().filter_map(|it| Some(json!({"message": it.as_ref().err()?}))).collect()),
        }),
        json!(listings.iter().any(|(context, _)| context.is_some()).then(contexts)),
    ]))
}

fn item(row: &Row, listing: &Listing) -> Value {
    let (reference, backend) = (&row.reference, &row.reference.backend);
    let service = json!({"namespace": backend.service.namespace, "name": backend.service.name, "port": backend.port});
    let pods = row
        .endpoints
        .as_ref()
        .map(|all| Value::from_iter(all.iter().map(|it| json!({"name": it.name, "node": it.node, "ready": it.ready}))));
    let budgets = row
        .budgets
        .as_ref()
        .map(|all| Value::from_iter(all.iter().map(|it| json!({"name": it.name, "disruptionsAllowed": it.allowed}))));
    let calls = row.calls.as_ref().map(|CallStats { counts, latency }| {
        json!({
            "since": listing.counted_since.as_ref().and_then(|since| since.as_ref().ok()),
            "total": counts.calls,
            "failed": counts.failed,
            "failedOpen": counts.failed_open,
            "meanSeconds": latency.mean().map(|time| time.as_secs_f64()),
            "p99Seconds": latency.quantile(0.99).map(|time| time.as_secs_f64()),
        })
    });
    let more = json!({
        "installer": row.installed_by.as_ref().map(ToString::to_string),
        "intercepts": reference.intercepts.as_ref().map_or_else(|| intercepts(row), Intercepts::describe),
        "failurePolicy": policy(row),
        "timeoutSeconds": row.timeout.map(|time| time.as_secs()),
        "service": reference.names_a_service().then_some(service),
        "url": reference.url,
        "pods": pods,
        "singlePointOfFailure": row.single_point,
        "state": row.state(),
        "message": row.finding.as_ref().map(ToString::to_string),
        "disruptionBudgets": budgets,
        "caExpires": row.ca_expires,
        "calls": calls,
    });
    merged([subject(&row.subject), more])
}

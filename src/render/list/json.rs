//! The JSON of `list`. Its fields are a promise: add, but never rename or remove.

use serde_json::{Value, json};

use super::{intercepts, policy};
use crate::cluster::CallStats;
use crate::diagnose::{Listing, Row};
use crate::judge::Intercepts;
use crate::render::json::{merged, pretty, subject, unless_empty};

/// Each listing comes with its context, if several were asked for.
pub fn json(listings: &[(Option<String>, Listing)]) -> String {
    let items = |items: fn(&Listing) -> Vec<Value>| {
        Vec::from_iter(listings.iter().flat_map(|(context, listing)| {
            let label = json!(context.as_ref().map(|name| json!({"context": name})));
            items(listing).into_iter().map(move |item| merged([label.clone(), item]))
        }))
    };
    let list = |of_one| Value::from(items(of_one));
    let contexts =
        || json!({"contexts": list(|it| vec![json!({"references": it.references(), "problems": it.problems.len()})])});
    pretty(&merged([
        json!({
            "items": list(|it| it.rows.iter().map(|row| item(row, it)).collect()),
            "problems": list(|it| it.problems.iter().map(|message| json!({"message": message})).collect()),
            "notes": list(notes),
            "references": listings.iter().map(|(_, listing)| listing.references()).sum::<usize>(),
        }),
        unless_empty("selfRepaired", items(|it| it.self_repaired.iter().map(|repaired| json!(repaired)).collect())),
        json!(listings.iter().any(|(context, _)| context.is_some()).then(contexts)),
    ]))
}

fn notes(listing: &Listing) -> Vec<Value> {
    let uncounted = listing.counted_since.iter().filter_map(|since| since.clone().err());
    let policies = listing.policy_findings.iter().map(ToString::to_string);
    uncounted.chain(policies).map(|message| json!({"message": message})).collect()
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
        "unverified": row.unverified.as_ref().map(|why| &why.reason),
        "disruptionBudgets": budgets,
        "caExpires": row.ca_expires,
        "calls": calls,
    });
    merged([subject(&row.subject), more])
}

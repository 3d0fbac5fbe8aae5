//! A workload's `strategy` or `updateStrategy`. Custom kinds use those names for other things, so any JSON will do.

use serde_json::Value;

use crate::judge::{Amount, Rollout};

/// A file leaves out what the API server would fill in.
pub fn rollout(kind: &str, strategy: Option<&Value>) -> Option<Rollout> {
    let strategy = strategy.unwrap_or(&Value::Null);
    let (r#type, rolling) = (strategy["type"].as_str(), &strategy["rollingUpdate"]);
    let max_unavailable = |default| amount(&rolling["maxUnavailable"]).unwrap_or(default);
    let is_set = |field: &str| amount(&rolling[field]).map(|it| !matches!(it, Amount::Count(0) | Amount::Percent(0)));
    let (max_unavailable, surges) = match (kind, r#type) {
        ("Deployment", Some("Recreate")) => (Amount::Percent(100), false),
        ("Deployment", _) => (max_unavailable(Amount::Percent(25)), is_set("maxSurge").unwrap_or(true)),
        (_, Some("OnDelete")) => return None,
        ("StatefulSet", _) if is_set("partition") != Some(true) => (max_unavailable(Amount::Count(1)), false),
        ("DaemonSet", _) if is_set("maxSurge") != Some(true) => (max_unavailable(Amount::Count(1)), false),
        _ => return None,
    };
    Some(Rollout { max_unavailable, surges })
}

fn amount(value: &Value) -> Option<Amount> {
    match value.as_str() {
        Some(text) => text.strip_suffix('%')?.parse().ok().map(Amount::Percent),
        None => value.as_u64()?.try_into().ok().map(Amount::Count),
    }
}

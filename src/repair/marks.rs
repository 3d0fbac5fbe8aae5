//! What `fix` leaves on a webhook configuration: the annotation of `--unblock`, and the condition against a deadlock.

use serde_json::{Value, json};

use crate::judge::{OWN_PODS_CONDITION, UNBLOCKED_ANNOTATION, UnblockedMark, UnreadableMark};

pub fn annotation(object: &Value) -> Result<UnblockedMark, UnreadableMark> {
    UnblockedMark::parse(object["metadata"]["annotations"][UNBLOCKED_ANNOTATION].as_str())
}

/// A mark without a record is removed.
pub fn set_annotation(object: &mut Value, mark: &UnblockedMark) {
    let mut all = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    if mark.webhooks.is_empty() {
        all.shift_remove(UNBLOCKED_ANNOTATION);
    } else {
        all.insert(UNBLOCKED_ANNOTATION.into(), json!(json!(mark).to_string()));
    }
    set_or_remove(&mut object["metadata"], "annotations", (!all.is_empty()).then(|| all.into()));
}

pub fn condition(webhook: &Value) -> Option<&str> {
    let mut all = webhook["matchConditions"].as_array()?.iter();
    all.find(|condition| condition["name"] == OWN_PODS_CONDITION)?["expression"].as_str()
}

/// With `None` it is removed. The webhook's other conditions stay.
pub fn set_condition(webhook: &mut Value, expression: Option<&str>) {
    let mut all = webhook["matchConditions"].as_array().cloned().unwrap_or_default();
    all.retain(|condition| condition["name"] != OWN_PODS_CONDITION);
    all.extend(expression.map(|expression| json!({"name": OWN_PODS_CONDITION, "expression": expression})));
    set_or_remove(webhook, "matchConditions", (!all.is_empty()).then(|| all.into()));
}

pub fn webhooks_mut(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    object.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten()
}

pub fn webhook<'a>(object: &'a Value, name: &Value) -> Option<&'a Value> {
    object["webhooks"].as_array()?.iter().find(|webhook| webhook["name"] == *name)
}

fn set_or_remove(parent: &mut Value, key: &str, value: Option<Value>) {
    let Some(fields) = parent.as_object_mut() else { return };
    match value {
        Some(value) => fields.insert(key.into(), value),
        None => fields.shift_remove(key),
    };
}

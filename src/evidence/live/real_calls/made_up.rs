//! An object for a dry run, where no existing one can be used.

use serde_json::{Value, json};

use super::model::Model;
use crate::judge::{Labels, Selector};

/// The fewest that the selector asks for.
pub fn labels(selector: &Selector) -> Labels {
    let required = selector.iter().filter(|requirement| !requirement.negated);
    required.map(|it| (it.key.clone(), it.values.iter().flatten().next().cloned().unwrap_or("true".into()))).collect()
}

/// The API server calls a validating webhook only for a valid object, so the usual kinds get what they must have.
pub fn object(Model { resource, labels, .. }: &Model) -> Value {
    let own = json!({"app": "undangle-dry-run"});
    let pod = json!({"containers": [{"name": "main", "image": "registry.invalid/undangle-dry-run:1"}]});
    let mut object = match (resource.group.as_str(), resource.plural.as_str()) {
        ("", "pods") => json!({"spec": pod}),
        ("", "services") => json!({"spec": {"ports": [{"port": 80}], "selector": own}}),
        ("", "configmaps") => json!({"data": {}}),
        ("", _) => json!({}),
        ("apps", _) => {
            json!({"spec": {"selector": {"matchLabels": own}, "template": {"metadata": {"labels": own}, "spec": pod}}})
        }
        ("networking.k8s.io", "ingresses") => {
            json!({"spec": {"defaultBackend": {"service": {"name": "undangle-dry-run", "port": {"number": 80}}}}})
        }
        _ => json!({"spec": {}}),
    };
    object["apiVersion"] = json!(resource.api_version());
    object["kind"] = json!(resource.kind);
    object["metadata"] = json!({"generateName": "undangle-dry-run-", "labels": labels});
    object
}

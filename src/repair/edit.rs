//! Applying edits to an object's JSON.

use serde_json::{Value, json};

use super::Snapshot;
use crate::judge::{Edit, Kind};

/// The object after these edits, each with the name of its webhook. `None` means that it is to be deleted.
pub fn edited<'a>(before: &Snapshot, edits: impl IntoIterator<Item = (Option<&'a str>, &'a Edit)>) -> Option<Snapshot> {
    let mut object = before.content();
    for (webhook, edit) in edits {
        let named = |entry: &Value| entry["name"].as_str() == webhook;
        match edit {
            Edit::DeleteApiService => return None,
            Edit::DropConversion => object["spec"]["conversion"] = json!({"strategy": "None"}),
            Edit::RemoveWebhook => webhooks(&mut object).retain(|entry| !named(entry)),
            Edit::IgnoreFailures => {
                for entry in webhooks(&mut object).iter_mut().filter(|entry| named(entry)) {
                    entry["failurePolicy"] = json!("Ignore");
                }
            }
            Edit::Retarget(service) => {
                let configs = match before.kind() {
                    Kind::ApiService => vec![&mut object["spec"]],
                    Kind::Crd => vec![&mut object["spec"]["conversion"]["webhook"]["clientConfig"]],
                    Kind::Validating | Kind::Mutating => {
                        let entries = webhooks(&mut object).iter_mut().filter(|entry| named(entry));
                        entries.map(|entry| &mut entry["clientConfig"]).collect()
                    }
                };
                for config in configs {
                    config["service"]["namespace"] = json!(service.namespace);
                    config["service"]["name"] = json!(service.name);
                }
            }
        }
    }
    if object["webhooks"].as_array().is_some_and(Vec::is_empty) {
        // A finalizer would keep a deleted configuration in force, and a deletion cannot be taken back.
        if before.finalizers().is_empty() {
            return None;
        }
        object.as_object_mut().expect("a snapshot is an object").remove("webhooks");
    }
    Some(object.try_into().expect("an edit keeps the object's shape"))
}

fn webhooks(object: &mut Value) -> &mut Vec<Value> {
    object["webhooks"].as_array_mut().expect("an edit of a webhook comes from a configuration that has it")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn configuration(metadata: Value) -> Snapshot {
        let webhook = |name| json!({"name": name, "failurePolicy": "Fail", "future": 1, "clientConfig": {"url": "u"}});
        let object = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": metadata,
            "webhooks": [webhook("a"), webhook("b")],
        });
        object.try_into().unwrap()
    }

    const BOTH: [(Option<&str>, &Edit); 2] = [(Some("a"), &Edit::RemoveWebhook), (Some("b"), &Edit::RemoveWebhook)];

    #[test]
    fn an_edit_touches_one_webhook_and_keeps_unknown_fields() {
        let before = configuration(json!({"name": "x"}));
        let mut expected = before.content();
        expected["webhooks"][1]["failurePolicy"] = json!("Ignore");
        assert_eq!(edited(&before, [(Some("b"), &Edit::IgnoreFailures)]).unwrap().content(), expected);
    }

    #[test]
    fn the_configuration_goes_with_its_last_webhook() {
        assert!(edited(&configuration(json!({"name": "x"})), BOTH).is_none());
    }

    #[test]
    fn a_configuration_with_a_finalizer_is_emptied_instead() {
        let after = edited(&configuration(json!({"name": "x", "finalizers": ["a.test/b"]})), BOTH).unwrap();
        assert_eq!((after.content().get("webhooks"), after.finalizers()), (None, vec!["a.test/b"]));
    }
}

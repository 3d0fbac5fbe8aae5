//! Applying edits to an object's JSON.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Author, Snapshot, marks};
use crate::judge::{Check, Edit, Kind, OwnPods, SHORT_TIMEOUT, Subject, Unblocked, UnreadableMark};

/// The object after these edits, each with the check that is its reason. `None` means that it is to be deleted.
pub(super) fn edited<'a>(
    before: &Snapshot,
    edits: impl IntoIterator<Item = (&'a Subject, Check, Edit)>,
    author: Author,
    now: Timestamp,
) -> Result<Option<Snapshot>, UnreadableMark> {
    let mut object = before.content();
    for (subject, check, edit) in edits {
        let webhook = subject.webhook.as_deref();
        let named = |entry: &Value| entry["name"].as_str() == webhook;
        match &edit {
            Edit::DeleteApiService => return Ok(None),
            Edit::DropConversion => object["spec"]["conversion"] = json!({"strategy": "None"}),
            Edit::RemoveWebhook => webhooks(&mut object).retain(|entry| !named(entry)),
            Edit::IgnoreFailures | Edit::ShortenTimeout | Edit::IgnoreAndShorten => {
                let earlier = before.referrer().reference(webhook).and_then(|it| it.unblocked.clone());
                let first = Unblocked {
                    time: now,
                    check: check.id().into(),
                    failure_policy: None,
                    timeout_seconds: None,
                    self_repair: author == Author::SelfRepair,
                };
                unblock(&mut object, webhook.unwrap_or_default(), &edit, earlier.map_or(first, |earlier| *earlier))?;
            }
            Edit::SpareOwnPods(workloads) => {
                for entry in webhooks(&mut object).iter_mut().filter(|entry| named(entry)) {
                    let earlier = marks::condition(entry).and_then(OwnPods::parse);
                    let condition = match author {
                        Author::Fix => OwnPods::new(workloads, earlier.as_ref(), now),
                        Author::SelfRepair => OwnPods::for_self_repair(workloads, earlier.as_ref(), now),
                    };
                    marks::set_condition(entry, Some(&condition.expression()));
                }
            }
            Edit::Retarget(service) => {
                let configs = match before.kind() {
                    Kind::ApiService => vec![&mut object["spec"]],
                    Kind::Crd => vec![&mut object["spec"]["conversion"]["webhook"]["clientConfig"]],
                    Kind::PolicyBinding => Vec::new(),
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
            return Ok(None);
        }
        object.as_object_mut().expect("a snapshot is an object").remove("webhooks");
    }
    Ok(Some(object.try_into().expect("an edit keeps the object's shape")))
}

/// Records what the webhook had before its first unblocking that still holds.
fn unblock(object: &mut Value, name: &str, edit: &Edit, mut record: Unblocked) -> Result<(), UnreadableMark> {
    let mut mark = marks::annotation(object)?;
    // An upgrade may have closed it in between, and `restore` must still list what got in before that.
    record.time = mark.webhooks.get(name).map_or(record.time, |first| first.time);
    for entry in webhooks(object).iter_mut().filter(|entry| entry["name"] == name) {
        if *edit != Edit::ShortenTimeout {
            record.failure_policy = entry["failurePolicy"].as_str().map(Into::into);
            entry["failurePolicy"] = json!("Ignore");
        }
        if *edit != Edit::IgnoreFailures {
            record.timeout_seconds = entry["timeoutSeconds"].as_u64();
            entry["timeoutSeconds"] = json!(SHORT_TIMEOUT.as_secs());
        }
    }
    mark.webhooks.insert(name.into(), record);
    marks::set_annotation(object, &mark);
    Ok(())
}

fn webhooks(object: &mut Value) -> &mut Vec<Value> {
    object["webhooks"].as_array_mut().expect("an edit of a webhook comes from a configuration that has it")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn configuration(metadata: Value) -> Snapshot {
        let webhook = |name| json!({"name": name, "failurePolicy": "Fail", "timeoutSeconds": 10, "future": 1, "clientConfig": {"url": "u"}});
        let object = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": metadata,
            "webhooks": [webhook("a"), webhook("b")],
        });
        object.try_into().unwrap()
    }

    fn after(before: &Snapshot, webhooks: &[&str], edit: Edit) -> Option<Snapshot> {
        let subject = |name: &&str| Subject { kind: Kind::Validating, name: "x".into(), webhook: Some((*name).into()) };
        let subjects: Vec<_> = webhooks.iter().map(subject).collect();
        edited(
            before,
            subjects.iter().map(|subject| (subject, Check::NoEndpoints, edit.clone())),
            Author::Fix,
            Timestamp::UNIX_EPOCH,
        )
        .unwrap()
    }

    #[test]
    fn unblocking_touches_one_webhook_keeps_unknown_fields_and_records_the_first_values() {
        let before = configuration(json!({"name": "x"}));
        let mut expected = before.content();
        expected["webhooks"][1]["failurePolicy"] = json!("Ignore");
        expected["webhooks"][1]["timeoutSeconds"] = json!(1);
        expected["metadata"]["annotations"]["undangle.dev/unblocked"] = json!(
            r#"{"version":1,"webhooks":{"b":{"time":"1970-01-01T00:00:00Z","check":"no-endpoints","failurePolicy":"Fail","timeoutSeconds":10}}}"#
        );
        let ignoring = after(&before, &["b"], Edit::IgnoreFailures).unwrap();
        assert_eq!(after(&ignoring, &["b"], Edit::ShortenTimeout).unwrap().content(), expected);
    }

    #[test]
    fn unblocking_again_after_an_upgrade_keeps_the_first_time() {
        let record = r#"{"version":1,"webhooks":{"a":{"time":"1960-01-01T00:00:00Z","check":"no-endpoints","failurePolicy":"Fail"}}}"#;
        let closed = configuration(json!({"name": "x", "annotations": {"undangle.dev/unblocked": record}}));
        let again = after(&closed, &["a"], Edit::IgnoreFailures).unwrap();
        assert_eq!(again.meta().annotations.unblocked.as_deref(), Some(record));
    }

    #[test]
    fn the_configuration_goes_with_its_last_webhook() {
        assert!(after(&configuration(json!({"name": "x"})), &["a", "b"], Edit::RemoveWebhook).is_none());
    }

    #[test]
    fn a_configuration_with_a_finalizer_is_emptied_instead() {
        let before = configuration(json!({"name": "x", "finalizers": ["a.test/b"]}));
        let after = after(&before, &["a", "b"], Edit::RemoveWebhook).unwrap();
        assert_eq!((after.content().get("webhooks"), after.finalizers()), (None, vec!["a.test/b"]));
    }
}

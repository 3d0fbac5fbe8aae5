//! From a backup or the marks of `fix`, and the object as it is now, to what `restore` writes.

use serde_json::json;

use super::*;
use crate::judge::sample::{clock, days_from_now, own_workload};
use crate::judge::{Check, Edit};
use crate::repair::Author;
use crate::repair::edit::edited;

fn configuration(bundle: &str, timeout: u64) -> Snapshot {
    let config = json!({"service": {"namespace": "shop", "name": "hook"}, "caBundle": bundle});
    let webhook = json!({"name": "a", "failurePolicy": "Fail", "timeoutSeconds": timeout, "clientConfig": config});
    let object = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "shop"},
        "webhooks": [webhook],
    });
    object.try_into().unwrap()
}

fn original() -> Snapshot {
    configuration("old", 10)
}

/// As `fix` left it a day ago.
fn fixed(edit: Edit) -> Option<Snapshot> {
    let referrer = original().referrer();
    let subject = referrer.subject(&referrer.references[0]);
    edited(&original(), [(&subject, Check::NoEndpoints, edit)], Author::Fix, days_from_now(-1)).unwrap()
}

fn backup(before: Snapshot, after: Option<Snapshot>) -> Source {
    let change = Box::new(Change { repairs: Vec::new(), before, after, custom_resources: None });
    Source::Backup { change, created: clock().now, by_self_repair: false }
}

fn marks() -> Source {
    Source::Marks((&original().referrer()).into())
}

#[track_caller]
fn restored(source: &Source, live: Option<&Snapshot>, force: bool) -> Option<Value> {
    source.undo(live, force).unwrap().map(|undone| undone.object)
}

#[track_caller]
fn refusal(source: &Source, live: Option<&Snapshot>) -> String {
    source.undo(live, false).err().expect("it must be refused").to_string()
}

#[test]
fn each_edit_is_undone_by_its_backup() {
    let retarget = Edit::Retarget(crate::judge::ServiceName::new("bank", "other"));
    for edit in [Edit::RemoveWebhook, Edit::IgnoreAndShorten, Edit::SpareOwnPods([own_workload()].into()), retarget] {
        let live = fixed(edit.clone());
        let source = backup(original(), live.clone());
        assert_eq!(restored(&source, live.as_ref(), false), Some(original().content()), "{edit}");
    }
}

#[test]
fn an_unblocking_and_a_deadlock_condition_need_no_backup() {
    for edit in [Edit::IgnoreAndShorten, Edit::SpareOwnPods([own_workload()].into())] {
        assert_eq!(restored(&marks(), fixed(edit.clone()).as_ref(), false), Some(original().content()), "{edit}");
    }
}

#[test]
fn a_second_restore_changes_nothing() {
    for source in [backup(original(), None), backup(original(), fixed(Edit::IgnoreFailures)), marks()] {
        assert_eq!(restored(&source, Some(&original()), false), Some(original().content()));
    }
}

#[test]
fn an_object_that_someone_has_deleted_since_comes_back_only_by_force() {
    let source = backup(original(), fixed(Edit::IgnoreFailures));
    assert!(refusal(&source, None).starts_with("it has been deleted since the backup"));
    assert_eq!(restored(&source, None, true), Some(original().content()));
    assert_eq!(refusal(&marks(), None), "it does not exist");
}

#[test]
fn an_object_that_was_being_deleted_never_comes_back() {
    let mut deleting = original().content();
    deleting["metadata"]["deletionTimestamp"] = json!(days_from_now(-2));
    let source = backup(deleting.try_into().unwrap(), fixed(Edit::IgnoreFailures));
    assert_eq!([restored(&source, None, false), restored(&source, None, true)], [None, None]);
}

#[test]
fn a_reinstall_is_overwritten_only_by_force_and_keeps_its_ca_bundle() {
    let (source, reinstalled) = (backup(original(), None), configuration("new", 5));
    assert!(refusal(&source, Some(&reinstalled)).starts_with("it has been created again since the backup"));
    assert_eq!(restored(&source, Some(&reinstalled), true), Some(configuration("new", 10).content()));
}

#[test]
fn a_reinstall_that_differs_only_in_its_ca_bundle_is_restored_already() {
    let reinstalled = configuration("new", 10);
    assert_eq!(restored(&backup(original(), None), Some(&reinstalled), false), Some(reinstalled.content()));
}

#[test]
fn a_webhook_was_open_since_its_mark_or_else_since_the_backup() {
    let openings = |source: Source, live: Option<Snapshot>| {
        let all = source.openings(live.as_ref(), &original());
        Vec::from_iter(all.iter().map(|opening| (opening.since, opening.only.is_some())))
    };
    assert_eq!(openings(marks(), fixed(Edit::IgnoreFailures)), [(days_from_now(-1), false)]);
    assert_eq!(openings(marks(), fixed(Edit::SpareOwnPods([own_workload()].into()))), [(days_from_now(-1), true)]);
    assert_eq!(openings(backup(original(), None), None), [(clock().now, false)]);
    assert_eq!(openings(marks(), Some(original())), []);
}

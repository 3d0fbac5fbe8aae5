//! From the state of a backend and the flags of `fix` to the write that it plans.

use serde_json::{Value, json};

use super::*;
use crate::diagnose::Diagnosis;
use crate::evidence::live::Calls;
use crate::judge::checks::deadlock;
use crate::judge::sample::{self, clock, complete_search, days_from_now};

/// One object whose first reference is to Service shop/hook, which was last written a day ago.
struct Cluster {
    object: Value,
    /// What `fix` reads when it plans the write, if that is not the object which it examined.
    changed_to: Option<Value>,
    evidence: Evidence,
}

fn webhook(name: &str, service: &str, resource: &str) -> Value {
    json!({
        "name": name,
        "failurePolicy": "Fail",
        "clientConfig": {"service": {"namespace": "shop", "name": service}},
        "rules": [{"operations": ["CREATE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource]}],
    })
}

fn object(kind: Kind) -> Value {
    let service = json!({"namespace": "shop", "name": "hook"});
    let mut object = match kind {
        Kind::ApiService => json!({"apiVersion": "apiregistration.k8s.io/v1", "spec": {"service": service}}),
        Kind::Crd => json!({"apiVersion": "apiextensions.k8s.io/v1", "spec": {
            "versions": [{"name": "v1", "served": true, "storage": true}, {"name": "v2", "served": true}],
            "conversion": {"strategy": "Webhook", "webhook": {"clientConfig": {"service": service}}},
        }}),
        _ => json!({"apiVersion": "admissionregistration.k8s.io/v1", "webhooks": [webhook("a", "hook", "widgets")]}),
    };
    object["kind"] = json!(kind.name());
    object["metadata"] = json!({"name": "widgets.example.com", "creationTimestamp": days_from_now(-1)});
    object
}

/// Its Service is missing, and a complete search has found nothing.
fn gone(kind: Kind) -> Cluster {
    let name = sample::reference().backend.service;
    let services = [(name.clone(), Known::Missing)].into();
    let evidence = Evidence { services, searches: [(name, complete_search())].into(), ..Evidence::default() };
    Cluster { object: object(kind), changed_to: None, evidence }
}

/// Its Deployment has had no ready pod for a day.
fn down(kind: Kind, trouble: Trouble) -> Cluster {
    let endpoints = Endpoints::NoneReady { since: days_from_now(-1), has_unready: false };
    let service = Service { ports: vec![Port { endpoints, ..sample::port() }], ..sample::service() };
    let workload = sample::workload("hook", 9443);
    let status = WorkloadStatus::Exists { workload: (&workload).into(), trouble: Some(trouble) };
    let mut evidence = sample::evidence(&service, &[workload]);
    evidence.workload_statuses.insert(sample::reference().backend.service, status);
    Cluster { object: object(kind), changed_to: None, evidence }
}

impl Cluster {
    fn with(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(&mut self.object);
        self
    }

    fn plan(&self, flags: &[FixFlag]) -> Plan {
        let policy = Policy { grace: clock().grace, flags: flags.into(), calls: Calls::None, named: false };
        let snapshot = |object: &Value| Snapshot::try_from(object.clone()).unwrap();
        let mut evidence = Evidence { referrers: vec![snapshot(&self.object).referrer()], ..self.evidence.clone() };
        evidence.deadlocks = deadlock::find_all(&evidence, clock().now);
        let mut items = Item::for_each_object(policy.cases(Diagnosis::all(&evidence, Stage::Scan, clock()).collect()));
        for item in items.iter_mut().filter(|item| item.repaired().next().is_some()) {
            let stored = snapshot(self.changed_to.as_ref().unwrap_or(&self.object));
            item.plan(Some(stored), &evidence.referrers[0].references, clock().now);
        }
        Plan::of(policy, items, &evidence, Vec::new())
    }

    /// The object after the plan's only write. It is `null` if that deletes it.
    #[track_caller]
    fn repaired(&self, flags: &[FixFlag]) -> Value {
        let plan = self.plan(flags);
        let [(_, change)] = Vec::from_iter(plan.changes())[..] else { panic!("not one write: {plan:#?}") };
        change.after.as_ref().map_or(Value::Null, Snapshot::content)
    }

    /// Why the plan has no write.
    #[track_caller]
    fn left(&self, flags: &[FixFlag]) -> Decision {
        let plan = self.plan(flags);
        assert_eq!(plan.changes().count(), 0, "{plan:#?}");
        plan.items[0].cases[0].decision
    }
}

#[test]
fn a_configuration_or_api_service_whose_backend_is_gone_is_deleted() {
    for kind in [Kind::Validating, Kind::Mutating, Kind::ApiService] {
        assert_eq!(gone(kind).repaired(&[]), Value::Null, "{kind}");
    }
}

#[test]
fn a_webhook_with_another_backend_stays() {
    let other = webhook("b", "other", "widgets");
    let cluster = gone(Kind::Validating).with(|it| it["webhooks"].as_array_mut().unwrap().push(other.clone()));
    assert_eq!(cluster.repaired(&[])["webhooks"], json!([other]));
}

#[test]
fn two_broken_webhooks_of_one_object_take_one_write() {
    let webhooks = json!([webhook("a", "hook", "widgets"), webhook("b", "hook", "gadgets")]);
    let plan = gone(Kind::Validating).with(|it| it["webhooks"] = webhooks).plan(&[]);
    assert_eq!((plan.cases().count(), plan.objects_to_write()), (2, 1));
}

#[test]
fn without_a_search_nothing_is_removed_whatever_the_flags() {
    let mut cluster = gone(Kind::Validating);
    cluster.evidence.searches.clear();
    assert_eq!(cluster.left(&[FixFlag::IgnoreNearMisses, FixFlag::Unblock]), Decision::NoSafeRepair);
}

#[test]
fn an_object_that_was_just_written_may_belong_to_an_install() {
    let cluster = gone(Kind::Validating).with(|it| it["metadata"]["creationTimestamp"] = json!(clock().now));
    assert_eq!(cluster.left(&[]), Decision::TooEarly(Grace::JustWritten));
}

#[test]
fn a_webhook_that_fails_open_is_left_alone() {
    let cluster = gone(Kind::Validating).with(|it| it["webhooks"][0]["failurePolicy"] = json!("Ignore"));
    assert_eq!(cluster.left(&[]), Decision::BlocksNothing);
    assert!(!cluster.plan(&[]).leaves_errors(None));
}

#[test]
fn a_conversion_between_two_versions_is_dropped_only_on_request() {
    assert_eq!(gone(Kind::Crd).left(&[]), Decision::Needs(FixFlag::DropConversion));
    assert_eq!(gone(Kind::Crd).repaired(&[FixFlag::DropConversion])["spec"]["conversion"], json!({"strategy": "None"}));
}

#[test]
fn a_conversion_with_one_version_needs_no_flag() {
    let cluster = gone(Kind::Crd).with(|it| it["spec"]["versions"].as_array_mut().unwrap().truncate(1));
    assert_eq!(cluster.repaired(&[])["spec"]["conversion"], json!({"strategy": "None"}));
}

#[test]
fn a_backend_that_is_only_down_is_unblocked_only_on_request() {
    let cluster = down(Kind::Mutating, Trouble::ScaledToZero);
    assert_eq!(cluster.left(&[]), Decision::Needs(FixFlag::Unblock));
    assert_eq!(cluster.repaired(&[FixFlag::Unblock])["webhooks"][0]["failurePolicy"], "Ignore");
}

#[test]
fn the_conversion_of_a_backend_that_is_only_down_is_never_dropped() {
    let flags = [FixFlag::Unblock, FixFlag::DropConversion];
    assert_eq!(down(Kind::Crd, Trouble::ScaledToZero).left(&flags), Decision::NoSafeRepair);
}

#[test]
fn a_deadlock_needs_no_flag_and_the_webhook_keeps_failing_closed() {
    let cluster = down(Kind::Validating, Trouble::NoPods).with(|it| it["webhooks"][0] = webhook("a", "hook", "pods"));
    let repaired = &cluster.repaired(&[])["webhooks"][0];
    assert_eq!(repaired["failurePolicy"], "Fail");
    assert_eq!(repaired["matchConditions"][0]["name"], OWN_PODS_CONDITION);
    let plan = cluster.plan(&[]);
    assert_eq!(Vec::from_iter(&plan.opened), [&sample::reference().backend.service]);
    assert!(plan.leaves_errors(Some(&HashSet::new())), "it is repaired only once its backend answers");
}

#[test]
fn a_backend_whose_controller_only_backs_off_needs_no_write_to_its_object() {
    assert_eq!(down(Kind::Validating, Trouble::BackingOff).left(&[]), Decision::ComesBack);
}

#[test]
fn an_api_service_with_a_finalizer_is_not_deleted() {
    let cluster = gone(Kind::ApiService).with(|it| it["metadata"]["finalizers"] = json!(["example.com/keep"]));
    assert_eq!(cluster.left(&[]), Decision::HasFinalizer);
}

#[test]
fn an_object_that_names_another_service_by_now_is_skipped() {
    let mut changed = object(Kind::Validating);
    changed["webhooks"][0] = webhook("a", "new", "widgets");
    assert_eq!(Cluster { changed_to: Some(changed), ..gone(Kind::Validating) }.left(&[]), Decision::ChangedMeanwhile);
}

#[test]
fn a_record_of_a_later_version_is_not_overwritten() {
    let annotations = json!({UNBLOCKED_ANNOTATION: r#"{"version":2}"#});
    let cluster = down(Kind::Mutating, Trouble::ScaledToZero).with(|it| it["metadata"]["annotations"] = annotations);
    assert_eq!(cluster.left(&[FixFlag::Unblock]), Decision::Unreadable(UnreadableMark::Later(2)));
}

#[test]
fn errors_are_left_until_the_plan_is_carried_out() {
    let plan = gone(Kind::Validating).plan(&[]);
    assert_eq!([plan.leaves_errors(None), plan.leaves_errors(Some(&HashSet::new()))], [true, false]);
}

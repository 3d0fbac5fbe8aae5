//! Seeded property tests of the way from a body to an answer.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestCaseResult};
use serde_json::{Value, json};

use super::response::MAX_WARNINGS;
use super::{AdmissionRequest, Called, Gate, Invalid, ShownNotices, Skimmed};
use crate::cluster::Api;
use crate::evidence::cache::Cache;
use crate::guard::Budget;
use crate::guard::index::IndexWriter;
use crate::guard::metrics::Metrics;
use crate::judge::{Action, Mode, Rules};

fn review(group: &str, kind: &str, operation: &str, object: &Value) -> Value {
    let kind = json!({"group": group, "version": "v1", "kind": kind});
    let request = json!({"uid": "1", "kind": kind, "operation": operation, "object": object, "oldObject": object});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

fn configuration(name: &str, webhooks: &[(String, String)]) -> Value {
    let webhook = |(name, service): &(String, String)| json!({"name": name, "rules": [{"resources": [service]}], "clientConfig": {"service": {"namespace": service, "name": service}}});
    let object = json!({"metadata": {"name": name}, "webhooks": webhooks.iter().map(webhook).collect::<Vec<_>>()});
    let mut review = review("admissionregistration.k8s.io", "ValidatingWebhookConfiguration", "CREATE", &object);
    review["request"]["oldObject"] = Value::Null;
    review
}

fn parse(body: &[u8]) -> Result<AdmissionRequest, Invalid> {
    let mut skimmed = Skimmed::default();
    skimmed.push(body);
    AdmissionRequest::parse(&skimmed, Called::Main)
}

/// What the gate answers, in a cluster that has no Service.
#[tokio::main(flavor = "current_thread")]
async fn respond(body: &[u8], mode: Mode) -> Result<Value, Invalid> {
    let (request, api, cache) = (parse(body)?, Api::empty(), Arc::new(Cache::empty()));
    let metrics = Arc::new(Metrics::new(mode.id()));
    let (index_writer, task) = IndexWriter::new(&api, cache.clone(), Arc::default(), metrics, Action::Deny);
    tokio::spawn(task);
    let (rules, budget, index_writer) = (Rules::new(mode), Budget::default(), Some(index_writer));
    let gate = Gate {
        backends: Default::default(),
        rules,
        api,
        cache,
        budget,
        index_writer,
        install: None,
        shown_notices: ShownNotices::new(Default::default()),
    };
    Ok(serde_json::from_slice(&gate.decide(&request).await.response(&request.uid))?)
}

fn is_within_limits(answer: &Value) -> TestCaseResult {
    let response = &answer["response"];
    let warnings: Vec<_> = response["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    prop_assert!(warnings.concat().chars().count() <= MAX_WARNINGS);
    let annotations = response["auditAnnotations"].as_object().into_iter().flatten();
    for (key, value) in annotations {
        prop_assert!(key.len() <= 63 && !key.contains('/') && value.to_string().len() < 3 * MAX_WARNINGS);
    }
    for text in warnings.into_iter().chain(response["status"]["message"].as_str()) {
        prop_assert!(!text.chars().any(char::is_control), "{text:?}");
    }
    Ok(())
}

/// Any JSON, with the field names that undangle reads.
fn any_json() -> impl Strategy<Value = Value> {
    let fields = "metadata|name|namespace|uid|annotations|undangle.dev/ignore|managedFields|time|webhooks|clientConfig|\
                  service|port|spec|ports|type|conversion|strategy|webhook|versions|openAPIV3Schema|rules|resources";
    let leaf =
        prop_oneof![Just(Value::Null), any::<i32>().prop_map(Value::from), "Webhook|(?s).{0,8}".prop_map(Value::from)];
    leaf.prop_recursive(5, 40, 4, move |inner| {
        prop_oneof![
            1 => proptest::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            3 => proptest::collection::vec((fields, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_object_causes_a_panic(
        (group, kind) in proptest::sample::select(&[
            ("admissionregistration.k8s.io", "MutatingWebhookConfiguration"),
            ("apiextensions.k8s.io", "CustomResourceDefinition"),
            ("apiregistration.k8s.io", "APIService"),
            ("", "Service"),
            ("", "Namespace"),
        ][..]),
        operation in "CREATE|UPDATE|DELETE|CONNECT",
        object in any_json(),
    ) {
        if let Ok(answer) = respond(review(group, kind, &operation, &object).to_string().as_bytes(), Mode::Strict) {
            is_within_limits(&answer)?;
        }
    }

    #[test]
    fn no_damage_to_a_review_causes_a_panic(
        damage in proptest::collection::vec((any::<prop::sample::Index>(), proptest::sample::select(&b"\"\\{}[],:0\xff"[..])), 1..4),
        cut in proptest::option::of(any::<prop::sample::Index>()),
    ) {
        let mut review = configuration("a", &[("b".into(), "c".into())]);
        review["request"]["object"]["spec"] = json!({"openAPIV3Schema": {"a": ["\\\"", {}]}});
        let mut body = review.to_string().into_bytes();
        damage.iter().for_each(|(place, byte)| *place.get_mut(&mut body) = *byte);
        cut.iter().for_each(|place| body.truncate(place.index(body.len())));
        if let Ok(answer) = respond(&body, Mode::Warn) {
            is_within_limits(&answer)?;
        }
    }

    #[test]
    fn every_response_is_within_the_limits_of_the_api_server(
        name in "(?s).{1,100}",
        webhooks in proptest::collection::vec(("(?s).{1,40}", "(?s).{1,150}"), 1..25),
        mode in proptest::sample::select(&[Mode::Warn, Mode::Enforce][..]),
    ) {
        let answer = respond(configuration(&name, &webhooks).to_string().as_bytes(), mode).unwrap();
        prop_assert_eq!(&answer["response"]["allowed"], mode == Mode::Warn);
        is_within_limits(&answer)?;
    }

    #[test]
    fn a_kind_that_is_not_judged_is_admitted(object in any_json(), operation in "CREATE|UPDATE|DELETE") {
        let answer = respond(review("example.com", "Service", &operation, &object).to_string().as_bytes(), Mode::Strict);
        prop_assert_eq!(&answer.unwrap()["response"], &json!({"uid": "1", "allowed": true}));
    }
}

#[test]
fn what_is_no_review_is_refused_with_its_cause() {
    let cause = |body: &str| parse(body.as_bytes()).unwrap_err().to_string();
    let envelope = r#""apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview""#;
    assert!(cause("").contains("EOF"));
    assert!(cause(r#"{"apiVersion": "v1", "kind": "Pod"}"#).contains("apiVersion or kind"));
    assert!(cause(&format!("{{{envelope}}}")).ends_with("no request"));
    assert!(cause(&format!(r#"{{{envelope}, "request": {{}}}}"#)).ends_with("no request.uid"));
    assert!(cause(&review("", "Service", "CREATE", &Value::Null).to_string()).ends_with("no request.object"));
    assert!(cause(&configuration(&"x".repeat(600), &[]).to_string()).contains("512 bytes"));
    assert!(cause(&configuration("a", &vec![("b".into(), "c".into()); 2001]).to_string()).contains("2000 references"));
    let ports = json!({"spec": {"ports": vec![json!({}); 100_002]}});
    assert!(cause(&review("", "Service", "CREATE", &ports).to_string()).contains("100000 values"));
}

use super::*;
use crate::judge::Url;

const KUBECTL: &str = r#"Error from server (InternalError): error when creating "a.yaml": Internal error occurred: failed calling webhook "check.shop.test": failed to call webhook: Post "https://hook.shop.svc:443/?timeout=10s": service "hook" not found"#;

const NAME: &str = "check.shop.test";
const URL: &str = "https://hook.shop.svc:443/?timeout=10s";

fn webhook(name: &str, failure: Failure) -> Clue {
    Clue::Webhook { name: name.into(), call: PastedCall { failure, cause: None, url: None }, failed_open: false }
}

fn api(group: &str, version: Option<&str>) -> Clue {
    Clue::Api { group: group.into(), version: version.map(Into::into), call: None }
}

#[test]
fn one_error_gives_one_clue_however_it_is_wrapped() {
    let json = |text: &str| serde_json::json!({"level": "error", "error": text}).to_string();
    let forms = [
        KUBECTL.to_owned(),
        format!("Error: INSTALLATION FAILED: 2 errors occurred:\n\t* {KUBECTL}\n\t* {KUBECTL}\n"),
        json(KUBECTL),
        json(&json(&KUBECTL.replace("failed calling ", "failed\ncalling "))),
        KUBECTL.replace('"', "\\u0022"),
        KUBECTL.replace(' ', "\r\n    "),
        KUBECTL.replace(' ', "\n│ "),
        KUBECTL.replace("check.", "check.\n"),
        KUBECTL.replace("calling", "\u{1b}[31mcalling\u{1b}[0m"),
        KUBECTL.replace("\"check.shop.test\"", "“check.shop.test”"),
        KUBECTL.replace("\"check.shop.test\"", "check.shop.test"),
        KUBECTL.replace('"', "&quot;"),
        format!("> {}", KUBECTL.replace(' ', "\n> ")),
        KUBECTL.replace(NAME, &format!("<http://{NAME}|{NAME}>")).replace(URL, &format!("<{URL}>")),
        KUBECTL.replace(NAME, &format!("[{NAME}](http://{NAME}/)")).replace(URL, &format!("[{URL}]({URL})")),
        KUBECTL.replace(NAME, &format!("[{NAME}|http://{NAME}/]")).replace(URL, &format!("[{URL}]")),
    ];
    let call = PastedCall { failure: Failure::NotReady, cause: None, url: Url::parse("https://hook.shop.svc") };
    for form in forms {
        assert_eq!(
            clues(&form),
            [Clue::Webhook { name: "check.shop.test".into(), call: call.clone(), failed_open: false }],
            "{form}"
        );
    }
}

#[test]
fn each_webhook_keeps_its_own_failure() {
    let two = r#"failed calling webhook "a": EOF; failed calling webhook "b": remote error: tls: internal error"#;
    assert_eq!(clues(two), [webhook("a", Failure::HangUp), webhook("b", Failure::Certificate)]);
}

#[test]
fn a_service_of_a_type_that_cannot_be_called_is_told_apart() {
    let two = r#"failed calling webhook "a": cannot route to service with ClusterIP "None"
                     failed calling webhook "b": unsupported service type "ExternalName""#;
    assert_eq!(clues(two), [webhook("a", Failure::Headless), webhook("b", Failure::ExternalName)]);
}

#[test]
fn a_conversion_names_its_group_and_kind() {
    let error = r#"conversion webhook for shop.test/v1, Kind=Cart failed: Post "https://a": context deadline exceeded"#;
    let call = PastedCall { failure: Failure::Timeout, cause: None, url: Url::parse("https://a") };
    let expected = Clue::Conversion { group: "shop.test".into(), kind: "Cart".into(), call };
    assert_eq!(clues(error), [expected]);
}

#[test]
fn an_unavailable_api_is_named_where_the_error_names_it() {
    let list = format!(
        "unable to retrieve the complete list of server APIs: a.test/v1: {UNAVAILABLE}, b.test/v2: {UNAVAILABLE}"
    );
    assert_eq!(clues(&list), [api("a.test", Some("v1")), api("b.test", Some("v2"))]);
    assert_eq!(clues("a.test/v1: stale GroupVersion discovery: a.test/v1"), [api("a.test", Some("v1"))]);
    assert_eq!(clues(&format!("{UNAVAILABLE} (get pods.metrics.k8s.io)")), [api("metrics.k8s.io", None)]);
    assert_eq!(clues(&format!("Error from server (ServiceUnavailable): {UNAVAILABLE}")), [Clue::SomeApi]);
}

#[test]
fn an_error_inside_another_is_no_second_clue() {
    assert_eq!(clues(&format!("failed calling webhook \"a\": {UNAVAILABLE}")), [webhook("a", Failure::Status)]);
}

#[test]
fn a_policy_that_cannot_be_set_up_has_denied_nothing() {
    let error = "ValidatingAdmissionPolicy 'a' with binding 'b' denied request: failed to configure binding: no params";
    assert_eq!(clues(error), [Clue::Policy { kind: Kind::PolicyBinding, name: "a".into(), binding: Some("b".into()) }]);
    assert_eq!(
        clues(&error.replace(" with binding 'b'", "")),
        [Clue::Policy { kind: Kind::PolicyBinding, name: "a".into(), binding: None }]
    );
    for cause in [
        "failed to configure binding: paramRef.namespace must not be provided",
        "expression 'params.data' resulted in error: no such key",
    ] {
        let error = format!("ValidatingAdmissionPolicy 'a' with binding 'b' denied request: {cause}");
        assert_eq!(clues(&error), [Clue::PolicyError(Kind::PolicyBinding, "a".into())]);
    }
}

#[test]
fn a_denial_is_no_failed_call() {
    let denied = r#"admission webhook "gate.test" denied the request: no"#;
    assert_eq!(clues(denied), [Clue::Denied { name: "gate.test".into() }]);
    assert_eq!(read(&format!("Error from server: {denied}")), clues(denied));
    assert_eq!(read(&format!("{denied}\nError from server: etcdserver: request timed out"))[1..], [Clue::Unknown]);
    assert_eq!(clues("error: the server doesn't have a resource type \"carts\""), []);
}

#[test]
fn undangle_s_own_refusals_are_told_from_others() {
    let policy = "ValidatingAdmissionPolicy 'a' with binding 'a' denied request: port-missing: APIService v1.b: c";
    assert_eq!(clues(policy), [Clue::Guarded(Check::PortMissing)]);
    assert_eq!(clues(&policy.replace("port-missing", "no")), [Clue::Denied { name: "a".into() }]);
    let fence = r#"admission webhook "a" denied the request: conversion-broken: CustomResourceDefinition b.c: d"#;
    assert_eq!(clues(fence), [Clue::Fenced("b.c".into())]);
}

#[test]
fn an_error_that_is_cut_anywhere_is_no_crash() {
    let all = format!("é {KUBECTL} conversion webhook for é/v1, Kind=é a/v1: {UNAVAILABLE} (get é.é)");
    for (at, _) in all.char_indices() {
        assert!(clues(&all[..at]).len() <= 3 && clues(&all[at..]).len() <= 3);
    }
}

#[test]
fn a_placeholder_in_the_url_is_no_other_backend() {
    for host in ["hook.<namespace>.svc", "hook.xxxx.svc", "[REDACTED]"] {
        assert_eq!(clues(&KUBECTL.replace("hook.shop.svc", host)), [webhook(NAME, Failure::NotReady)], "{host}");
    }
    let nameless = "conversion webhook for <group>, Kind=<kind> failed: Post <url>: No agent available";
    assert_eq!(clues(nameless)[0].call().unwrap().failure, Failure::ControlPlane);
}

#[test]
fn the_api_servers_log_says_whether_it_failed_open() {
    let log = format!("W0101 dispatcher.go:1] Failed calling webhook, failing open {NAME}: {KUBECTL}\nE0101 {KUBECTL}");
    assert!(matches!(clues(&log)[..], [Clue::Webhook { failed_open: true, .. }]));
}

#[test]
fn an_api_service_is_named_by_its_condition_and_by_the_log() {
    let url = "https://10.96.0.9:443/apis/shop.test/v1";
    let condition = format!("failing or missing response from {url}: bad status from {url}: 403");
    for text in [format!("v1.shop.test failed with: {condition}"), condition] {
        let [Clue::Api { group, version, call }] = &clues(&text)[..] else { panic!("{:?}", clues(&text)) };
        assert_eq!((group.as_str(), version.as_deref()), ("shop.test", Some("v1")));
        assert!(call.as_ref().unwrap().cause.unwrap().meaning.contains("refuses the API server"));
    }
}

#[test]
fn a_list_that_timed_out_names_its_kind() {
    for (error, group, name) in [
        (
            "the server was unable to return a response in the time allotted, but may still be processing the request (get carts.shop.test)",
            Some("shop.test"),
            "carts",
        ),
        (
            r#"Get "https://a/apis/shop.test/v2/namespaces/b/carts?limit=500": context deadline exceeded"#,
            Some("shop.test"),
            "carts",
        ),
        (
            "failed to list shop.test/v2, Kind=Cart: Timeout: request did not complete within 1m",
            Some("shop.test"),
            "Cart",
        ),
        ("Timeout: failed waiting for *v2.Cart Informer to sync", None, "Cart"),
    ] {
        assert_eq!(clues(error), [Clue::SlowRead { group: group.map(Into::into), name: name.into() }], "{error}");
    }
}

#[test]
fn a_clients_own_proxy_is_not_the_api_servers() {
    let failure = |text| read(text)[0].call().unwrap().failure;
    assert_eq!(failure(r#"Get "https://10.0.0.1:6443/api": Forbidden"#), Failure::Other);
    assert_eq!(failure(r#"Post "https://hook.shop.svc:443/": Forbidden"#), Failure::ControlPlane);
}

//! Each mistake that lint finds, its advice, and the ways to silence it.

use base64::prelude::*;
use lab::{Authority, days_from_now};

use super::*;

#[track_caller]
fn one(output: Output, expected: &str, words: &str) -> Value {
    assert_eq!(found(&output), [expected]);
    let finding = findings(&output).remove(0);
    assert_has(text(&finding["message"]), words);
    finding
}

#[test]
fn sound_references_of_every_kind_pass() {
    let output = check(&[REFERENCES, BACKEND]);
    assert_eq!(found(&output), NONE);
    assert_eq!(output.json()["references"], 4);
}

#[test]
fn a_missing_service_is_an_error_unless_the_webhook_fails_open() {
    let (error, warning) = ("error service-missing", "warning service-missing");
    let output = check(&[REFERENCES]);
    assert_eq!(found(&output), [error, warning, error, error]);
    let lines: Vec<_> = findings(&output).iter().map(|finding| finding["line"].clone()).collect();
    assert_eq!(lines, [17, 34, 58, 72]);
    assert_eq!(found(&lint().args(["-o", "json", "v1beta1.yaml"]).run()), [warning, error, warning, error]);
    assert_eq!(found(&lint().args(["-o", "json", "v1beta1.yaml", "backend.yaml"]).run()), NONE);
}

#[test]
fn a_missing_service_names_its_near_miss() {
    let missing = "error service-missing";
    let renamed = edit(BACKEND, "ledger-webhook", "prod-ledger-webhook");
    one(check(&[webhook(), &renamed]), missing, "Did you mean bank/prod-ledger-webhook?");
    one(check(&[webhook(), &edit(BACKEND, "bank", "vault")]), missing, "A Service of this name is in `vault`.");
    let scaffold = edit(&edit(webhook(), "ledger-webhook", "webhook-service"), "namespace: bank", "namespace: system");
    one(check(&[&scaffold, BACKEND]), missing, "Did you mean bank/ledger-webhook?");
}

#[test]
fn the_namespace_flag_stands_in_only_for_a_missing_one() {
    let unplaced = edit(BACKEND, "  namespace: bank\n", "");
    one(check(&[webhook(), &unplaced]), "error service-missing", "try --namespace bank");
    assert_eq!(found(&check_with(&["-n", "bank"], &[webhook(), &unplaced])), NONE);
    assert_eq!(found(&check_with(&["-n", "vault"], &[webhook(), BACKEND])), NONE);
    let unplaced_reference = edit(webhook(), "        namespace: bank\n", "");
    assert_eq!(found(&check(&[&unplaced_reference, &unplaced])), NONE);
}

#[test]
fn each_way_out_that_the_message_names_works() {
    let finding = one(check(&[webhook()]), "error service-missing", "--assume-service bank/ledger-webhook");
    assert_has(text(&finding["fix"]), "--skip service-missing");
    assert_has(text(&finding["fix"]), "undangle.dev/ignore: service-missing");
    assert_eq!(found(&check_with(&["--assume-service", "bank/ledger-webhook"], &[webhook()])), NONE);
    assert_eq!(found(&check_with(&["--assume-service", "bank/other"], &[webhook()])).len(), 1);
    assert_eq!(found(&check_with(&["--skip", "no-workload,service-missing"], &[webhook()])), NONE);
    for (value, left) in [("true", 0), ("service-missing", 0), ("port-missing", 1)] {
        let annotated =
            edit(webhook(), "metadata:", &format!("metadata:\n  annotations: {{undangle.dev/ignore: {value}}}"));
        assert_eq!(found(&check(&[&annotated])).len(), left, "{value}");
    }
}

#[test]
fn a_wrong_port_is_told_from_the_target_port() {
    let missing = "error port-missing";
    one(check(&[webhook(), &edit(BACKEND, "port: 443", "port: 80")]), missing, "one that it has: 80.");
    let crd = edit(document(REFERENCES, 2), "port: 443", "port: 8443");
    for backend in [BACKEND, &edit(BACKEND, "targetPort: 8443", "targetPort: tls")] {
        let finding =
            one(check(&[&crd, backend]), missing, "8443 is the Service's target port; the port to use is 443");
        assert_eq!(finding["line"], 24);
    }
}

#[test]
fn what_stands_behind_the_service_is_checked() {
    let with = |from, to| check(&[webhook(), &edit(BACKEND, from, to)]);
    one(with("{app: ledger}", "{app: journal}"), "warning no-workload", "selects (app=journal)");
    one(with("  selector: {app: ledger}\n", ""), "warning no-workload", "has no selector");
    one(with("targetPort: 8443", "targetPort: https"), "error target-port-missing", "one that it has: tls.");
    one(with("replicas: 2", "replicas: 0"), "error no-endpoints", "`replicas: 0`");
    assert_eq!(found(&with("targetPort: 8443", "targetPort: tls")), NONE);
    assert_eq!(found(&with("  selector: {app: ledger}", "  type: ExternalName")), NONE);

    let twin = edit(document(BACKEND, 1), "  name: ledger", "  name: batch");
    assert_eq!(found(&check(&[webhook(), BACKEND, &twin])), NONE);
    one(check(&[webhook(), BACKEND, &edit(&twin, "8443", "80")]), "warning mixed-backends", "also Deployment batch");
}

#[test]
fn a_bundle_must_be_sound_or_left_to_an_injector() {
    let with = |bundle: &str| edit(webhook(), "Cg==", bundle);
    let good = Authority::default().bundle();
    let expired = with(&Authority::valid(days_from_now(-9)..days_from_now(-1)).bundle());
    assert_eq!(found(&check(&[&with(&good), BACKEND])), NONE);
    one(check(&[&with(&BASE64_STANDARD.encode(good)), BACKEND]), "error ca-invalid", "twice");
    assert_eq!(one(check(&[&expired, BACKEND]), "error ca-invalid", "expired at")["line"], 19);
    let injected = edit(&expired, "metadata:", "metadata:\n  annotations: {cert-manager.io/inject-ca-from: bank/ca}");
    assert_eq!(found(&check(&[&injected, BACKEND])), NONE);
}

#[test]
fn a_pod_webhook_must_spare_itself_and_the_system() {
    let on_pods = |more: &str| format!("{}\n    {more}", edit(webhook(), "configmaps", "pods"));
    let (deadlock, system) = ("warning self-deadlock", "warning blocks-system");
    assert_eq!(found(&check(&[&on_pods(""), BACKEND])), [deadlock, system]);
    assert_eq!(found(&check(&[&on_pods("failurePolicy: Ignore"), BACKEND])), NONE);
    assert_eq!(found(&check(&[&on_pods("objectSelector: {matchLabels: {app: ledger}}"), BACKEND])), [deadlock]);
    let open = on_pods("matchConditions: [{name: some, expression: 'has(object.spec.nodeName)'}]");
    assert_eq!(found(&check(&[&open, BACKEND])), NONE);

    let unless = |requirement| on_pods(&format!("namespaceSelector: {{matchExpressions: [{{{requirement}}}]}}"));
    let by_name = unless("key: kubernetes.io/metadata.name, operator: NotIn, values: [bank, kube-system]");
    assert_eq!(found(&check(&[&by_name, BACKEND])), NONE);
    let by_label = unless("key: exempt, operator: DoesNotExist");
    let namespace = |labels| format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: bank, labels: {labels}}}}}");
    assert_eq!(found(&check(&[&by_label, BACKEND, &namespace("null")])), [deadlock]);
    let of_system = edit(&namespace("null"), "bank", "kube-system");
    assert_eq!(found(&check(&[&by_label, BACKEND, &namespace("{exempt: 'yes'}"), &of_system])), [system]);
    let without_labels = check(&[&by_label, BACKEND]);
    assert_eq!(found(&without_labels), NONE);
    assert!(column(&without_labels, "unchecked", "check").ends_with(&["self-deadlock".into(), "blocks-system".into()]));
}

#[test]
fn a_network_policy_must_open_the_port_of_the_pods() {
    let policy = include_str!("inputs/network-policy.yaml");
    one(check(&[webhook(), BACKEND, policy]), "warning network-policy", "https-only selects the pods of");
    let udp = edit(policy, "port: 443", "port: 8443, protocol: UDP");
    one(check(&[webhook(), BACKEND, &udp]), "warning network-policy", "does not open their port 8443");
    for harmless in [
        edit(policy, "443}", "8443}"),
        edit(policy, "443}", "443, endPort: 9000}"),
        edit(policy, "443}", "tls}"),
        edit(policy, "ports: [{port: 443}]", "{}"),
        edit(policy, "podSelector: {}", "podSelector: {matchLabels: {app: other}}"),
        edit(policy, "ingress:", "policyTypes: [Egress]\n  egress:"),
        format!("{policy}---\n{}", edit(&edit(policy, "443}", "8443}"), "https-only", "webhook")),
        format!(
            "{policy}---\n{}",
            edit(&edit(policy, "networking.k8s.io/v1", "cilium.io/v2"), "kind: ", "kind: Cilium")
        ),
    ] {
        assert_eq!(found(&check(&[webhook(), BACKEND, &harmless])), NONE, "{harmless}");
    }
}

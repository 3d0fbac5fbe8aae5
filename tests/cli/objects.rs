//! The shapes in which real manifests hold Services and what stands behind them.

use super::*;

const POD: &str =
    "metadata: {labels: {app: ledger}}, spec: {containers: [{ports: [{name: tls, containerPort: 8443}]}]}";

fn service() -> &'static str {
    document(BACKEND, 0)
}

fn object(version: &str, kind: &str, name: &str, rest: &str) -> String {
    format!("{{apiVersion: {version}, kind: {kind}, metadata: {{name: {name}, namespace: bank}}, {rest}}}")
}

#[test]
fn any_pod_template_backs_a_service() {
    let template = format!("spec: {{template: {{{POD}}}}}");
    let by_name = edit(service(), "8443", "tls");
    let olm = format!("spec: {{install: {{spec: {{deployments: [{{name: ledger, {template}}}]}}}}}}");
    for workload in [
        object("apps/v1", "DaemonSet", "ledger", &template),
        object("argoproj.io/v1alpha1", "Rollout", "ledger", &template),
        object("batch/v1", "CronJob", "ledger", &format!("spec: {{jobTemplate: {{{template}}}}}")),
        object("operators.coreos.com/v1alpha1", "ClusterServiceVersion", "ledger", &olm),
        format!("{{apiVersion: v1, kind: Pod, {}}}", edit(POD, "{labels", "{namespace: bank, labels")),
    ] {
        assert_eq!(found(&check(&[webhook(), &by_name, &workload])), NONE, "{workload}");
        assert_eq!(found(&check(&[webhook(), &by_name, &edit(&workload, "bank", "vault")])), ["warning no-workload"]);
    }
}

#[test]
fn endpoints_in_the_files_back_a_service_without_a_selector() {
    let bare = edit(service(), "  selector: {app: ledger}\n", "");
    let ports = "ports: [{name: https, port: 8443}]";
    let old =
        object("v1", "Endpoints", "ledger-webhook", &format!("subsets: [{{addresses: [{{ip: 10.0.0.1}}], {ports}}}]"));
    let slice = object(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        "x",
        &format!("endpoints: [{{addresses: [10.0.0.1]}}], {ports}"),
    );
    let slice = edit(&slice, "name: x", "labels: {kubernetes.io/service-name: ledger-webhook}");
    for endpoints in [old, slice] {
        assert_eq!(found(&check(&[webhook(), &bare, &endpoints])), NONE, "{endpoints}");
        assert_eq!(found(&check(&[webhook(), &bare, &edit(&endpoints, "https", "metrics")])), ["warning no-workload"]);
    }
}

#[test]
fn what_a_controller_will_do_is_no_mistake() {
    let knative = object("serving.knative.dev/v1", "Service", "ledger-webhook", "spec: {}");
    assert_eq!(found(&check(&[webhook(), &knative])), NONE);
    let rollout = object("argoproj.io/v1alpha1", "Rollout", "ledger", "spec: {workloadRef: {name: ledger}}");
    assert_eq!(found(&check(&[webhook(), &edit(BACKEND, "replicas: 2", "replicas: 0"), &rollout])), NONE);
    let definitions = "spec: {webhookdefinitions: [{conversionCRDs: [accounts.bank.example]}]}";
    let olm = object("operators.coreos.com/v1alpha1", "ClusterServiceVersion", "ledger", definitions);
    assert_eq!(
        found(&check(&[
            document(REFERENCES, 2),
            &olm,
            &edit(webhook(), "ledger-webhook", "own"),
            &edit(BACKEND, "ledger-webhook", "own")
        ])),
        NONE
    );
}

#[test]
fn a_job_that_shares_the_labels_counts_but_a_hook_does_not() {
    let job = object("batch/v1", "Job", "migrate", &format!("spec: {{template: {{{}}}}}", edit(POD, "8443", "80")));
    assert_eq!(found(&check(&[webhook(), BACKEND, &job])), ["warning mixed-backends"]);
    for hook in ["helm.sh/hook: test", "helm.sh/hook: 'pre-install,pre-upgrade'", "argocd.argoproj.io/hook: PreSync"] {
        let job = edit(&job, "name: migrate", &format!("annotations: {{{hook}}}"));
        assert_eq!(found(&check(&[webhook(), BACKEND, &job])), NONE, "{hook}");
    }
    let lasting = edit(BACKEND, "  name: ledger\n", "  name: ledger\n  annotations: {helm.sh/hook: pre-install}\n");
    assert_eq!(found(&check(&[webhook(), &lasting])), NONE, "a Deployment outlives its hook");
}

#[test]
fn a_second_definition_replaces_and_a_patch_adds() {
    let moved = edit(service(), "port: 443", "port: 80");
    assert_eq!(found(&check(&[webhook(), BACKEND, &moved])), ["error port-missing"]);
    assert_eq!(found(&check(&[webhook(), &moved, BACKEND])), NONE);

    let base = edit(&edit(BACKEND, "targetPort: 8443", "targetPort: hook"), "port: 443", "port: 444");
    let port = object("v1", "Service", "ledger-webhook", "spec: {ports: [{port: 443, targetPort: hook}]}");
    let container = "spec: {template: {spec: {containers: [{ports: [{name: hook, containerPort: 1}]}]}}}";
    let container = object("apps/v1", "Deployment", "ledger", container);
    assert_eq!(found(&check(&[webhook(), &base, &port])), ["error target-port-missing"]);
    assert_eq!(found(&check(&[webhook(), &base, &port, &container])), NONE);
    assert_eq!(found(&check(&[webhook(), &port, &container, &base])), NONE);
}

#[test]
fn a_wrong_type_is_a_problem_only_where_it_matters() {
    let substituted = edit(BACKEND, "8443", "99999");
    assert_eq!(found(&check(&[webhook(), BACKEND, &edit(&substituted, "bank", "vault")])), NONE);
    let output = check(&[webhook(), &edit(BACKEND, "port: 443", "port: ${PORT}")]).exits(2);
    assert_has(
        &output.stderr,
        "<stdin>:33: cannot read this Service: invalid type: string \"${PORT}\", expected a port",
    );
    assert_eq!(findings(&output), NONE);
    let output = check(&[webhook(), &edit(BACKEND, "replicas: 2", "replicas: many")]).exits(2);
    assert_has(&output.stderr, "cannot read this Deployment");
    assert_eq!(findings(&output), NONE);
}

#[test]
fn a_referring_object_that_cannot_be_read_never_passes() {
    for (from, to, cause) in [
        ("admissionregistration.k8s.io/v1", "admission.k8s.io/v1", "needs `apiVersion: admissionregistration"),
        ("apiVersion: admissionregistration.k8s.io/v1\n", "", "needs `apiVersion: admissionregistration"),
        ("url: https", "- url: https", "<stdin>:11: cannot read this ValidatingWebhookConfiguration: expected a map"),
    ] {
        assert_has(&check(&[&edit(webhook(), from, to), BACKEND]).exits(2).stderr, cause);
    }
}

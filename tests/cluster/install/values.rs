//! What the chart renders from its values.

use lab::{Program, Run, repository};
use serde_json::{Value, json};
use undangle::judge::{Allowance, PLAIN_TEXT_PORTS};

pub fn render(values: &str) -> Result<Vec<Value>, String> {
    let mut helm = Program::Helm4.command();
    let output = helm.args(["template", "undangle", "--values=-"]).arg(repository("deploy/chart")).run_with(values);
    let rendered = output.into_result().map_err(|failed| failed.stderr)?;
    Ok(serde_saphyr::from_multiple(&rendered.stdout).unwrap())
}

pub fn find<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or(&Value::Null)
}

#[test]
fn a_wrong_value_is_named() {
    for (values, cause) in [
        ("mode: enforced", "mode"),
        ("replicaCount: 3", "replicaCount"),
        ("actions: {ca-invalid: deny}", "ca-invalid"),
        ("actions: {no-endpoints: block}", "no-endpoints"),
        ("withoutAllowances: [unchanged]", "withoutAllowances"),
        ("exemptions: [{service: shop/hook}]", "reason"),
        ("exemptions: [{service: hook, reason: a}]", "service"),
        ("{exemptions: [{service: a/b, reason: c}], withoutAllowances: [exempt]}", "no effect"),
        ("grace: 300", "grace"),
        ("grace: 1w", "grace"),
        ("fullnameOverride: 'a: b'", "fullnameOverride"),
        ("hostNetwork: true", "set ports.https"),
        ("ports: {https: 8080}", "must differ"),
        ("tls: {source: secret}", "tls.secret.name"),
        ("prometheusRule: {enabled: true, skip: [Nothing]}", "Nothing"),
    ] {
        let error = render(values).expect_err(values);
        assert!(error.contains(cause), "{values}: {error}");
    }
}

#[test]
fn values_reach_the_pod() {
    let objects = render(
        "{actions: {no-endpoints: off}, grace: 0, podDisruptionBudget: {enabled: false}, priorityClassName: high,
          podLabels: {team: a, app.kubernetes.io/name: other}, affinity: {nodeAffinity: {}},
          hostNetwork: true, ports: {https: 9443}, tls: {source: certManager, certManager: {issuerRef: {name: own}}}}",
    )
    .unwrap();
    let deployment = &find(&objects, "Deployment")["spec"];
    let (labels, pod) = (&deployment["template"]["metadata"]["labels"], &deployment["template"]["spec"]);
    let env = pod["containers"][0]["env"].as_array().unwrap();
    for (name, value) in [("UNDANGLE_ACTION", "no-endpoints=off"), ("UNDANGLE_GRACE", "0"), ("UNDANGLE_PORT", "9443")] {
        assert!(env.contains(&json!({"name": name, "value": value})), "{name} in {env:?}");
    }
    assert_eq!([&labels["team"], &labels["app.kubernetes.io/name"]], ["a", "undangle"]);
    assert_eq!((&pod["priorityClassName"], &pod["hostNetwork"]), (&json!("high"), &json!(true)));
    assert_eq!(pod["affinity"], json!({"nodeAffinity": {}}));
    assert_eq!(pod["topologySpreadConstraints"][0]["labelSelector"], deployment["selector"]);
    assert_eq!(deployment["strategy"]["rollingUpdate"]["maxSurge"], 0);
    assert_eq!(find(&objects, "Certificate")["spec"]["issuerRef"], json!({"name": "own"}));
    assert!(find(&objects, "Issuer").is_null() && find(&objects, "PodDisruptionBudget").is_null());
    assert!(!find(&objects, "Role").to_string().contains("secrets"));
}

#[test]
fn one_value_removes_a_feature_and_its_permissions() {
    let text = |values| json!(render(values).unwrap()).to_string();
    for (values, variable, words) in [
        (
            "admission: {backends: false}",
            "UNDANGLE_BACKENDS",
            &["undangle-backends", r#""pods""#, r#""nodes""#, "replicasets"][..],
        ),
        ("audit: {calls: false}", "UNDANGLE_AUDIT_CALLS", &["nonResourceURLs"]),
        ("audit: {certificates: false}", "UNDANGLE_AUDIT_CERTIFICATES", &[]),
        ("report: {enabled: false}", "UNDANGLE_REPORT", &["undangle-report"]),
    ] {
        let (with, without) = (text("{}"), text(values));
        assert!(without.contains(&json!({"name": variable, "value": "false"}).to_string()) && !with.contains(variable));
        assert!(words.iter().all(|word| with.contains(word) && !without.contains(word)), "{values}");
    }
    // As after `helm upgrade --reuse-values` from a release that lacks them.
    assert_eq!(text("{audit: null, report: null, admission: {backends: null}}"), text("{}"));
}

#[test]
fn each_value_is_in_the_schema() {
    let read = |path| std::fs::read_to_string(repository(path)).unwrap();
    let schema: Value = serde_json::from_str(&read("deploy/chart/values.schema.json")).unwrap();
    let values = serde_saphyr::from_str(&read("deploy/chart/values.yaml")).unwrap();
    let mut pending: Vec<(String, &Value, &Value)> = vec![(String::new(), &values, &schema)];
    while let Some((path, value, schema)) = pending.pop() {
        assert!(schema.is_object(), "the schema lacks {path}");
        if let Some(fields) = value.as_object().filter(|_| schema["properties"].is_object()) {
            pending
                .extend(fields.iter().map(|(key, field)| (format!("{path}.{key}"), field, &schema["properties"][key])));
        }
    }
}

#[test]
fn the_chart_and_the_server_agree_on_allowances_and_plain_text_ports() {
    let optional = Allowance::ALL.iter().copied().filter(|allowance| allowance.can_be_turned_off()).map(Allowance::id);
    let objects = render(&json!({"withoutAllowances": Vec::from_iter(optional)}).to_string()).unwrap();
    let webhooks = find(&objects, "ValidatingWebhookConfiguration")["webhooks"].to_string();
    assert_eq!(webhooks.matches(&format!("{PLAIN_TEXT_PORTS:?}")).count(), 2, "{webhooks}");
}

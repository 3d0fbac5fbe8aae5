//! The BackendIndex CRD is written by hand, and the API server silently drops each field that it does not list.
//!
//! This reads the CRD in `deploy/base`, which `cargo xtask codegen --check` holds to the chart.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};
use undangle::guard::index::{Range, Settings, ShardState, Spec, Status};

/// It names every field, with no `..`, so that a new one does not compile until it is here. Give it a value that is
/// not empty, which serde cannot skip.
fn sample() -> Value {
    let (defaults, names) = (Settings::default(), || vec!["shop".to_owned()]);
    let spec = Spec {
        range: Range { from: "bank/a".into(), to: "shop/m".into() },
        revision: 7,
        state: ShardState::Active,
        settings: Settings {
            mode: defaults.mode,
            grace_seconds: 300,
            actions: defaults.actions,
            overridden: names(),
            without_allowances: names(),
            exemptions: names(),
            enforce_only: names(),
            notices: true,
            bundle_warnings: true,
        },
        renewed: Timestamp::MAX,
        expires: Timestamp::MAX,
        services: "\nshop/hook 443".into(),
        namespaces: [("shop".into(), 1)].into(),
        pending: [("shop/new UID DIGEST".into(), "443=1".into())].into(),
        exemptions: [("shop/vendor".into(), 1)].into(),
        dangling: ["tools/gone:443".into()].into(),
    };
    json!({"spec": spec, "status": Status { behind: true }})
}

#[track_caller]
fn assert_matches(value: &Value, schema: &Value, path: &str) {
    let json_type = match value {
        Value::Null => panic!("give {path} a value in the sample"),
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(items) => {
            assert_matches(items.first().unwrap_or(&Value::Null), &schema["items"], &format!("{path}[0]"));
            "array"
        }
        Value::Object(fields) => {
            if let Some(properties) = schema["properties"].as_object() {
                let (in_rust, in_crd) = (BTreeSet::from_iter(fields.keys()), BTreeSet::from_iter(properties.keys()));
                assert_eq!(in_rust, in_crd, "the fields of {path} in Rust, and in deploy/chart/templates/index.yaml");
            }
            assert!(!fields.is_empty(), "give {path} an entry in the sample");
            for (name, field) in fields {
                let schema = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
                assert_matches(field, schema, &format!("{path}.{name}"));
            }
            "object"
        }
    };
    assert_eq!(schema["type"], json_type, "the type of {path} in the CRD, and in Rust");
}

#[test]
fn the_crd_has_the_fields_of_the_rust_types_and_no_others() {
    let manifests: Vec<Value> = serde_saphyr::from_multiple(include_str!("../deploy/base/undangle.yaml")).unwrap();
    let crd = manifests.iter().find(|object| object["metadata"]["name"] == "backendindexes.undangle.dev").unwrap();
    assert_matches(&sample(), &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], "BackendIndex");
}

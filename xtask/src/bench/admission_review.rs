//! The AdmissionReview that the API server sends for a CRD.

use serde_json::{Value, json};

pub fn review(crd: &Value, old: Option<&Value>) -> Value {
    let kind = json!({"group": "apiextensions.k8s.io", "version": "v1", "kind": "CustomResourceDefinition"});
    let resource = json!({"group": "apiextensions.k8s.io", "version": "v1", "resource": "customresourcedefinitions"});
    let (operation, options) = if old.is_some() { ("UPDATE", "UpdateOptions") } else { ("CREATE", "CreateOptions") };
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "6f1d0c52-3b7e-4a89-9c14-d25e8a70b3f6",
        "kind": kind,
        "resource": resource,
        "requestKind": kind,
        "requestResource": resource,
        "name": crd["metadata"]["name"],
        "operation": operation,
        "userInfo": {"username": "admin", "groups": ["system:masters", "system:authenticated"]},
        "object": crd,
        "oldObject": old,
        "dryRun": false,
        "options": {"apiVersion": "meta.k8s.io/v1", "kind": options, "fieldManager": "kubectl"},
    }})
}

//! Admission policies whose parameter is gone. Their errors read like denials.

use lab::objects::{self, config_map, path};
use lab::{Cluster, Patch};
use serde_json::{Value, json};

use super::expect::*;
use crate::repair::support::*;

scenarios!(shared_causes:
    Main [a_parameter_that_is_gone, a_parameter_that_is_back, a_kind_that_is_gone, a_real_denial]
);

/// A policy on the claims of the namespace `id`, with the parameter `thresholds`.
fn bind_policy(cluster: &Cluster, id: &str, parameter_kind: Value, expression: &str) {
    let object = |kind: &str, name: String, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let rule = json!({
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE", "UPDATE"],
        "resources": ["persistentvolumeclaims"],
    });
    // A policy whose kind is unknown fails before its bindings are matched, so it is confined too.
    let own_namespace = json!({"matchLabels": {"kubernetes.io/metadata.name": id}});
    let policy = json!({
        "paramKind": parameter_kind,
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": own_namespace},
        "validations": [{"expression": expression}],
    });
    let binding = json!({
        "policyName": format!("{id}-policy"),
        "validationActions": ["Deny"],
        "paramRef": {"name": "thresholds", "parameterNotFoundAction": "Deny"},
        "matchResources": {"namespaceSelector": own_namespace},
    });
    create(cluster, &object("ValidatingAdmissionPolicy", format!("{id}-policy"), policy));
    create(cluster, &object("ValidatingAdmissionPolicyBinding", format!("{id}-binding"), binding));
}

/// A namespace with a claim, to which the API server adds a finalizer. Gives the claim's path.
fn claim_in(cluster: &Cluster, namespace: &str) -> String {
    cluster.namespace(namespace);
    let claim = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"namespace": namespace, "name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    path(&create(cluster, &claim))
}

fn refused_release(cluster: &Cluster, claim: &str, words: &str) -> String {
    let release = json!({"metadata": {"finalizers": null}});
    wait_refused(words, || cluster.client().with_query("dryRun=All").patch(claim, Patch::Merge, &release))
}

/// Deleting the namespace takes the parameter, and then the claim's finalizer cannot be removed.
fn a_parameter_that_is_gone(cluster: &Cluster) {
    let claim = claim_in(cluster, "quota");
    let parameter = create(cluster, &config_map("none", "quota", "thresholds"));
    bind_policy(cluster, "quota", json!({"apiVersion": "v1", "kind": "ConfigMap"}), "params != null");
    cluster.client().delete(&path(&objects::namespace("quota"))).success();
    wait_gone(cluster, &parameter);
    lab::wait_for("the claim's deletion", || cluster.client().get(&claim).text.contains("deletionTimestamp"));
    let error = refused_release(cluster, &claim, "no params found");
    let tokens = ["quota-binding", "thresholds"];
    names(why_of(cluster, error).exits(1), &tokens);
    names(undangle(cluster, "why namespace/quota").exits(1), &tokens);
}

fn a_parameter_that_is_back(cluster: &Cluster) {
    let claim = claim_in(cluster, "refilled");
    bind_policy(cluster, "refilled", json!({"apiVersion": "v1", "kind": "ConfigMap"}), "params != null");
    let error = refused_release(cluster, &claim, "no params found");
    for object in ["validatingadmissionpolicy/refilled-policy", "validatingadmissionpolicybinding/refilled-binding"] {
        names(undangle(cluster, &format!("why {object}")).exits(1), &["namespace refilled"]);
    }
    create(cluster, &config_map("none", "refilled", "thresholds"));
    why_of(cluster, error).success();
}

fn a_kind_that_is_gone(cluster: &Cluster) {
    let claim = claim_in(cluster, "budget");
    bind_policy(cluster, "budget", json!({"apiVersion": "budget.lab.test/v1", "kind": "Allowance"}), "true");
    let error = refused_release(cluster, &claim, "failed to find resource referenced by paramKind");
    let tokens = ["budget-policy", "Allowance"];
    names(why_of(cluster, error).exits(1), &tokens);
    names(undangle(cluster, "why -n budget persistentvolumeclaim/data").exits(1), &tokens);
    for line in ["scan --no-probe -o json", "fix --no-probe --dry-run -o json"] {
        finds(&undangle(cluster, line).exits(1), "error parameter-missing", &["budget-binding", "Allowance"]);
    }
    names(undangle(cluster, "list --no-probe").success(), &["parameter-missing", "budget-binding"]);
}

fn a_real_denial(cluster: &Cluster) {
    let claim = claim_in(cluster, "frozen");
    create(cluster, &config_map("none", "frozen", "thresholds"));
    bind_policy(cluster, "frozen", json!({"apiVersion": "v1", "kind": "ConfigMap"}), "false");
    why_of(cluster, refused_release(cluster, &claim, "failed expression")).success();
}

/// Needs an API server that has this kind switched on.
pub fn of_a_mutating_policy(cluster: &Cluster) {
    let claim = claim_in(cluster, "tinted");
    let object = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1beta1", "kind": kind, "metadata": {"name": "tint"}, "spec": spec});
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["persistentvolumeclaims"]});
    let policy = |kind: &str| {
        let spec = json!({
            "paramKind": {"apiVersion": "v1", "kind": kind},
            "matchConstraints": {"resourceRules": [rule]},
            "reinvocationPolicy": "Never",
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": "[JSONPatch{op: 'add', path: '/metadata/labels', value: {'a': 'b'}}]"}}],
        });
        cluster.kubectl_with(&["apply", "-f", "-"], object("MutatingAdmissionPolicy", spec)).success();
    };
    policy("ConfigMap");
    let parameter = json!({"name": "colours", "namespace": "tinted", "parameterNotFoundAction": "Deny"});
    let binding = object("MutatingAdmissionPolicyBinding", json!({"policyName": "tint", "paramRef": parameter}));
    cluster.kubectl_with(&["apply", "-f", "-"], binding).success();

    let tokens = ["MutatingAdmissionPolicyBinding", "tinted/colours"];
    let error = refused_release(cluster, &claim, "no params found");
    names(why_of(cluster, &error).exits(1), &tokens);
    names(undangle(cluster, "why -n tinted persistentvolumeclaim/data").exits(1), &tokens);
    finds(&undangle(cluster, "scan --no-probe -o json").exits(1), "error parameter-missing", &tokens);
    create(cluster, &config_map("none", "tinted", "colours"));
    why_of(cluster, error).success();

    policy("Palette");
    names(why_of(cluster, refused_release(cluster, &claim, "paramKind")).exits(1), &["Palette", "is not served"]);
}

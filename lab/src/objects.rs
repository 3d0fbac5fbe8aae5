//! Kubernetes objects as JSON, to send as they are or to edit first.

use serde_json::{Value, json};

/// The port on which the lab's pods serve.
pub const POD_PORT: u16 = 8443;

/// Where a reference points.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub namespace: String,
    pub name: String,
    pub port: u16,
    pub ca_bundle: Option<String>,
}

impl Target {
    /// Port 443 of a Service, with no `caBundle`.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into(), port: 443, ca_bundle: None }
    }

    pub fn port(self, port: u16) -> Self {
        Self { port, ..self }
    }

    pub fn ca_bundle(self, base64: impl Into<String>) -> Self {
        let ca_bundle = Some(base64.into());
        Self { ca_bundle, ..self }
    }

    /// The name that the API server expects in the backend's certificate.
    pub fn dns_name(&self) -> String {
        format!("{}.{}.svc", self.name, self.namespace)
    }

    pub fn client_config(&self) -> Value {
        let service = json!({"namespace": self.namespace, "name": self.name, "port": self.port});
        let mut config = json!({"service": service});
        if let Some(bundle) = &self.ca_bundle {
            config["caBundle"] = json!(bundle);
        }
        config
    }
}

/// The kinds of object that hold a reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Validating,
    Mutating,
    Crd,
    ApiService,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Validating, Self::Mutating, Self::Crd, Self::ApiService];

    /// An object with one reference. `id` is a DNS label that its names are made from:
    ///
    /// | Kind | Name | The API server calls the backend for |
    /// |---|---|---|
    /// | `Validating`, `Mutating` | `ID`, with the webhook `ID.lab.test` | [`config_map`] |
    /// | `Crd` | `widgets.ID.lab.test`: `v1` (stored) and `v2` | [`widget`] |
    /// | `ApiService` | `v1.ID.api.lab.test` | discovery |
    pub fn object(self, id: &str, target: &Target) -> Value {
        let configuration = |kind: &str| {
            json!({
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": kind,
                "metadata": {"name": id},
                "webhooks": [webhook(id, target)],
            })
        };
        match self {
            Self::Validating => configuration("ValidatingWebhookConfiguration"),
            Self::Mutating => configuration("MutatingWebhookConfiguration"),
            Self::Crd => crd(id, target),
            Self::ApiService => api_service(id, target),
        }
    }
}

/// A webhook that fails closed, and matches only the ConfigMaps made by [`config_map`].
pub fn webhook(id: &str, target: &Target) -> Value {
    json!({
        "name": format!("{id}.lab.test"),
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "clientConfig": target.client_config(),
        "objectSelector": {"matchLabels": {"lab.test/webhook": id}},
        "rules": [{
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "operations": ["CREATE", "UPDATE"],
            "resources": ["configmaps"],
        }],
    })
}

/// A ConfigMap that the webhook `id` matches.
pub fn config_map(id: &str, namespace: &str, name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": namespace, "name": name, "labels": {"lab.test/webhook": id}},
    })
}

fn crd(id: &str, target: &Target) -> Value {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let versions = ["v1", "v2"].map(|name| {
        json!({
            "name": name,
            "served": true,
            "storage": name == "v1",
            "schema": {"openAPIV3Schema": schema},
        })
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{id}.lab.test")},
        "spec": {
            "group": format!("{id}.lab.test"),
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": versions,
            "conversion": {
                "strategy": "Webhook",
                "webhook": {
                    "conversionReviewVersions": ["v1"],
                    "clientConfig": target.client_config(),
                },
            },
        },
    })
}

/// A custom resource of the CRD `id`.
pub fn widget(id: &str, version: &str, namespace: &str, name: &str) -> Value {
    json!({
        "apiVersion": format!("{id}.lab.test/{version}"),
        "kind": "Widget",
        "metadata": {"namespace": namespace, "name": name},
    })
}

fn api_service(id: &str, target: &Target) -> Value {
    let mut spec = target.client_config();
    spec["group"] = json!(format!("{id}.api.lab.test"));
    spec["version"] = json!("v1");
    spec["groupPriorityMinimum"] = json!(100);
    spec["versionPriority"] = json!(100);
    json!({
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": format!("v1.{id}.api.lab.test")},
        "spec": spec,
    })
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// A Service that selects `app=NAME`.
pub fn service(target: &Target) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"namespace": target.namespace, "name": target.name},
        "spec": {
            "selector": {"app": target.name},
            "ports": [{"name": "https", "port": target.port, "targetPort": POD_PORT}],
        },
    })
}

/// A Pod that the target's [`service`] selects, with the same name. Deleting it takes no time.
pub fn pod(target: &Target) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "namespace": target.namespace,
            "name": target.name,
            "labels": {"app": target.name},
        },
        "spec": {
            "terminationGracePeriodSeconds": 0,
            "containers": [{
                "name": "main",
                "image": "none",
                "ports": [{"name": "https", "containerPort": POD_PORT}],
            }],
        },
    })
}

/// A Deployment of one [`pod`].
pub fn deployment(target: &Target) -> Value {
    let labels = json!({"app": target.name});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": target.namespace, "name": target.name},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod(target)["spec"]},
        },
    })
}

/// A hand-made EndpointSlice with the Service's name, which the controller leaves alone.
pub fn endpoint_slice(target: &Target, address: &str, ready: bool) -> Value {
    json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {
            "namespace": target.namespace,
            "name": target.name,
            "labels": {"kubernetes.io/service-name": target.name},
        },
        "addressType": "IPv4",
        "ports": [{"name": "https", "port": POD_PORT}],
        "endpoints": [{"addresses": [address], "conditions": {"ready": ready}}],
    })
}

/// The URL path of an object.
pub fn path(object: &Value) -> String {
    let name = text(&object["metadata"]["name"]);
    format!("{}/{name}", collection(object))
}

/// The URL path at which an object is created. The plural follows the rules of English.
pub fn collection(object: &Value) -> String {
    let version = text(&object["apiVersion"]);
    let root = if version == "v1" { "api" } else { "apis" };
    let kind = text(&object["kind"]).to_lowercase();
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind == "endpoints" => kind,
        None if kind.ends_with(['s', 'x']) => kind + "es",
        None => kind + "s",
    };
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
        None => format!("/{root}/{version}/{plural}"),
    }
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    match value.as_str() {
        Some(text) => text,
        None => panic!("expected a string, got {value}"),
    }
}

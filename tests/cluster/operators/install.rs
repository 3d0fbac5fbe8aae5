//! The objects of one install.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use lab::{Installer, Manifest, Target};
use serde_json::{Value, json};

pub const WORKLOADS: [&str; 3] = ["Deployment", "DaemonSet", "StatefulSet"];

pub struct Install {
    pub name: String,
    pub namespace: String,
    pub installer: Installer,
    pub objects: Vec<Value>,
}

impl Install {
    /// Keeps the Namespaces, Services, workloads and referring objects. No pod runs, so a hook's Job would never
    /// end, and most custom resources lack their CRD.
    pub fn of(manifest: &Manifest) -> Option<Self> {
        let installer = manifest.installer?;
        let mut objects = documents(&manifest.text);
        objects.retain_mut(|object| {
            let namespaced = kind(object) == "Service" || WORKLOADS.contains(&kind(object));
            let metadata = object["metadata"].as_object_mut().unwrap();
            let named = metadata.remove("namespace").filter(Value::is_string);
            if namespaced {
                metadata.insert("namespace".into(), named.unwrap_or(json!(manifest.namespace)));
            }
            // Large schemas would take most of the API server's time.
            for version in object.pointer_mut("/spec/versions").and_then(Value::as_array_mut).into_iter().flatten() {
                let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
                version["schema"] = json!({"openAPIV3Schema": schema});
                version.as_object_mut().unwrap().remove("selectableFields");
            }
            namespaced || kind(object) == "Namespace" || !references(object).is_empty()
        });
        let name = manifest.file.trim_end_matches(".yaml").into();
        Some(Self { name, namespace: manifest.namespace.clone(), installer, objects })
    }

    pub fn text(&self) -> String {
        self.objects.iter().map(|object| format!("---\n{object}\n")).collect()
    }

    /// Writes a chart whose only template gives the objects, which Helm then sorts into its own order.
    pub fn write_chart(&self, folder: &Path) {
        fs::create_dir_all(folder.join("templates")).unwrap();
        fs::write(folder.join("Chart.yaml"), "{apiVersion: v2, name: wrapped, version: 1.0.0}").unwrap();
        fs::write(folder.join("templates/all.yaml"), r#"{{ .Files.Get "manifest.yaml" }}"#).unwrap();
        fs::write(folder.join("manifest.yaml"), self.text()).unwrap();
    }

    /// The namespaces that it creates itself.
    pub fn own_namespaces(&self) -> BTreeSet<&str> {
        self.objects.iter().filter(|object| kind(object) == "Namespace").map(name).collect()
    }

    /// The namespaces that it creates or puts objects into, except those that every cluster has.
    pub fn namespaces(&self) -> BTreeSet<&str> {
        let used = self.objects.iter().filter_map(|object| object["metadata"]["namespace"].as_str());
        let all = used.chain(self.own_namespaces()).chain([self.namespace.as_str()]);
        all.filter(|namespace| !["default", "kube-system"].contains(namespace)).collect()
    }

    /// The Services that its objects refer to, once each.
    pub fn referenced_services(&self) -> Vec<Target> {
        let references = self.objects.iter().flat_map(references);
        let names: BTreeSet<_> = references.map(|r| (r.service.namespace, r.service.name)).collect();
        names.into_iter().map(|(namespace, name)| Target::new(namespace, name)).collect()
    }
}

pub fn documents(yaml: &str) -> Vec<Value> {
    let documents = yaml.split("\n---").map(|document| serde_saphyr::from_str::<Value>(document).unwrap());
    documents.filter(Value::is_object).collect()
}

pub fn kind(object: &Value) -> &str {
    object["kind"].as_str().unwrap()
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// The events at which Helm sends the object, if it is a hook.
pub fn hooks(object: &Value) -> Vec<&str> {
    let hooks = object["metadata"]["annotations"]["helm.sh/hook"].as_str();
    hooks.into_iter().flat_map(|hooks| hooks.split(',')).map(str::trim).collect()
}

pub fn is_service(object: &Value, service: &Target) -> bool {
    kind(object) == "Service" && name(object) == service.name && object["metadata"]["namespace"] == service.namespace
}

pub struct Reference {
    /// Without its port.
    pub service: Target,
    pub fails_open: bool,
    pub has_rules: bool,
}

pub fn references(object: &Value) -> Vec<Reference> {
    let reference = |service: &Value, webhook: &Value| {
        Some(Reference {
            service: Target::new(service["namespace"].as_str()?, service["name"].as_str()?),
            fails_open: webhook["failurePolicy"] == "Ignore",
            has_rules: webhook["rules"].as_array().is_some_and(|rules| !rules.is_empty()),
        })
    };
    let spec = &object["spec"];
    let services = [&spec["service"], &spec["conversion"]["webhook"]["clientConfig"]["service"]];
    let webhooks = object["webhooks"].as_array().into_iter().flatten();
    let of_webhooks = webhooks.filter_map(|webhook| reference(&webhook["clientConfig"]["service"], webhook));
    services.into_iter().filter_map(|service| reference(service, &Value::Null)).chain(of_webhooks).collect()
}

//! The order in which an install sends the objects that concern one Service, as `install-orders.txt` writes it.

use lab::{Installer, Kind, Target, objects};
use serde_json::{Value, json};

use super::install::{Install, WORKLOADS, hooks, is_service, kind, name, references};

const FIXTURE: &str = include_str!("../../fixtures/install-orders.txt");

#[derive(Debug, PartialEq)]
pub struct Order {
    installer: Installer,
    /// The Service's namespace: `own`, `default`, `kube-system` or `absent`.
    namespace: String,
    steps: Vec<String>,
}

impl Order {
    /// Each order of the fixture, and its column `rejected`.
    pub fn fixture() -> Vec<(Self, &'static str)> {
        let rows = FIXTURE.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        rows.map(|row| {
            let [installer, namespace, rejected, ref steps @ ..] = row.split_whitespace().collect::<Vec<_>>()[..]
            else {
                panic!("too few columns: {row}");
            };
            let installer = match installer {
                "helm" => Installer::Helm,
                "kubectl" => Installer::Kubectl,
                other => panic!("unknown installer {other}"),
            };
            let steps = steps.iter().map(|&step| step.into()).collect();
            (Self { installer, namespace: namespace.into(), steps }, rejected)
        })
        .collect()
    }

    /// The order of the objects that concern `service`. Of equal steps only the first counts.
    pub fn of(install: &Install, service: &Target) -> Self {
        let mut steps = Vec::new();
        for step in install.objects.iter().flat_map(|object| steps_of(object, service)) {
            if !steps.contains(&step) {
                steps.push(step);
            }
        }
        let namespace = match service.namespace.as_str() {
            system @ ("default" | "kube-system") => system,
            other if install.namespaces().contains(other) => "own",
            _ => "absent",
        };
        Self { installer: install.installer, namespace: namespace.into(), steps }
    }

    /// An install with this order, whose names are made from `id`.
    pub fn build(&self, id: &str) -> Install {
        let (namespace, service) = match self.namespace.as_str() {
            "own" => (id, Target::new(id, id)),
            "absent" => (id, Target::new("absent", id)),
            system => (system, Target::new(system, id)),
        };
        let objects = self.steps.iter().enumerate().map(|(n, step)| object(step, &format!("{id}-{n}"), &service));
        Install { name: id.into(), namespace: namespace.into(), installer: self.installer, objects: objects.collect() }
    }
}

impl std::fmt::Display for Order {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {} {}", format!("{:?}", self.installer).to_lowercase(), self.namespace, self.steps.join(" "))
    }
}

fn steps_of(object: &Value, service: &Target) -> Vec<String> {
    if kind(object) == "Namespace" && name(object) == service.namespace {
        return vec!["namespace".into()];
    }
    if is_service(object, service) {
        return vec!["service".into()];
    }
    if WORKLOADS.contains(&kind(object)) && object["metadata"]["namespace"] == service.namespace {
        return vec!["workload".into()];
    }
    let hook = hooks(object).first().map(|hook| format!("+{hook}")).unwrap_or_default();
    let references = references(object).into_iter().filter(|reference| reference.service == *service);
    let steps = references.map(|reference| match kind(object) {
        "CustomResourceDefinition" => format!("crd{hook}"),
        "APIService" => format!("apiservice{hook}"),
        _ => {
            let fails_open = if reference.fails_open { "+fail-open" } else { "" };
            let no_rules = if reference.has_rules { "" } else { "+no-rules" };
            format!("webhook{fails_open}{no_rules}{hook}")
        }
    });
    steps.collect()
}

fn object(step: &str, id: &str, service: &Target) -> Value {
    let mut words = step.split('+');
    let mut object = match words.next().unwrap() {
        "namespace" => objects::namespace(&service.namespace),
        "service" => objects::service(service),
        "workload" => objects::deployment(service),
        "crd" => Kind::Crd.object(id, service),
        "apiservice" => Kind::ApiService.object(id, service),
        "webhook" => Kind::Validating.object(id, service),
        other => panic!("unknown step {other}"),
    };
    for word in words {
        match word {
            "fail-open" => object["webhooks"][0]["failurePolicy"] = json!("Ignore"),
            "no-rules" => object["webhooks"][0]["rules"] = Value::Null,
            hook => object["metadata"]["annotations"] = json!({"helm.sh/hook": hook}),
        }
    }
    object
}

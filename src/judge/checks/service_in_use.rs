//! `service-in-use`: a Service, or its Namespace, is being deleted while a reference to it stays behind.

use crate::judge::{Check, Finding, Referrer, ServiceName};

#[derive(Clone, Debug)]
pub enum Deletion {
    Service(ServiceName),
    Namespace(String),
}

impl Deletion {
    pub fn service(namespace: String, name: String) -> Self {
        Self::Service(ServiceName { namespace, name })
    }

    pub fn takes(&self, service: &ServiceName) -> bool {
        match self {
            Self::Service(deleted) => deleted == service,
            Self::Namespace(deleted) => *deleted == service.namespace,
        }
    }
}

/// Whether the user only finishes a deletion that another began. Stopping it would leave a namespace hanging.
pub fn is_clean_up(user: &str) -> bool {
    let controller = user.strip_prefix("system:serviceaccount:kube-system:");
    user == "system:kube-controller-manager"
        || matches!(controller, Some("namespace-controller" | "generic-garbage-collector"))
}

pub fn check(referrer: &Referrer, deletion: &Deletion) -> Vec<Finding> {
    if referrer.deleting || referrer.ignore.covers(Check::ServiceInUse) {
        return Vec::new();
    }
    let left = referrer.references.iter().filter(|reference| {
        let backend = &reference.backend;
        deletion.takes(&backend.service) && !backend.is_api_server()
    });
    left.map(|reference| {
        let service = &reference.backend.service;
        let cause = match deletion {
            Deletion::Service(_) => format!("Service {service} is being deleted while this reference stays"),
            Deletion::Namespace(_) => {
                format!("the namespace of Service {service} is being deleted while this reference stays")
            }
        };
        let advice = "Remove the reference too; `undangle scan` shows what is left behind.";
        Finding::new(Check::ServiceInUse, referrer, reference, cause, advice)
    })
    .collect()
}

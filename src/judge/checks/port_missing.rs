//! `port-missing`: the Service does not expose the referenced port.

use crate::judge::{Check, Finding, Reference, Referrer, Service};

/// How many of the Service's ports a message lists. The policy gate's CEL lists as many.
const LISTED: usize = 8;

pub fn finding(referrer: &Referrer, reference: &Reference, service: &Service) -> Finding {
    let backend = &reference.backend;
    let cause = format!("Service {} has no port {}", backend.service, backend.port);
    let ports: Vec<_> = service.ports.iter().take(LISTED).map(|port| port.number.to_string()).collect();
    let advice = if ports.is_empty() {
        "Add the port to the Service.".to_owned()
    } else {
        format!("Add the port to the Service, or use one that it has: {}.", ports.join(", "))
    };
    Finding::new(Check::PortMissing, referrer, reference, cause, advice)
}

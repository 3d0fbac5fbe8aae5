//! Every check that needs no call to a backend, for `scan` and `lint` alike.

use std::collections::HashMap;

use super::{
    Clock, blocks_system, ca_expiring, ca_invalid, dangling, mixed_backends, no_workload, self_deadlock,
    target_port_missing,
};
use crate::judge::{Check, Facts, Finding, Labels, Port, Reference, Referrer, Scopes, Service, Workload, Workloads};

/// What is known around the references. What it lacks is unknown, and gives no finding.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub facts: Facts,
    /// By namespace.
    pub workloads: HashMap<String, Workloads>,
    /// The labels of each namespace.
    pub namespaces: HashMap<String, Labels>,
}

/// A reference that reaches a Service's port, with the workloads behind it.
#[derive(Clone, Copy)]
pub struct Route<'a> {
    pub referrer: &'a Referrer,
    pub reference: &'a Reference,
    pub service: &'a Service,
    pub port: &'a Port,
    pub workloads: &'a [&'a Workload],
}

impl Route<'_> {
    pub(super) fn finding(&self, check: Check, cause: String, advice: impl Into<String>) -> Finding {
        Finding::new(check, self.referrer, self.reference, cause, advice)
    }
}

impl Evidence {
    /// The findings of one referring object, less those that its annotation silences. A CRD or an APIService has no `scopes`.
    pub fn check(&self, referrer: &Referrer, scopes: &Scopes, clock: Clock) -> Vec<Finding> {
        let mut found = dangling(referrer, &self.facts, clock);
        for reference in referrer.references.iter().filter(|reference| !reference.backend.is_api_server()) {
            let name = &reference.backend.service;
            let service = self.facts.service(name).present();
            if service.is_some_and(|service| service.external) {
                continue;
            }
            let scope = reference.webhook.as_ref().and_then(|webhook| scopes.get(webhook));
            if let Some(service) = service
                && let Some(port) = service.port(reference.backend.port)
                && let Some(workloads) = self.workloads.get(&name.namespace)
            {
                let workloads = &workloads.selected_by(&service.selector);
                let route = Route { referrer, reference, service, port, workloads };
                // A cluster knows its endpoints, so this one fires only for files.
                found.extend(no_workload::check(&route));
                found.extend(target_port_missing::check(&route));
                found.extend(mixed_backends::check(&route));
                let labels = self.namespaces.get(&name.namespace);
                found.extend(scope.and_then(|scope| self_deadlock::check(&route, scope, labels)));
            }
            found.extend(ca_invalid::check(referrer, reference, clock));
            found.extend(ca_expiring::check(referrer, reference, clock));
            found.extend(scope.and_then(|scope| blocks_system::check(referrer, reference, scope, &self.namespaces)));
        }
        found.retain(|finding| !referrer.ignore.covers(finding.check));
        found
    }
}

//! The kinds of evidence that a check can need from a cluster, and what it means if one is lacking.

use super::{Route, SYSTEM_NAMESPACES};
use crate::judge::{Check, Endpoints, Gap, Known, NotProbed, Unchecked};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// With its endpoints.
    Service,
    Workloads,
    NamespaceLabels,
    NetworkPolicies,
    AggregatedApis,
    PolicyBindings,
    /// With the pods' certificates.
    Probes,
    RealCall,
    /// The API server's counts of its calls.
    Counters,
}

impl Need {
    pub(super) fn is_about_calls(self) -> bool {
        matches!(self, Self::AggregatedApis | Self::Probes | Self::RealCall | Self::Counters)
    }

    /// Why the evidence lacks it. `None` if it is there, or has no bearing on this reference.
    fn lacking(self, route: &Route) -> Option<(String, Gap)> {
        let (evidence, reference, namespace) = (route.evidence, route.reference, &route.name.namespace);
        let unread = |is_lacking: bool, what: &str, gap| is_lacking.then(|| (format!("{what} could not be read"), gap));
        match self {
            Self::Service if reference.backend.is_api_server() || !reference.names_a_service() => None,
            Self::Service => {
                let lacks_endpoints = route.port.is_some_and(|port| port.endpoints == Endpoints::Unknown);
                let is_lacking = lacks_endpoints || *evidence.service(route.name) == Known::Unknown;
                unread(is_lacking, "the Service or its endpoints", Gap::Unread)
            }
            Self::Workloads => {
                let selects = route.service.is_some_and(|service| !service.selector.is_empty());
                unread(selects && route.workloads.is_none(), "the workloads of its namespace", Gap::Minor)
            }
            Self::NamespaceLabels => {
                let selects = route.scope.is_some_and(|scope| !scope.namespace_selector.is_empty());
                let is_lacking = !evidence.namespace_labels.contains_key(SYSTEM_NAMESPACES[0]);
                unread(selects && is_lacking, "the labels of namespaces", Gap::Minor)
            }
            Self::NetworkPolicies => {
                let is_lacking = route.workloads.is_some() && !evidence.network_policies.contains_key(namespace);
                unread(is_lacking && route.port.is_some(), "the NetworkPolicies of its namespace", Gap::Minor)
            }
            Self::AggregatedApis => {
                let is_lacking = reference.aggregated_api().is_some() && evidence.aggregated_apis.is_none();
                unread(is_lacking, "the APIServices", Gap::Unread)
            }
            Self::Probes => Some(match evidence.not_probed.get(&route.subject())? {
                NotProbed::NotWanted => ("its backend was not called".into(), Gap::NotCalled),
                NotProbed::Ignored => ("its annotation undangle.dev/ignore turns the calls off".into(), Gap::Ignored),
                NotProbed::Forbidden => ("a probe needs `get` on services/proxy".into(), Gap::Forbidden),
                NotProbed::Failed(error) => (format!("the API server did not make the probe ({error})"), Gap::NotYet),
            }),
            Self::Counters => {
                let (_, reason) = evidence.failed_calls_unread.as_ref().filter(|(of, _)| *of == route.subject())?;
                Some((reason.clone(), Gap::Minor))
            }
            // Without a real call the probes decide, and a binding is no part of a reference.
            Self::RealCall | Self::PolicyBindings => None,
        }
    }
}

impl Route<'_> {
    /// For each kind of evidence that is lacking, the first of the `checks` that needs it.
    pub fn lacking_evidence(&self, checks: &[Check]) -> Vec<Unchecked> {
        let (mut seen, mut lacking) = (Vec::new(), Vec::new());
        for &check in checks.iter().filter(|check| check.applies_to(self)) {
            for need in check.definition().needs {
                if !seen.contains(need) {
                    seen.push(*need);
                    lacking.extend(need.lacking(self).map(|(reason, gap)| self.unchecked(check, reason, gap)));
                }
            }
        }
        lacking
    }
}

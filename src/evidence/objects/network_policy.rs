//! NetworkPolicies.

use serde::Deserialize;

use super::LabelledMeta;
use super::scope::LabelSelector;
use crate::judge::{NetworkPolicy, OpenPorts, TargetPort};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NetworkPolicyObject {
    metadata: LabelledMeta,
    spec: Spec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    pod_selector: Option<LabelSelector>,
    policy_types: Option<Vec<String>>,
    ingress: Option<Vec<Rule>>,
}

#[derive(Clone, Debug, Deserialize)]
struct Rule {
    ports: Option<Vec<Port>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Port {
    protocol: Option<String>,
    port: Option<TargetPort>,
    end_port: Option<u16>,
}

impl NetworkPolicyObject {
    /// `None` if it restricts only egress.
    pub fn policy(self) -> Option<NetworkPolicy> {
        let Spec { pod_selector, policy_types, ingress } = self.spec;
        let types = policy_types.unwrap_or_default();
        let of_rule =
            |rule: Rule| rule.ports.filter(|ports| !ports.is_empty()).unwrap_or_else(|| vec![Port::default()]);
        let ports = ingress.into_iter().flatten().flat_map(of_rule);
        let open = ports.filter(|port| port.protocol.as_deref().is_none_or(|it| it == "TCP")).map(|it| match it.port {
            None => OpenPorts::Range(0..=u16::MAX),
            Some(TargetPort::Number(first)) => OpenPorts::Range(first..=it.end_port.unwrap_or(first)),
            Some(TargetPort::Name(name)) => OpenPorts::Named(name),
        });
        (types.is_empty() || types.iter().any(|kind| kind == "Ingress")).then(|| NetworkPolicy {
            name: self.metadata.name,
            pod_selector: pod_selector.map(LabelSelector::selector).unwrap_or_default(),
            open: open.collect(),
        })
    }
}

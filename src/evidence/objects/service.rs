//! Services.

use serde::Deserialize;

use super::slice::Slice;
use crate::cluster::{Meta, Object, nullable};
use crate::judge::{Endpoints, Labels, Port, Service, ServiceName, TargetPort};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ServiceObject {
    pub metadata: Meta,
    spec: Spec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    r#type: Option<String>,
    #[serde(rename = "clusterIP")]
    cluster_ip: Option<String>,
    #[serde(deserialize_with = "nullable")]
    selector: Labels,
    #[serde(deserialize_with = "nullable")]
    ports: Vec<ServicePort>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServicePort {
    name: String,
    #[serde(deserialize_with = "nullable")]
    port: u16,
    protocol: Option<String>,
    target_port: Option<TargetPort>,
}

impl ServicePort {
    fn is_tcp(&self) -> bool {
        matches!(self.protocol.as_deref(), None | Some("" | "TCP"))
    }
}

impl Object for ServiceObject {
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl ServiceObject {
    pub fn name(&self) -> ServiceName {
        ServiceName::new(&self.metadata.namespace, &self.metadata.name)
    }

    /// Only its identity, its type and its first few ports.
    pub fn outline(self, ports: usize) -> Self {
        let ports = self.spec.ports.iter().filter(|port| port.is_tcp()).take(ports).cloned().collect();
        Self { metadata: self.metadata.identity(), spec: Spec { ports, selector: Labels::new(), ..self.spec } }
    }

    /// The Service alone, with its endpoints unknown.
    pub fn service(&self) -> Service {
        let port = |port: &ServicePort| Port {
            number: port.port,
            name: port.name.clone(),
            target: match &port.target_port {
                Some(TargetPort::Number(number @ 1..)) => TargetPort::Number(*number),
                Some(TargetPort::Name(name)) if !name.is_empty() => TargetPort::Name(name.clone()),
                _ => TargetPort::Number(port.port),
            },
            endpoints: Endpoints::Unknown,
        };
        Service {
            external: self.spec.r#type.as_deref() == Some("ExternalName"),
            selector: self.spec.selector.clone(),
            has_stale_endpoints: false,
            headless: self.spec.cluster_ip.as_deref() == Some("None"),
            ports: self.spec.ports.iter().filter(|port| port.is_tcp()).map(port).collect(),
            other_protocols: self.spec.ports.iter().filter(|port| !port.is_tcp()).map(|port| port.port).collect(),
        }
    }

    /// The Service with the endpoints that all its `slices` give it.
    pub fn served_by(&self, slices: &[Slice]) -> Service {
        let mut service = self.service();
        let created = self.metadata.creation_timestamp.unwrap_or_default();
        Slice::serve(slices, &mut service, created, self.metadata.written().unwrap_or_default());
        service
    }
}

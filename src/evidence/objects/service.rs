//! Services and their EndpointSlices.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;

use crate::cluster::{Meta, Object, nullable};
use crate::judge::{Endpoints, Labels, Port, ReadyPod, Service, ServiceName, TargetPort};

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

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct SliceObject {
    pub metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    endpoints: Vec<Endpoint>,
    #[serde(deserialize_with = "nullable")]
    ports: Vec<SlicePort>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Endpoint {
    conditions: Conditions,
    node_name: String,
    target_ref: Option<TargetRef>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct TargetRef {
    name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Conditions {
    /// Unset means ready.
    ready: Option<bool>,
    terminating: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct SlicePort {
    name: String,
}

impl Object for SliceObject {
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl SliceObject {
    /// The Service that it belongs to.
    pub fn owner(&self) -> Option<ServiceName> {
        Some(ServiceName::new(&self.metadata.namespace, self.metadata.labels.service.as_ref()?))
    }

    /// Their workloads are not known yet. An endpoint that names no pod has an empty name.
    pub fn ready_pods(&self) -> impl Iterator<Item = ReadyPod> {
        let ports: Arc<[_]> = self.ports.iter().map(|port| port.name.clone()).collect();
        self.endpoints.iter().filter(|endpoint| endpoint.conditions.ready != Some(false)).map(move |it| ReadyPod {
            name: it.target_ref.as_ref().map(|pod| pod.name.clone()).unwrap_or_default(),
            node: it.node_name.clone(),
            ports: ports.clone(),
            workload: None,
        })
    }

    pub fn slice(&self) -> Slice {
        let ready = self.endpoints.iter().any(|endpoint| endpoint.conditions.ready != Some(false));
        let staying = || self.endpoints.iter().any(|endpoint| endpoint.conditions.terminating != Some(true));
        let has_endpoints = ready || staying();
        Slice {
            ports: self.ports.iter().filter(|_| has_endpoints).map(|port| port.name.as_str().into()).collect(),
            ready: ready && !self.ports.is_empty(),
            changed: self.metadata.written().unwrap_or_default(),
            version: BuildHasherDefault::<DefaultHasher>::default().hash_one(&self.metadata.resource_version),
        }
    }
}

/// All that matters of an EndpointSlice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    /// The names of its ports, if it has an endpoint that is ready or may yet become so.
    ports: Box<[Box<str>]>,
    pub ready: bool,
    changed: Timestamp,
    /// Another after each write.
    pub version: u64,
}

impl Slice {
    /// One that serves the ports of these names.
    pub fn ready_on<'a>(ports: impl IntoIterator<Item = &'a str>) -> Self {
        let ports: Box<[_]> = ports.into_iter().map(Into::into).collect();
        Self { ready: !ports.is_empty(), ports, changed: Timestamp::default(), version: 0 }
    }

    pub fn serves(&self, port: &str) -> bool {
        self.ready && self.has(port)
    }

    fn has(&self, port: &str) -> bool {
        self.ports.iter().any(|name| **name == *port)
    }

    /// Whether both serve the same ports, and some. A change between two such slices alters no fact.
    pub fn stays_ready_as(&self, other: &Self) -> bool {
        self.ready && other.ready && self.ports == other.ports
    }

    /// Fills in the endpoints of a Service that was `created` and last `written` at these times.
    pub fn serve<'a>(
        slices: impl IntoIterator<Item = &'a Self> + Clone,
        service: &mut Service,
        created: Timestamp,
        written: Timestamp,
    ) {
        let slices = || slices.clone().into_iter();
        // If other ports are served, this one may have been added a moment ago, ahead of its slices. The changes of
        // a slice that is ready say nothing of a port that it does not serve.
        let changes = slices().map(|slice| if slice.ready { written } else { slice.changed });
        let since = changes.fold(created, Timestamp::max);
        for port in &mut service.ports {
            port.endpoints = match slices().any(|slice| slice.serves(&port.name)) {
                true => Endpoints::Ready,
                false => Endpoints::NoneReady { since, has_unready: slices().any(|slice| slice.has(&port.name)) },
            };
        }
    }
}

//! EndpointSlices.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;

use crate::cluster::{Meta, Object, Server, nullable};
use crate::judge::{Endpoints, ReadyPod, Service, ServiceName};

/// What writes the slices of a Service that has a selector.
const CONTROLLER: &str = "endpointslice-controller.k8s.io";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct SliceObject {
    pub metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    endpoints: Vec<WireEndpoint>,
    #[serde(deserialize_with = "nullable")]
    ports: Vec<WirePort>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireEndpoint {
    #[serde(deserialize_with = "nullable")]
    addresses: Vec<String>,
    conditions: Conditions,
    node_name: Option<String>,
    #[serde(deserialize_with = "nullable")]
    target_ref: Named,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct WirePort {
    name: String,
    port: Option<u16>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Named {
    kind: String,
    name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Conditions {
    ready: Option<bool>,
    serving: Option<bool>,
    terminating: Option<bool>,
}

impl Conditions {
    /// The API server sends calls to it. With `publishNotReadyAddresses` that holds for every pod.
    fn is_called(&self) -> bool {
        self.ready != Some(false)
    }

    fn stays(&self) -> bool {
        self.terminating != Some(true)
    }
}

/// An endpoint that is ready, or may yet become so.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// The pod's name, or else the address.
    pub name: String,
    pub is_pod: bool,
    pub node: Option<String>,
    /// It is called, and its pod is ready too.
    pub ready: bool,
    /// The names of the Service's ports that it serves.
    pub ports: Arc<[String]>,
    /// Where the API server sends calls for each of those. Empty if it sends none to this endpoint.
    addresses: Vec<(String, SocketAddr)>,
}

impl Endpoint {
    pub fn server(&self, port_name: &str) -> Option<Server> {
        let (_, address) = self.addresses.iter().find(|(name, _)| name == port_name && self.is_pod)?;
        Some(Server { pod: self.name.clone(), address: *address })
    }

    /// Its workload is not known yet.
    pub fn ready_pod(&self) -> Option<ReadyPod> {
        let node = self.node.clone().unwrap_or_default();
        self.ready.then(|| ReadyPod { name: self.name.clone(), node, ports: self.ports.clone(), workload: None })
    }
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

    pub fn endpoints(&self) -> impl Iterator<Item = Endpoint> {
        let ports: Arc<[_]> = self.ports.iter().map(|port| port.name.clone()).collect();
        self.endpoints.iter().filter(|it| it.conditions.stays()).filter_map(move |wire| {
            let WireEndpoint { addresses, conditions, node_name, target_ref } = wire;
            let is_pod = target_ref.kind == "Pod";
            let ip: Option<IpAddr> =
                addresses.first().and_then(|it| it.parse().ok()).filter(|_| conditions.is_called());
            Some(Endpoint {
                name: if is_pod { &target_ref.name } else { addresses.first()? }.clone(),
                is_pod,
                node: node_name.clone(),
                ready: conditions.is_called() && conditions.serving != Some(false),
                ports: ports.clone(),
                addresses: self.ports.iter().filter_map(|it| Some((it.name.clone(), (ip?, it.port?).into()))).collect(),
            })
        })
    }

    pub fn slice(&self) -> Slice {
        let ready = self.endpoints.iter().any(|endpoint| endpoint.conditions.is_called());
        let has_endpoints = ready || self.endpoints.iter().any(|endpoint| endpoint.conditions.stays());
        Slice {
            ports: self.ports.iter().filter(|_| has_endpoints).map(|port| port.name.as_str().into()).collect(),
            ready: ready && !self.ports.is_empty(),
            follows_a_selector: self.metadata.labels.slice_manager.as_deref() == Some(CONTROLLER),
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
    follows_a_selector: bool,
    changed: Timestamp,
    /// Another after each write.
    pub version: u64,
}

impl Slice {
    /// One that serves the ports of these names.
    pub fn ready_on<'a>(ports: impl IntoIterator<Item = &'a str>) -> Self {
        let ports: Box<[_]> = ports.into_iter().map(Into::into).collect();
        Self { ready: !ports.is_empty(), ports, follows_a_selector: false, changed: Timestamp::default(), version: 0 }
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
        service.has_stale_endpoints =
            service.selector.is_empty() && !service.external && slices().any(|it| it.ready && it.follows_a_selector);
        for port in &mut service.ports {
            port.endpoints = match slices().any(|slice| slice.serves(&port.name)) {
                true => Endpoints::Ready,
                false => Endpoints::NoneReady { since, has_unready: slices().any(|slice| slice.has(&port.name)) },
            };
        }
    }
}

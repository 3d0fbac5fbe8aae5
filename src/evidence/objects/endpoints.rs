//! The single endpoints of an EndpointSlice. Apart from [`super::SliceObject`], which `serve` caches.

use std::net::{IpAddr, SocketAddr};

use serde::Deserialize;

use crate::cluster::{Server, nullable};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct EndpointsObject {
    #[serde(deserialize_with = "nullable")]
    endpoints: Vec<WireEndpoint>,
    #[serde(deserialize_with = "nullable")]
    ports: Vec<WirePort>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireEndpoint {
    addresses: Vec<String>,
    conditions: Conditions,
    node_name: Option<String>,
    target_ref: Named,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct WirePort {
    name: String,
    port: Option<u16>,
}

#[derive(Debug, Default, Deserialize)]
struct Conditions {
    /// Unset means ready.
    ready: Option<bool>,
    /// Whether the pod itself is ready. With `publishNotReadyAddresses`, `ready` is always true.
    serving: Option<bool>,
    terminating: Option<bool>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Named {
    kind: String,
    name: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// The pod's name, or else the address.
    pub name: String,
    pub is_pod: bool,
    pub node: Option<String>,
    pub ready: bool,
    /// The names of the Service's ports that it serves.
    pub ports: Vec<String>,
    /// Where the API server sends calls for each of those. Empty if it sends none to this endpoint.
    addresses: Vec<(String, SocketAddr)>,
}

impl Endpoint {
    pub fn server(&self, port_name: &str) -> Option<Server> {
        let (_, address) = self.addresses.iter().find(|(name, _)| name == port_name && self.is_pod)?;
        Some(Server { pod: self.name.clone(), address: *address })
    }
}

impl EndpointsObject {
    /// Those that are ready, or may yet become so.
    pub fn endpoints(self) -> impl Iterator<Item = Endpoint> {
        let ports = self.ports;
        self.endpoints.into_iter().filter_map(move |WireEndpoint { addresses, conditions, node_name, target_ref }| {
            let (is_pod, stays) = (target_ref.kind == "Pod", conditions.terminating != Some(true));
            let ready = conditions.ready != Some(false) && conditions.serving != Some(false);
            let ip: Option<IpAddr> = addresses.first().and_then(|first| first.parse().ok());
            let ip = ip.filter(|_| conditions.ready != Some(false));
            let name = if is_pod { target_ref.name } else { addresses.into_iter().next()? };
            let addresses = ports.iter().filter_map(|it| Some((it.name.clone(), (ip?, it.port?).into()))).collect();
            let ports = ports.iter().map(|port| port.name.clone()).collect();
            stays.then_some(Endpoint { name, is_pod, node: node_name, ready, ports, addresses })
        })
    }
}

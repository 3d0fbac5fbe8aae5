//! The single endpoints of an EndpointSlice. Apart from [`super::SliceObject`], which `serve` caches.

use serde::Deserialize;

use crate::cluster::nullable;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct EndpointsObject {
    #[serde(deserialize_with = "nullable")]
    endpoints: Vec<WireEndpoint>,
    #[serde(deserialize_with = "nullable")]
    ports: Vec<Named>,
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
}

impl EndpointsObject {
    /// Those that are ready, or may yet become so.
    pub fn endpoints(self) -> impl Iterator<Item = Endpoint> {
        let ports: Vec<_> = self.ports.into_iter().map(|port| port.name).collect();
        self.endpoints.into_iter().filter_map(move |WireEndpoint { addresses, conditions, node_name, target_ref }| {
            let (is_pod, stays) = (target_ref.kind == "Pod", conditions.terminating != Some(true));
            let ready = conditions.ready != Some(false) && conditions.serving != Some(false);
            let name = if is_pod { target_ref.name } else { addresses.into_iter().next()? };
            stays.then(|| Endpoint { name, is_pod, node: node_name, ready, ports: ports.clone() })
        })
    }
}

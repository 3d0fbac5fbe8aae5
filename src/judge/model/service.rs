//! A Service, as far as a call to it depends on it.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::labels::Labels;
use super::reference::ServiceName;

pub type Services = BTreeMap<ServiceName, Service>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Service {
    /// An ExternalName Service, which is not judged.
    pub external: bool,
    pub headless: bool,
    pub selector: Labels,
    /// It has lost its selector, and still has the ready endpoints of that time.
    pub has_stale_endpoints: bool,
    /// Its TCP ports: the API server calls no other.
    pub ports: Vec<Port>,
    pub other_protocols: Vec<u16>,
}

/// As kubectl and the API take it: `a=b,c=d`.
pub fn selector_text(selector: &Labels) -> String {
    selector.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
}

impl Service {
    pub fn selector_text(&self) -> String {
        selector_text(&self.selector)
    }

    /// The API server takes the first port of that number.
    pub fn port(&self, number: u16) -> Option<&Port> {
        self.ports.iter().find(|port| port.number == number)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    pub number: u16,
    pub name: String,
    pub target: TargetPort,
    pub endpoints: Endpoints,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(untagged)]
pub enum TargetPort {
    Number(u16),
    Name(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoints {
    Unknown,
    Ready,
    NoneReady {
        since: Timestamp,
        /// There are endpoints that are neither ready nor terminating.
        has_unready: bool,
    },
}

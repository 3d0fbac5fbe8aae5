//! What is known of Services. Watches, live reads and files all fill the same type.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::ServiceName;

pub type Labels = BTreeMap<String, String>;

/// Unknown is not missing: only a read that succeeded can prove an absence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Known<T> {
    Unknown,
    Missing,
    Present(T),
}

impl<T> Known<T> {
    pub fn present(&self) -> Option<&T> {
        match self {
            Self::Present(value) => Some(value),
            _ => None,
        }
    }
}

/// The answer of a read that succeeded.
impl<T> From<Option<T>> for Known<T> {
    fn from(found: Option<T>) -> Self {
        found.map_or(Self::Missing, Self::Present)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    /// An ExternalName Service, which is not judged.
    pub external: bool,
    pub selector: Labels,
    pub ports: Vec<Port>,
}

impl Service {
    /// As kubectl and the API take it: `a=b,c=d`.
    pub fn selector_text(&self) -> String {
        self.selector.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
    }

    /// The API server takes the first port of that number, whatever its protocol.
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

#[derive(Clone, Debug, Default)]
pub struct Facts {
    services: HashMap<ServiceName, Known<Service>>,
    namespaces: HashMap<String, Option<Timestamp>>,
}

impl Facts {
    pub fn service(&self, name: &ServiceName) -> &Known<Service> {
        self.services.get(name).unwrap_or(&Known::Unknown)
    }

    pub fn set_service(&mut self, name: ServiceName, service: Known<Service>) {
        self.services.insert(name, service);
    }

    pub fn namespace_created(&self, name: &str) -> Option<Timestamp> {
        self.namespaces.get(name).copied()?
    }

    /// `None` if it does not exist.
    pub fn set_namespace(&mut self, name: String, created: Option<Timestamp>) {
        self.namespaces.insert(name, created);
    }
}

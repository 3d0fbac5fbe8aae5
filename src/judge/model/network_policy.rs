//! NetworkPolicies, as far as they decide which ports of a pod are open.

use super::scope::Selector;
use super::service::TargetPort;
use super::workload::Workload;

/// One that restricts ingress. Its peers are left out, because the API server's address is not known.
#[derive(Clone, Debug)]
pub struct NetworkPolicy {
    pub name: String,
    pub pod_selector: Selector,
    pub open: Vec<OpenPorts>,
}

/// TCP ports.
#[derive(Clone, Debug)]
pub enum OpenPorts {
    Range(std::ops::RangeInclusive<u16>),
    Named(String),
}

impl NetworkPolicy {
    pub fn selects(&self, workload: &Workload) -> bool {
        !workload.host_network && self.pod_selector.iter().all(|requirement| requirement.holds_for(&workload.labels))
    }

    pub fn opens(&self, workload: &Workload, port: u16) -> bool {
        self.open.iter().any(|open| match open {
            OpenPorts::Range(range) => range.contains(&port),
            OpenPorts::Named(name) => workload.port(&TargetPort::Name(name.clone())) == Some(port),
        })
    }
}

//! The one core that decides. It has no I/O, no clock and no Kubernetes client: the time is an argument.
//!
//! [`checks`] turn a reference and facts into findings; [`Rules`] turn a finding and a write into a verdict.

mod admission;
pub mod bundle;
pub mod checks;
mod facts;
mod finding;
mod near_miss;
mod plain_text;
mod reference;
#[cfg(test)]
pub(crate) mod sample;
mod scope;
pub mod text;
mod workload;

pub use admission::*;
pub use facts::{Endpoints, Facts, Known, Labels, Port, Service, TargetPort};
pub use finding::{Check, Finding, Severity, Subject};
pub use near_miss::{Likeness, NearMisses};
pub use plain_text::PLAIN_TEXT_PORTS;
pub use reference::{Backend, CustomResource, Ignore, Kind, Reference, Referrer, ServiceName, Trust, is_dns_label};
pub use scope::{Condition, Intercepts, Match, Operation, Request, Requirement, Rule, Scope, Scopes, Selector};
pub use workload::{ContainerPort, Workload, Workloads};

//! The one core that decides. It has no I/O, no clock and no Kubernetes client: the time is an argument.
//!
//! [`checks`] turn a reference and facts into findings; [`Rules`] turn a finding and a write into a verdict.

mod allowance;
pub mod bundle;
pub mod checks;
mod facts;
mod finding;
mod mode;
mod near_miss;
mod reference;
#[cfg(test)]
pub(crate) mod sample;
mod scope;
pub mod text;
mod workload;

pub use allowance::{Allowance, RESTORE_MANAGER, Write};
pub use facts::{Endpoints, Facts, Known, Labels, Port, Service, TargetPort};
pub use finding::{Check, Finding, Severity, Subject};
pub use mode::{Action, DEFAULT_INSTALLERS, Mode, Rules, Verdict};
pub use near_miss::{Likeness, NearMisses};
pub use reference::{Backend, CustomResource, Holder, Ignore, Kind, Reference, ServiceName, Trust, is_dns_label};
pub use scope::{Condition, Match, Operation, Request, Requirement, Rule, Scope, Scopes, Selector};
pub use workload::{ContainerPort, Workload, Workloads};

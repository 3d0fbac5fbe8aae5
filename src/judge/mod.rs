//! The one core that decides. It has no I/O, no clock and no Kubernetes client: the time is an argument.
//!
//! [`checks`] turn a reference and facts into findings; [`Rules`] turn a finding and a write into a verdict.

mod allowance;
pub mod checks;
mod facts;
mod finding;
mod mode;
mod reference;
pub mod text;

pub use allowance::{Allowance, RESTORE_MANAGER, Write};
pub use facts::{Endpoints, Facts, Known, Labels, Port, Service, TargetPort};
pub use finding::{Check, Finding, Severity, Subject};
pub use mode::{Action, DEFAULT_INSTALLERS, Mode, Rules, Verdict};
pub use reference::{Backend, CustomResource, Holder, Ignore, Kind, Reference, ServiceName, Trust};

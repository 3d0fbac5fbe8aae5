//! The one core that decides. It has no I/O, no clock and no Kubernetes client: the time is an argument.
//!
//! [`checks`] turn a reference and [`Evidence`] into findings; [`Rules`] turn a finding and a write into a verdict.

mod admission;
mod backing;
pub mod bundle;
mod calls;
mod chain;
pub mod checks;
mod command;
mod evidence;
mod failure;
mod finding;
mod grace;
mod installed_by;
mod location;
mod look_alike;
mod missing_read;
mod name;
mod near_miss;
mod network_policy;
mod plain_text;
mod policy_binding;
mod probe;
mod reference;
mod repair;
#[cfg(test)]
pub(crate) mod sample;
mod scope;
pub mod search;
mod service;
pub mod text;
mod unblocked;
mod url;
mod workload;

pub use admission::*;
pub use backing::*;
pub use calls::*;
pub use checks::{Check, Definition, Part, Route, Stage};
pub use command::*;
pub use evidence::*;
pub use failure::*;
pub use finding::*;
pub use grace::*;
pub use installed_by::*;
pub use location::*;
pub use missing_read::{Listed, MissingRead, Permission, RbacRules};
pub use name::*;
pub use near_miss::*;
pub use network_policy::*;
pub use plain_text::*;
pub use policy_binding::*;
pub use probe::*;
pub use reference::*;
pub use repair::*;
pub use scope::*;
pub use service::*;
pub use unblocked::*;
pub use url::*;
pub use workload::*;

//! Kubernetes objects to references and facts.
//!
//! These types name only the fields that undangle reads, so that serde skips the rest unbuilt. They read JSON from
//! the API server and YAML from files alike.

mod any;
mod budget;
mod condition;
mod installation;
mod namespace;
mod network_policy;
mod placement;
mod pod_inputs;
mod referrer;
mod resources;
mod rollout;
mod scope;
mod service;
mod settings;
mod slice;
mod workload;

pub use any::{AnyMeta, AnyObject};
pub use budget::{Budget, BudgetObject};
pub use condition::Condition;
pub use namespace::NamespaceObject;
pub use network_policy::NetworkPolicyObject;
pub use placement::{NodeObject, Placement, PodTerm};
pub use referrer::ReferrerObject;
pub use resources::Resources;
pub use rollout::rollout;
pub use scope::{MatchCondition, MatchResources};
pub use service::ServiceObject;
pub use slice::{Endpoint, Slice, SliceObject};
pub use workload::{Labelled, LabelledMeta, WorkloadObject};

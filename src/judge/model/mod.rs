//! What the cluster holds: references, Services, workloads, and which requests a webhook matches.

mod check;
mod installed_by;
mod intercepts;
mod known;
mod labels;
mod location;
mod name;
mod network_policy;
mod own_pods;
mod plain_text;
mod policy_binding;
mod reference;
mod rollout;
mod scope;
mod self_repair;
mod self_repaired;
mod service;
mod unblocked;
mod url;
mod workload;

pub use check::Check;
pub use installed_by::{Installation, InstalledBy};
pub use intercepts::{Breadth, COMMON_KINDS, Intercepts};
pub use known::Known;
pub use labels::Labels;
pub use location::{Excerpt, Location, Sites};
pub use name::{ReferenceName, ReferrerName, can_be_name};
pub use network_policy::{NetworkPolicy, OpenPorts};
pub use own_pods::{OWN_PODS_CONDITION, OwnPods, OwnWorkload, RETRY_ANNOTATION};
pub use plain_text::PLAIN_TEXT_PORTS;
pub use policy_binding::{ParameterState, PolicyBinding, PolicyScope};
pub use reference::{
    Backend, CustomResource, Ignore, Kind, Live, NotServed, Reference, Referrer, ServiceName, Subject, Trust,
    can_be_new, is_dns_label, is_object_name,
};
pub use rollout::{Amount, Rollout};
pub use scope::{
    Condition, Match, NAME_LABEL, Operation, Request, Requirement, Rule, SHORT_TIMEOUT, Scope, Scopes, Selector,
};
pub use self_repair::{Consent, SELF_REPAIR_ANNOTATION, SelfRepairKind, SelfRepairState};
pub use self_repaired::{SelfRepairChange, SelfRepaired};
pub use service::{Endpoints, Port, Service, Services, TargetPort, selector_text};
pub use unblocked::{UNBLOCKED_ANNOTATION, Unblocked, UnblockedMark, UnreadableMark};
pub use url::Url;
pub use workload::{
    ContainerPort, InputKind, PodInput, Workload, WorkloadKind, Workloads, is_for_monitoring, is_named_for_webhooks,
};

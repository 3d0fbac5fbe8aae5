//! The one core that decides. It has no I/O, no clock and no Kubernetes client: the time is an argument.
//!
//! [`checks`] turn a reference and [`Evidence`] into findings; [`Rules`] turn a finding and a write into a verdict.

mod admission;
pub mod checks;
mod evidence;
mod finding;
mod model;
mod observed;
#[cfg(test)]
pub(crate) mod sample;
pub mod search;
pub mod self_repair;
mod similar;
pub mod text;
mod tls;

pub use admission::{
    Action, Allowance, BackendWrite, CLUSTER_CONTROLLERS, DEFAULT_INSTALLERS, Exemption, Mode, ORDERED_INSTALLERS,
    Origin, RESTORE_MANAGER, ReadyPod, Remark, Rules, ServicePattern, ServingPods, Shown, UNATTENDED_INSTALLERS,
    Verdict, WorkloadEdit, Write, is_cluster_controller, is_manual_edit,
};
pub use checks::{Definition, Need, Route, Stage};
pub use evidence::{Evidence, FiledService, Files};
pub use finding::{
    Clock, Command, Detail, Edit, Finding, FindingKey, FixFlag, Gap, Grace, NonService, Part, Program, Repair,
    ReportLabel, Severity, Unchecked, WhenNew, with_failing_requests,
};
pub use model::{
    Backend, Breadth, Check, Condition, ContainerPort, CustomResource, Endpoints, Excerpt, Ignore, Installation,
    InstalledBy, Intercepts, Kind, Known, Labels, Live, Location, Match, NAME_LABEL, NetworkPolicy, NotServed,
    OWN_PODS_CONDITION, OpenPorts, Operation, OwnPods, OwnWorkload, PLAIN_TEXT_PORTS, ParameterState, PolicyBinding,
    PolicyScope, Port, RETRY_ANNOTATION, Reference, ReferenceName, Referrer, ReferrerName, Request, Requirement, Rule,
    SHORT_TIMEOUT, Scope, Scopes, Selector, Service, ServiceName, Services, Sites, Subject, TargetPort, Trust,
    UNBLOCKED_ANNOTATION, Unblocked, UnblockedMark, UnreadableMark, Url, Workload, WorkloadKind, Workloads,
    can_be_name, can_be_new, is_dns_label, is_object_name, selector_text,
};
pub use model::{Consent, SELF_REPAIR_ANNOTATION, SelfRepairChange, SelfRepairKind, SelfRepairState, SelfRepaired};
pub use observed::{
    Backing, Blocker, Callee, Counts, Deadlocks, DryRun, FailedCall, FailedCalls, Failure, History, Listed,
    MissingRead, Namesake, Namesakes, NoCertificate, NotCalled, NotProbed, PendingRelease, Period, Permission, PodPort,
    PodTrouble, Presented, Probe, RbacRules, RealCall, Reply, ShortOfPods, StartStep, Tally, Trend, Trouble, Upgrade,
    WorkloadName, failed_webhook,
};
pub use similar::{Likeness, NearMisses};
pub use tls::bundle;

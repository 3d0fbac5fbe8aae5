//! The one core that decides. It has no I/O, no clock and no Kubernetes client: the time is an argument.
//!
//! [`checks`] turn a reference and [`Evidence`] into findings; [`Rules`] turn a finding and a write into a verdict.

mod admission;
pub mod checks;
mod evidence;
mod finding;
mod model;
mod near_miss;
mod observed;
#[cfg(test)]
pub(crate) mod sample;
pub mod search;
pub mod self_repair;
pub mod text;
mod tls;
pub mod what_if;

pub use admission::{
    Action, Allowance, CLUSTER_CONTROLLERS, DEFAULT_INSTALLERS, Exemption, Mode, ORDERED_INSTALLERS, Origin,
    RESTORE_MANAGER, Remark, Rules, ServicePattern, Shown, UNATTENDED_INSTALLERS, Verdict, Write,
    is_cluster_controller, is_manual_edit, is_unattended, only_applies_manifests,
};
pub use checks::{Definition, Need, Route, Stage};
pub use evidence::{Evidence, FiledService, Files};
pub use finding::{
    Clock, Command, Detail, Edit, Finding, FindingKey, FixFlag, Gap, Grace, NonService, Part, Program, Repair,
    ReportLabel, Severity, Unchecked, WhenNew, with_failing_requests,
};
pub use model::{Amount, COMMON_KINDS, Rollout};
pub use model::{
    Backend, Breadth, Check, Condition, ContainerPort, CustomResource, Endpoints, Excerpt, Ignore, InputKind,
    Installation, InstalledBy, Intercepts, Kind, Known, Labels, Live, Location, Match, NAME_LABEL, NetworkPolicy,
    NotServed, OWN_PODS_CONDITION, OpenPorts, Operation, OwnPods, OwnWorkload, PLAIN_TEXT_PORTS, ParameterState,
    PodInput, PolicyBinding, PolicyScope, Port, RETRY_ANNOTATION, Reference, ReferenceName, Referrer, ReferrerName,
    Request, Requirement, Rule, SHORT_TIMEOUT, Scope, Scopes, Selector, Service, ServiceName, Services, Sites, Subject,
    TargetPort, Trust, UNBLOCKED_ANNOTATION, Unblocked, UnblockedMark, UnreadableMark, Url, Workload, WorkloadKind,
    Workloads, can_be_name, can_be_new, is_dns_label, is_for_monitoring, is_named_for_webhooks, is_object_name,
    selector_text,
};
pub use model::{Consent, SELF_REPAIR_ANNOTATION, SelfRepairChange, SelfRepairKind, SelfRepairState, SelfRepaired};
pub use near_miss::{Likeness, NearMisses};
pub use observed::{
    Blocker, Callee, Cause, Counts, Deadlocks, DryRun, FailedCall, FailedCalls, Failure, FailureMode, History, Listed,
    MissingRead, NextStep, NoCertificate, NotCalled, NotProbed, PendingRelease, Period, Permission, PodPort,
    PodTrouble, Presented, Probe, RbacRules, RealCall, Reply, SYSTEM_PODS, SameNamedWebhook, SameNamedWebhooks,
    SharedFailure, ShortOfPods, StartStep, Tally, Trend, Trouble, UNROUTED_CLUSTER_IP, Upgrade, WorkloadName,
    WorkloadStatus, failed_webhook,
};
pub use tls::bundle;
pub use what_if::{BackendWrite, ReadyPod, ServingPods, WorkloadEdit};

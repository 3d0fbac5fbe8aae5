//! One file for each check, and the registry of them all.

pub mod api_service_missing;
pub mod blocks_system;
pub mod breaks_reference;
pub mod ca_expiring;
pub mod ca_invalid;
pub mod calls_failing;
pub mod cert_expiring;
pub mod control_plane;
pub mod conversion_broken;
pub mod deadlock;
mod definition;
pub mod headless_service;
pub mod left_unblocked;
pub mod mixed_backends;
mod need;
pub mod network_policy;
pub mod no_endpoints;
pub mod no_workload;
pub mod parameter_missing;
pub mod port_missing;
mod route;
pub mod self_deadlock;
pub mod service_in_use;
pub mod service_missing;
pub mod stale_endpoints;
pub mod target_port_missing;
pub mod tls_mismatch;
pub mod unreachable;

pub use blocks_system::SYSTEM_NAMESPACES;
pub use definition::{Definition, Stage};
use jiff::Timestamp;
pub use need::Need;
pub use route::Route;

use super::{Check, Evidence, Finding, Part, Reference, Referrer};

impl Check {
    pub fn definition(self) -> &'static Definition {
        match self {
            Self::ServiceMissing => &service_missing::CHECK,
            Self::PortMissing => &port_missing::CHECK,
            Self::NoEndpoints => &no_endpoints::CHECK,
            Self::ServiceInUse => &service_in_use::CHECK,
            Self::ConversionBroken => &conversion_broken::CHECK,
            Self::NoWorkload => &no_workload::CHECK,
            Self::TargetPortMissing => &target_port_missing::CHECK,
            Self::MixedBackends => &mixed_backends::CHECK,
            Self::CaInvalid => &ca_invalid::CHECK,
            Self::CaExpiring => &ca_expiring::CHECK,
            Self::Unreachable => &unreachable::CHECK,
            Self::TlsMismatch => &tls_mismatch::CHECK,
            Self::SelfDeadlock => &self_deadlock::CHECK,
            Self::BlocksSystem => &blocks_system::CHECK,
            Self::NetworkPolicy => &network_policy::CHECK,
            Self::HeadlessService => &headless_service::CHECK,
            Self::CertExpiring => &cert_expiring::CHECK,
            Self::LeftUnblocked => &left_unblocked::CHECK,
            Self::BreaksReference => &breaks_reference::CHECK,
            Self::CallsFailing => &calls_failing::CHECK,
            Self::ParameterMissing => &parameter_missing::CHECK,
            Self::StaleEndpoints => &stale_endpoints::CHECK,
            Self::ApiServiceMissing => &api_service_missing::CHECK,
        }
    }
}

/// The references of `referrer` that do not resolve, less those that its annotation silences.
pub fn dangling(referrer: &Referrer, evidence: &Evidence) -> Vec<Finding> {
    let found = referrer.references.iter().filter_map(|reference| resolve(referrer, reference, evidence));
    found.filter(|finding| !finding.silenced).collect()
}

/// Resolves a reference to an endpoint as the API server does, and gives the step that fails. It needs no time.
pub fn resolve(referrer: &Referrer, reference: &Reference, evidence: &Evidence) -> Option<Finding> {
    let route = Route::new(referrer, reference, evidence, Timestamp::MIN);
    let mut steps = Check::of(Stage::Admission).filter(|check| check.definition().part == Part::Service);
    steps.find_map(|check| check.test(&route))
}

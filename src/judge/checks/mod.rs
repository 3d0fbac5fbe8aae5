//! One file for each check, and the registry of them all.

mod definition;
mod route;

use std::fmt;
use std::str::FromStr;

pub use blocks_system::SYSTEM_NAMESPACES;
pub use definition::{Definition, Part, Stage};
use jiff::Timestamp;
pub use route::Route;

use super::{Evidence, Finding, Reference, Referrer};

macro_rules! registry {
    ($($check:ident => $file:ident,)*) => {
        $(pub mod $file;)*

        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum Check { $($check),* }

        impl Check {
            pub const ALL: &[Self] = &[$(Self::$check),*];

            pub fn definition(self) -> &'static Definition {
                match self { $(Self::$check => &$file::CHECK),* }
            }
        }
    };
}

registry! {
    ServiceMissing => service_missing,
    PortMissing => port_missing,
    NoEndpoints => no_endpoints,
    ServiceInUse => service_in_use,
    ConversionBroken => conversion_broken,
    NoWorkload => no_workload,
    TargetPortMissing => target_port_missing,
    MixedBackends => mixed_backends,
    CaInvalid => ca_invalid,
    CaExpiring => ca_expiring,
    Unreachable => unreachable,
    TlsMismatch => tls_mismatch,
    SelfDeadlock => self_deadlock,
    BlocksSystem => blocks_system,
    NetworkPolicy => network_policy,
    HeadlessService => headless_service,
    CertExpiring => cert_expiring,
    LeftUnblocked => left_unblocked,
    BreaksReference => breaks_reference,
    CallsFailing => calls_failing,
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.id())
    }
}

impl FromStr for Check {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        let ids = || Vec::from_iter(Self::ALL.iter().map(|check| check.id())).join(", ");
        let found = Self::ALL.iter().copied().find(|check| check.id() == id);
        found.ok_or_else(|| format!("there is no such check; the checks are {}", ids()))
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

//! The names of the checks. `checks/` has their definitions.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Check {
    ServiceMissing,
    PortMissing,
    NoEndpoints,
    ServiceInUse,
    ConversionBroken,
    NoWorkload,
    TargetPortMissing,
    MixedBackends,
    CaInvalid,
    CaExpiring,
    Unreachable,
    TlsMismatch,
    SelfDeadlock,
    BlocksSystem,
    NetworkPolicy,
    HeadlessService,
    CertExpiring,
    LeftUnblocked,
    BreaksReference,
    CallsFailing,
    ParameterMissing,
    #[serde(rename = "apiservice-missing")]
    #[strum(serialize = "apiservice-missing")]
    ApiServiceMissing,
    StaleEndpoints,
}

impl Check {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn id(self) -> &'static str {
        self.into()
    }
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

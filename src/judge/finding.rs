//! What a check found, and the words for it.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Backend, Kind, Reference, Referrer, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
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
}

impl Check {
    pub const ALL: [Self; 14] = [
        Self::ServiceMissing,
        Self::PortMissing,
        Self::NoEndpoints,
        Self::ServiceInUse,
        Self::ConversionBroken,
        Self::NoWorkload,
        Self::TargetPortMissing,
        Self::MixedBackends,
        Self::CaInvalid,
        Self::CaExpiring,
        Self::Unreachable,
        Self::TlsMismatch,
        Self::SelfDeadlock,
        Self::BlocksSystem,
    ];

    /// The checks that can reject a write.
    pub const AT_ADMISSION: [Self; 5] =
        [Self::ServiceMissing, Self::PortMissing, Self::NoEndpoints, Self::ServiceInUse, Self::ConversionBroken];

    pub fn id(self) -> &'static str {
        match self {
            Self::ServiceMissing => "service-missing",
            Self::PortMissing => "port-missing",
            Self::NoEndpoints => "no-endpoints",
            Self::ServiceInUse => "service-in-use",
            Self::ConversionBroken => "conversion-broken",
            Self::NoWorkload => "no-workload",
            Self::TargetPortMissing => "target-port-missing",
            Self::MixedBackends => "mixed-backends",
            Self::CaInvalid => "ca-invalid",
            Self::CaExpiring => "ca-expiring",
            Self::Unreachable => "unreachable",
            Self::TlsMismatch => "tls-mismatch",
            Self::SelfDeadlock => "self-deadlock",
            Self::BlocksSystem => "blocks-system",
        }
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
        let found = Self::ALL.into_iter().find(|check| check.id() == id);
        found.ok_or_else(|| format!("there is no such check; the checks are {}", Self::ALL.map(Self::id).join(", ")))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Warning,
    Error,
}

impl Severity {
    pub fn id(self) -> &'static str {
        match self {
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

/// Which reference a finding is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject {
    pub kind: Kind,
    pub name: String,
    pub webhook: Option<String>,
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, text::printable(&self.name))?;
        match &self.webhook {
            Some(webhook) => write!(f, ", webhook {}", text::printable(webhook)),
            None => Ok(()),
        }
    }
}

/// `cause`, `effect` and `advice` are printable already: whoever builds them passes outside text through [`text`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub check: Check,
    pub severity: Severity,
    pub subject: Subject,
    pub backend: Backend,
    pub fails_open: bool,
    /// Since when it holds, where the facts tell.
    pub since: Option<Timestamp>,
    /// A clause: "Service shop/hook does not exist".
    pub cause: String,
    /// A clause that follows "so".
    pub effect: String,
    /// Whole sentences.
    pub advice: String,
}

impl Finding {
    /// A finding that keeps the reference from working: an error, unless its webhook fails open.
    pub fn new(
        check: Check,
        referrer: &Referrer,
        reference: &Reference,
        cause: impl Into<String>,
        advice: impl Into<String>,
    ) -> Self {
        let effect = match referrer.kind {
            Kind::Crd => "its objects cannot be converted between versions",
            Kind::ApiService => "its API is unavailable and no namespace can be deleted",
            _ if reference.fails_open => "the requests that it matches skip it",
            _ => "the requests that it matches fail",
        };
        Self {
            check,
            severity: if reference.fails_open { Severity::Warning } else { Severity::Error },
            subject: referrer.subject(reference),
            backend: reference.backend.clone(),
            fails_open: reference.fails_open,
            since: None,
            cause: cause.into(),
            effect: effect.into(),
            advice: advice.into(),
        }
    }

    /// Turns it into a warning of what may happen, for a reference that can still work.
    pub fn risk(self, effect: &str) -> Self {
        Self { severity: Severity::Warning, effect: effect.into(), ..self }
    }
}

/// The one-line message. The policy gate builds the same words in CEL.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { check, subject, cause, effect, advice, .. } = self;
        write!(f, "{check}: {subject}: {cause}, so {effect}. {advice}")
    }
}

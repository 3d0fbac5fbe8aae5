//! The modes, and the rest of the server's configuration that decides a verdict.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::{Allowance, DEFAULT_INSTALLERS, Exemption};
use crate::judge::{Check, Clock, ServiceName};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    Audit,
    Warn,
    Enforce,
    Strict,
}

impl Mode {
    pub fn id(self) -> &'static str {
        self.into()
    }
}

/// Ordered from the mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Off,
    Audit,
    Warn,
    Deny,
}

impl Action {
    pub fn id(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug)]
pub struct Rules {
    pub mode: Mode,
    pub overrides: BTreeMap<Check, Action>,
    pub grace: SignedDuration,
    /// Field managers; one that ends in `*` is a prefix.
    pub installers: Vec<String>,
    /// The allowances that are turned off.
    pub without: BTreeSet<Allowance>,
    /// Those that do not end.
    pub exemptions: Vec<Exemption>,
    /// If there are any, only a reference to a Service in one of these namespaces is rejected.
    pub enforce_only: BTreeSet<String>,
    pub notices: bool,
    /// What a suggested command needs to find this installation, each flag with a space in front.
    pub command_flags: String,
}

impl Rules {
    /// With every other setting at its default.
    pub fn new(mode: Mode) -> Self {
        Self {
            mode,
            overrides: BTreeMap::new(),
            grace: Clock::DEFAULT_GRACE,
            installers: DEFAULT_INSTALLERS.split(',').map(Into::into).collect(),
            without: BTreeSet::new(),
            exemptions: Vec::new(),
            enforce_only: BTreeSet::new(),
            notices: true,
            command_flags: String::new(),
        }
    }

    /// What a finding of `check` gets when no allowance applies.
    pub fn action(&self, check: Check) -> Action {
        self.action_in(self.mode, check)
    }

    pub(super) fn action_in(&self, mode: Mode, check: Check) -> Action {
        self.overrides.get(&check).copied().unwrap_or(match mode {
            Mode::Audit => Action::Audit,
            // Healthy upgrades and uninstalls change the backend first.
            Mode::Enforce | Mode::Strict if !matches!(check, Check::ServiceInUse | Check::BreaksReference) => {
                Action::Deny
            }
            _ => Action::Warn,
        })
    }

    /// By an exemption of the configuration's, or one of those `added` by `undangle allow`.
    pub fn exempts(&self, service: &ServiceName, added: &[Exemption], at: Timestamp) -> bool {
        self.exemptions
            .iter()
            .chain(added)
            .any(|exemption| exemption.service.covers(service) && exemption.is_in_force(at))
    }

    pub(super) fn enforces_in(&self, namespace: &str) -> bool {
        self.enforce_only.is_empty() || self.enforce_only.contains(namespace)
    }
}

//! From a finding to a verdict.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::{Allowance, Check, Facts, Finding, Write};

/// The field managers of Helm, Flux, Argo CD and OLM, which all send CRDs before Services.
pub const DEFAULT_INSTALLERS: &str = "helm,terraform-provider-helm*,helm-controller,kustomize-controller,\
    argocd-controller,argocd-application-controller,catalog,olm,operator-controller";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Only record findings
    Audit,
    /// Record findings, and show them to the writer
    Warn,
    /// Reject, unless an allowance applies
    Enforce,
    /// Reject, with the fewest allowances
    Strict,
}

impl Mode {
    pub fn id(self) -> &'static str {
        match self {
            Self::Audit => "audit",
            Self::Warn => "warn",
            Self::Enforce => "enforce",
            Self::Strict => "strict",
        }
    }
}

/// Ordered from the mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Off,
    Audit,
    Warn,
    Deny,
}

impl Action {
    pub fn id(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Audit => "audit",
            Self::Warn => "warn",
            Self::Deny => "deny",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Rules {
    pub mode: Mode,
    pub overrides: BTreeMap<Check, Action>,
    pub grace: SignedDuration,
    /// Field managers; one that ends in `*` is a prefix.
    pub installers: Vec<String>,
}

impl Rules {
    /// What a finding of `check` gets when no allowance applies.
    pub fn action(&self, check: Check) -> Action {
        self.action_in(self.mode, check)
    }

    fn action_in(&self, mode: Mode, check: Check) -> Action {
        self.overrides.get(&check).copied().unwrap_or(match mode {
            Mode::Audit => Action::Audit,
            // Healthy uninstalls delete the Service first.
            Mode::Enforce | Mode::Strict if check != Check::ServiceInUse => Action::Deny,
            _ => Action::Warn,
        })
    }

    pub(super) fn is_installer(&self, manager: &str) -> bool {
        self.installers.iter().any(|installer| match installer.strip_suffix('*') {
            Some(prefix) => manager.starts_with(prefix),
            None => manager == installer,
        })
    }

    /// `None` if the check is switched off.
    pub fn verdict(&self, finding: Finding, write: &Write, facts: &Facts) -> Option<Verdict> {
        let action = Some(self.action(finding.check)).filter(|&action| action != Action::Off)?;
        let allowance = |strict| Allowance::find(&finding, write, facts, self, strict);
        let would_reject = self.action_in(Mode::Enforce, finding.check) == Action::Deny && allowance(false).is_none();
        let allowance = allowance(self.mode == Mode::Strict)
            .filter(|&allowance| allowance != Allowance::DryRun || action == Action::Deny);
        let action = if allowance.is_some() { action.min(Action::Warn) } else { action };
        Some(Verdict { finding, action, allowance, would_reject, others: 0 })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub finding: Finding,
    pub action: Action,
    pub allowance: Option<Allowance>,
    /// Whether `enforce` rejects this write, whatever the mode is now.
    pub would_reject: bool,
    /// How many more references it stands for.
    pub others: usize,
}

impl Verdict {
    /// Twenty webhooks on one dead Service make one message. Keeps the first of each group, in order.
    pub fn grouped(verdicts: Vec<Self>) -> Vec<Self> {
        let mut places = std::collections::HashMap::new();
        let mut groups: Vec<Self> = Vec::new();
        for verdict in verdicts {
            let key = (verdict.finding.backend.clone(), verdict.action, verdict.allowance);
            let place = *places.entry(key).or_insert(groups.len());
            match groups.get_mut(place) {
                Some(group) => group.others += 1,
                None => groups.push(verdict),
            }
        }
        groups
    }

    /// What the writer reads. The policy gate builds the same words in CEL.
    pub fn message(&self) -> String {
        let mut message = self.finding.to_string();
        if self.others > 0 {
            message += &format!(" The same holds for {} more.", self.others);
        }
        let can_be_a_race = matches!(self.finding.check, Check::ServiceMissing | Check::PortMissing);
        match self.allowance {
            Some(Allowance::DryRun) => message + " Allowance: dry-run. As things stand, the write would be rejected.",
            Some(Allowance::Unconfirmed) => message + " Allowance: unconfirmed. This may be out of date.",
            Some(allowance) => format!("{message} Allowance: {}.", allowance.id()),
            None if self.action == Action::Deny && can_be_a_race => {
                message + " If the Service comes later in this file or changed moments ago, applying again will pass."
            }
            None => message,
        }
    }
}

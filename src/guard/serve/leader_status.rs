//! What the leader says of itself on the Lease, where `undangle status` reads it even if no gate answers.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use serde::{Deserialize, Serialize};

use crate::judge::{Allowance, Exemption, Mode, SelfRepairKind};

const ANNOTATION: &str = "undangle.dev/standing";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Gates {
    /// The webhook and the policy
    Both,
    /// Only the webhook, for Kubernetes before 1.30
    Webhook,
    /// Only the continuous audit: nothing in the write path
    None,
}

impl Gates {
    pub fn webhook(self) -> bool {
        self != Self::None
    }

    pub fn policy(self) -> bool {
        self == Self::Both
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LeaderStatus {
    pub version: String,
    pub mode: Mode,
    pub gates: Gates,
    /// It needs the webhook configuration of `breaks-reference`.
    #[serde(default)]
    pub backends: bool,
    /// It needs the ConfigMap of `undangle report`.
    #[serde(default)]
    pub report: bool,
    #[serde(default)]
    pub self_repair: Vec<SelfRepairKind>,
    /// How many objects self-repair leaves alone or fails to repair.
    #[serde(default)]
    pub self_repair_stopped: usize,
    /// Why it cannot write Events.
    pub events_error: Option<String>,
    pub certificate_expires: Option<Timestamp>,
    pub exemptions: Vec<Exemption>,
    pub enforce_only: Vec<String>,
    pub without_allowances: Vec<String>,
}

impl LeaderStatus {
    pub fn honours_exemptions(&self) -> bool {
        !self.without_allowances.iter().any(|id| id == Allowance::Exempt.id())
    }

    pub fn annotations(&self) -> BTreeMap<String, String> {
        [(ANNOTATION.to_owned(), serde_json::to_string(self).expect("it holds only strings"))].into()
    }

    pub fn of(lease: &Lease) -> Option<Self> {
        serde_json::from_str(lease.metadata.annotations.as_ref()?.get(ANNOTATION)?).ok()
    }
}

//! What self-repair may do to an object, and what it has done.

use std::collections::BTreeSet;
use std::fmt;

use super::own_pods::OWN_PODS_CONDITION;
use super::reference::{Kind, Referrer, Subject};

pub const SELF_REPAIR_ANNOTATION: &str = "undangle.dev/self-repair";

/// A value of `--self-repair`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
    strum::IntoStaticStr,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SelfRepairKind {
    Orphans,
    Deadlocks,
}

impl SelfRepairKind {
    pub fn id(self) -> &'static str {
        self.into()
    }
}

/// What an object's [`SELF_REPAIR_ANNOTATION`] says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Consent {
    #[default]
    Unstated,
    On,
    Off,
}

impl Consent {
    /// A value such as "false" or "no" is surely not meant to allow anything.
    pub fn parse(annotation: Option<&str>) -> Self {
        match annotation {
            None => Self::Unstated,
            Some("on") => Self::On,
            Some(_) => Self::Off,
        }
    }
}

/// What an object itself says about self-repair.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SelfRepairState {
    pub consent: Consent,
    /// The webhooks that self-repair has set to `Ignore`. Their owner may have set `Fail` again since.
    pub recorded: BTreeSet<String>,
}

/// A change of self-repair that still holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SelfRepaired {
    pub subject: Subject,
    pub change: SelfRepairChange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SelfRepairChange {
    SetToIgnore,
    SparesOwnPods,
    Deleted,
}

impl Referrer {
    pub fn self_repaired(&self) -> Vec<SelfRepaired> {
        let mut all = Vec::new();
        for reference in &self.references {
            let mut add = |change| all.push(SelfRepaired { subject: self.subject(reference), change });
            if reference.unblocked.as_ref().is_some_and(|it| it.self_repair) {
                add(SelfRepairChange::SetToIgnore);
            }
            if self.scope(reference).and_then(|it| it.own_pods.as_ref()).is_some_and(|it| it.self_repair) {
                add(SelfRepairChange::SparesOwnPods);
            }
        }
        all
    }
}

impl SelfRepaired {
    pub fn deleted(api_service: &str) -> Self {
        let subject = Subject { kind: Kind::ApiService, name: api_service.into(), webhook: None };
        Self { subject, change: SelfRepairChange::Deleted }
    }
}

impl fmt::Display for SelfRepaired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.subject)?;
        match self.change {
            SelfRepairChange::SetToIgnore => f.write_str("set to Ignore until its backend is back"),
            SelfRepairChange::SparesOwnPods => write!(f, "has {OWN_PODS_CONDITION}, so that no deadlock can form"),
            SelfRepairChange::Deleted => f.write_str("deleted, with a backup for `undangle restore`"),
        }
    }
}

impl serde::Serialize for SelfRepaired {
    fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        let Subject { kind, name, webhook } = &self.subject;
        serde_json::json!({"kind": kind, "name": name, "webhook": webhook, "change": self.change}).serialize(output)
    }
}

//! What self-repair has done to an object.

use std::fmt;

use super::own_pods::OWN_PODS_CONDITION;
use super::reference::{Kind, Referrer, Subject};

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

//! What self-repair may do to an object.

use std::collections::BTreeSet;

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

//! A suggested command, as data. `crate::render` quotes it, and adds the flags that choose the cluster.

use jiff::SignedDuration;
use strum::IntoStaticStr;

use crate::judge::model::ReferrerName;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Command {
    /// `undangle fix`. With no object named, it plans for all.
    Fix(Vec<ReferrerName>, Vec<FixFlag>),
    Run(Program, Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Program {
    Undangle,
    Kubectl,
    Helm,
    Flux,
    ArgoCd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FixFlag {
    Retarget,
    IgnoreNearMisses,
    Unblock,
    DropConversion,
    Grace(SignedDuration),
}

impl Program {
    pub fn with(self, arguments: &[&str]) -> Command {
        Command::Run(self, arguments.iter().map(|&argument| argument.into()).collect())
    }
}

//! What is done about a finding in a write. The policy gate's CEL mirrors this folder, words included.

mod allowance;
mod exemption;
mod installer;
mod message;
mod mode;
#[cfg(test)]
mod tests;
mod verdict;
mod write;

pub use allowance::{Allowance, RESTORE_MANAGER};
pub use exemption::{Exemption, ServicePattern};
pub use installer::{
    CLUSTER_CONTROLLERS, DEFAULT_INSTALLERS, ORDERED_INSTALLERS, UNATTENDED_INSTALLERS, is_cluster_controller,
    is_manual_edit, is_unattended, only_applies_manifests,
};
pub use mode::{Action, Mode, Rules};
pub use verdict::{Remark, Shown, Verdict};
pub use write::{Origin, Write};

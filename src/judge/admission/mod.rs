//! What is done about a finding in a write. The policy gate's CEL mirrors this folder, words included.

mod allowance;
mod backend_write;
mod exemption;
mod installer;
mod message;
mod mode;
#[cfg(test)]
mod tests;
mod verdict;
mod write;

pub use allowance::{Allowance, RESTORE_MANAGER};
pub use backend_write::{
    BackendWrite, CLUSTER_CONTROLLERS, ReadyPod, ServingPods, WorkloadEdit, is_cluster_controller,
};
pub use exemption::{Exemption, ServicePattern};
pub use installer::{DEFAULT_INSTALLERS, ORDERED_INSTALLERS, UNATTENDED_INSTALLERS, is_manual_edit};
pub use mode::{Action, Mode, Rules};
pub use verdict::{Remark, Shown, Verdict};
pub use write::{Origin, Write};

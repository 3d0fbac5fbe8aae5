//! The server that runs in the cluster, and the commands that talk to it: `status`, `allow` and `report`.

pub mod allow;
pub mod audit;
mod budget;
mod canary;
mod configuration;
mod exemptions;
pub mod index;
mod install;
mod lease;
pub mod metrics;
mod own_object;
mod reconcile;
pub mod report;
mod self_repair;
pub mod serve;
pub mod status;
pub mod tls;
pub mod webhook;

pub use budget::Budget;
pub use canary::CANARY_WARNING;
pub use configuration::Configuration;
pub use exemptions::StoredExemptions;
pub use install::Install;
pub use lease::{Candidate, Leadership, is_held};
use own_object::OwnObject;

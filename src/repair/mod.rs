//! Repairs that can be undone: the plan, the backup, the writes, and the recovery that follows them.

mod apply;
mod backup;
mod custom_resources;
mod decision;
mod edit;
mod marks;
mod owners;
mod plan;
mod recovery;
mod restore;
mod snapshot;
mod undo;

pub use apply::Outcome;
pub use backup::{Backup, Change};
pub use custom_resources::CustomResources;
pub use decision::{Case, Decision, Policy};
pub use plan::{Item, Plan};
pub use recovery::{Event, Recovery};
pub use restore::{Restoration, Restored, Source};
pub use snapshot::Snapshot;

/// How often a write is tried when another writer comes first.
const ATTEMPTS: usize = 5;
/// The field manager with which `fix` writes.
const FIX_MANAGER: &str = "undangle-fix";

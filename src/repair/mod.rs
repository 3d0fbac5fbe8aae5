//! Repairs that can be undone: the plan, the backup, and the writes.

mod apply;
mod backup;
mod custom_resources;
mod edit;
mod plan;
mod restore;
mod snapshot;

pub use apply::Outcome;
pub use backup::{Backup, Change};
pub use custom_resources::CustomResources;
pub use plan::{Case, Decision, Item, Plan, Policy};
pub use restore::{Restored, examine_backup, restore};
pub use snapshot::Snapshot;

/// How often a write is tried when another writer comes first.
const ATTEMPTS: usize = 5;

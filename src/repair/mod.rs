//! Repairs that can be undone: the plan, the backup, the writes, and the recovery that follows them.

mod apply;
pub mod automatic;
mod backup;
mod custom_resources;
mod decision;
mod edit;
mod item;
mod marks;
mod owners;
mod plan;
mod recovery;
mod restore;
mod snapshot;
mod stored_backups;
mod undo;

pub use apply::Outcome;
pub use backup::{Backup, Change};
pub use custom_resources::CustomResources;
pub use decision::{Case, Decision, Policy};
pub use item::Item;
pub use plan::Plan;
pub use recovery::{Event, Recovery};
pub use restore::{Restoration, Restored, Source};
pub use snapshot::Snapshot;
pub use stored_backups::StoredBackups;

/// How often a write is tried when another writer comes first.
const ATTEMPTS: usize = 5;

/// Who makes an edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Author {
    Fix,
    SelfRepair,
}

impl Author {
    fn field_manager(self) -> &'static str {
        match self {
            Self::Fix => "undangle-fix",
            Self::SelfRepair => "undangle-self-repair",
        }
    }
}

//! Repairs that can be undone: what to do about each broken reference, the backup, and the writes.

mod apply;
mod backup;
mod case;
mod edit;
mod plan;
mod restore;
mod snapshot;
mod view;

pub use apply::{Applied, apply, errors_left, put_back_by};
pub use backup::{Backup, Change, cluster_id};
pub use case::{Case, Consent, Repair};
pub use edit::Edit;
pub use plan::{Item, Plan, Policy};
pub use restore::{Restored, restore};
pub use snapshot::Snapshot;

/// How often a write is tried when another writer comes first.
const ATTEMPTS: usize = 5;

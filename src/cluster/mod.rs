//! Talking to a cluster: requests, watches and live reads.

mod api;
mod budget;
mod cache;
mod canary;
mod collection;
mod exemptions;
mod handshake;
mod install;
mod kubeconfig;
mod lease;
mod live;
mod probe;
mod retry;
mod single;
mod watch;

pub use api::{Api, Error, MANAGER, Page, Writing};
pub use budget::Budget;
pub use cache::{Cache, Changed, Health, Held, Key, Rewritten, Synced, Table, View};
pub use canary::CANARY_WARNING;
pub use collection::Collection;
pub use exemptions::StoredExemptions;
pub use handshake::{Presented, Server, crypto};
pub use install::Install;
pub use lease::{Candidate, Leadership, is_held};
pub use probe::Reply;
pub use single::Single;
pub use watch::{Change, Only};

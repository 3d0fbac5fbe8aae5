//! The `BackendIndex` objects in which the policy gate looks Services up.
//!
//! Any replica [pre-registers](IndexWriter) a Service before it exists. The leader [publishes](Publisher) what the
//! watches show, and alone removes anything. `docs/contributing/architecture.md` describes the format.

mod additions;
mod behind;
mod entry;
mod exemptions;
mod layout;
mod listing;
mod mirror;
mod pace;
mod pending;
mod plan;
mod publish;
mod shard;
mod writer;

pub use behind::WriteMonitor;
pub use entry::MAX_PORTS;
pub use exemptions::ExemptionsReconciler;
pub use mirror::Mirror;
pub use pending::PreRegistration;
pub use plan::Heartbeat;
pub use publish::Publisher;
pub use shard::{Range, Settings, Shard, ShardState, Spec, Status, Summary};
pub use writer::IndexWriter;

/// A short name for `parts` that stays the same from one release to the next.
pub fn digest(parts: &[&str]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, parts.join("\0").as_bytes());
    format!("{:016x}", u64::from_be_bytes(*digest.as_ref().first_chunk().expect("SHA-256 has 32 bytes")))
}

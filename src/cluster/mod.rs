//! The Kubernetes client: requests, watches and probes.

mod api;
mod clock;
mod collection;
mod discovery;
mod handshake;
mod kubeconfig;
mod meta;
mod metrics;
mod probe;
mod retry;
mod store;
mod synced;
mod versions;
mod watch;

pub use api::{Api, Error, MANAGER, Page, Writing};
pub use collection::Collection;
pub use discovery::{Discovery, Resource};
pub use handshake::{Server, crypto};
pub use meta::{CANARY_ANNOTATION, IGNORE_ANNOTATION, Meta, Object, Owner, Plain, nullable};
pub use metrics::{CallCounters, CallStats, Latency, Reading};
pub use probe::{ProbeKind, UNREACHED};
pub use store::Store;
pub use synced::{Folded, Health, Synced, Table};
pub use watch::{Change, Only};

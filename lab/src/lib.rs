//! A throwaway real control plane for the tests, the benchmarks and the demo.
//!
//! Every call blocks, and panics with the reason when the lab cannot do its part.
//! `docs/contributing/development.md` has the tour.

mod backend;
mod charts;
mod client;
mod cluster;
mod command;
mod control_plane;
mod corpus;
mod deployments;
mod fixtures;
mod generated;
mod http;
mod image;
mod listener;
mod network;
mod node;

pub mod objects;
mod pki;
mod process;
mod programs;
mod proxy;
mod release;
mod running_pods;
mod shared;
mod site;
mod wait;

use std::path::{Path, PathBuf};

pub use backend::{Backend, Behavior};
pub use charts::ChartServer;
pub use client::{Client, Patch, TlsStream};
pub use cluster::{AuditLog, Cluster};
pub use command::{Output, Run};
pub use control_plane::ClusterOptions;
pub use corpus::{Corpus, Installer, Manifest};
pub use generated::assert_generated;
pub use http::Response;
pub use image::Image;
pub use node::{Metrics, Node, NodeOptions, Replica};

pub use objects::{Kind, Target};
pub use pki::{Authority, KeyPair, days_from_now};
pub use process::{Daemon, Signal};
pub use programs::{Kubernetes, Program};
pub use proxy::{Egress, Proxy};
pub use release::{Release, cargo};
pub use running_pods::{BAD_IMAGE, RunningPods};
pub use shared::{Round, SharedCluster, Turn};
pub use wait::{wait_for, wait_until, wait_within};

/// A path in this repository, such as `deploy/enforce`.
pub fn repository(path: impl AsRef<Path>) -> PathBuf {
    let lab = Path::new(env!("CARGO_MANIFEST_DIR"));
    lab.parent().expect("lab is in the workspace").join(path)
}

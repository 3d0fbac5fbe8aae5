//! A throwaway real control plane for the tests, the benchmarks and the demo.
//!
//! Every call blocks, and panics with the reason when the lab cannot do its part.
//! `docs/development.md` has the tour.

mod backend;
mod client;
mod cluster;
mod command;
mod control_plane;
mod fixtures;
mod http;
mod image;
mod listener;
mod network;
mod node;

pub mod objects;
mod pki;
mod process;
mod programs;
mod site;
mod wait;

use std::io::{Write, stderr};
use std::path::{Path, PathBuf};

pub use backend::Backend;
pub use client::{Client, Patch, TlsStream};
pub use cluster::{Cluster, ClusterOptions};
pub use command::{Output, Run};
pub use http::Response;
pub use image::Image;
pub use node::{Metrics, Node, NodeOptions, Replica};

pub use objects::{Kind, Target};
pub use pki::{Authority, KeyPair, days_from_now};
pub use process::{Daemon, Signal};
pub use programs::{Kubernetes, Program};
pub use wait::{wait_for, wait_until, wait_within};

/// A path in this repository, such as `deploy/enforce`.
pub fn repository(path: impl AsRef<Path>) -> PathBuf {
    let lab = Path::new(env!("CARGO_MANIFEST_DIR"));
    lab.parent().expect("lab is in the workspace").join(path)
}

/// The folder of other projects' real manifests. Where it is absent, says that what needs it is skipped.
pub fn corpus() -> Option<PathBuf> {
    let folder = repository("../shared/corpus");
    if !folder.exists() {
        // Straight to the stream, since the harness hides what a passing test prints.
        stderr().write_all(b"skipped: the corpus is absent\n").expect("stderr is open");
        return None;
    }
    Some(folder)
}

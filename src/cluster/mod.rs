//! Talking to a cluster: requests, watches and live reads.

mod api;
mod collection;
mod handshake;
mod install;
mod live;
mod probe;
mod watch;

pub use api::{Api, Error, MANAGER, Writing};
pub use collection::Collection;
pub use handshake::{Presented, Server};
pub use install::Install;
pub use probe::Reply;
pub use watch::{Change, Only};

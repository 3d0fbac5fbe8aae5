//! Talking to a cluster: requests, watches and live reads.

mod api;
mod collection;
mod install;
mod live;
mod watch;

pub use api::{Api, Error, MANAGER, Writing};
pub use collection::Collection;
pub use install::Install;
pub use watch::{Change, Only};

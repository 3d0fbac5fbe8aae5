//! Talking to a cluster: requests, watches and live reads.

mod api;
mod collection;
mod live;

pub use api::{Api, Error, MANAGER, Writing};
pub use collection::Collection;

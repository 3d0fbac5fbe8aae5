//! The three sources of evidence: [`files`], a [`live`] reading of a cluster, and the server's watch [`cache`].

pub mod cache;
pub mod files;
pub mod live;
pub mod objects;

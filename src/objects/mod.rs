//! Kubernetes objects to references and facts.
//!
//! These types name only the fields that undangle reads, so that serde skips the rest unbuilt. They read JSON from
//! the API server and YAML from files alike.

mod holder;
mod installation;
mod meta;
mod scope;
mod service;
mod workload;

pub use holder::HolderObject;
pub use meta::{CANARY_ANNOTATION, IGNORE_ANNOTATION, Meta, Object, Owner, Plain, time_if_any};
pub use scope::ScopesObject;
pub use service::{ServiceObject, Slice, SliceObject};
pub use workload::{Labelled, LabelledMeta, WorkloadObject};

use serde::{Deserialize, Deserializer};

/// Go, and so Kubernetes, reads `null` as the zero value.
pub fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

//! Tests on a real control plane.

#[macro_use]
mod shared;

mod causes;
mod client;
mod guard;
mod image;
mod impact;
mod incidents;
mod install;
mod lab;
mod limits;
mod lint;
mod lint_changes;
mod list;
mod operators;
mod raw_request;
mod recovery;
mod relay;
mod repair;
mod roles;
mod scan;
mod self_repair;
mod snapshots;
mod states;
mod tls;
#[path = "../support/transcript.rs"]
mod transcript;
mod upgrade;
mod wait;
mod why;

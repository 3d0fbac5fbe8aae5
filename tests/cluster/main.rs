//! Tests on a real control plane.

mod client;
mod guard;
mod image;
mod incidents;
mod install;
mod lab;
mod limits;
mod lint;
mod operators;
mod raw_request;
mod repair;
mod scan;
mod tls;
mod upgrade;
mod wait;
mod why;

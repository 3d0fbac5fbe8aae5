//! Tests on a real control plane.

mod guard;
mod image;
mod install;
mod incidents;
mod lab;
mod limits;
mod lint;
mod repair;
mod scan;
mod tls;
mod wait;
mod why;

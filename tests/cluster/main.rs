//! Tests on a real control plane.

mod guard;
mod image;
mod install;
mod lab;
mod limits;
mod lint;
mod scan;
mod tls;
mod wait;

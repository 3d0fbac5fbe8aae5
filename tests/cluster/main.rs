//! Tests on a real control plane.

mod guard;
mod image;
mod lab;
mod lint;
mod scan;
mod wait;

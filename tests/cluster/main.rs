//! Tests on a real control plane.

mod image;
mod lab;

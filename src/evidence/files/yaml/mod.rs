//! YAML and JSON text to trees that know their places. It knows nothing of Kubernetes.

pub mod de;
pub mod documents;
pub mod json;
pub mod mark;
pub mod tree;

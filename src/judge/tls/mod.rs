//! Certificates, judged as the API server judges them.

pub mod bundle;
pub mod chain;

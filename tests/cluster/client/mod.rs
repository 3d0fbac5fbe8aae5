//! How undangle finds the API server, and what it does when that refuses requests.

mod kubeconfig;
pub mod proxy;
mod reads;
mod watches;

const BIN: &str = env!("CARGO_BIN_EXE_undangle");

//! Faults from real outages: each is provoked on the API server, and must get its true cause.

mod calls;
mod control_plane;
mod counters;
pub mod expect;
pub mod fault;
pub mod hook;
mod parameters;
mod pasted;
mod pods;
mod property;
mod routes;
mod urls;
mod words;

use lab::{Cluster, ClusterOptions, Egress, Kubernetes};

#[test]
fn a_dead_tunnel_is_one_cause() {
    control_plane::a_tunnel(&Cluster::start_with(ClusterOptions { egress: Egress::Selector, ..Default::default() }));
}

/// A policy calls no backend, so the one that needs an API server with its own flags is here too.
#[test]
fn a_proxy_is_one_cause() {
    let mut options = ClusterOptions { egress: Egress::Environment, ..Default::default() };
    let has_mutating_policies = options.kubernetes == Kubernetes::V1_34;
    if has_mutating_policies {
        options.api_server_flags = vec![
            "--feature-gates=MutatingAdmissionPolicy=true".into(),
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true".into(),
        ];
    }
    let cluster = Cluster::start_with(options);
    control_plane::a_proxy_and_an_overlay(&cluster);
    if has_mutating_policies {
        parameters::of_a_mutating_policy(&cluster);
    }
}

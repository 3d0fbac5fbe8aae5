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

use crate::repair::support::side_by_side;

#[test]
fn each_fault_gets_its_true_cause() {
    let scenarios = [calls::SCENARIOS, routes::SCENARIOS, pods::SCENARIOS, parameters::SCENARIOS, urls::SCENARIOS];
    side_by_side(&Cluster::start(), &scenarios.concat());
}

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

/// By themselves, because a line that names no backend makes `why` call all of them.
#[test]
fn a_pasted_error_is_not_taken_for_more_than_it_says() {
    side_by_side(&Cluster::start(), pasted::SCENARIOS);
}

/// By themselves, because a conversion that fails holds up the deletion of any namespace.
#[test]
fn the_api_servers_counts_are_evidence() {
    side_by_side(&Cluster::start(), counters::SCENARIOS);
}

/// By itself, because an APIService that fails breaks discovery.
#[test]
fn every_pod_of_an_aggregated_api_must_work() {
    routes::an_api_with_one_bad_pod(&Cluster::start());
}

/// The scenarios that break discovery or a conversion are here too. They need no route to a pod, and would hold up
/// the namespace that the other test deletes.
#[test]
fn faults_that_need_no_route_to_a_pod_get_theirs() {
    let cluster = Cluster::start_with(ClusterOptions { aggregator_routing: false, ..ClusterOptions::default() });
    let others = [routes::a_headless_service, routes::a_cluster_ip_that_is_not_routed, urls::a_url_names_a_service];
    side_by_side(&cluster, &[words::SCENARIOS, &others].concat());
}

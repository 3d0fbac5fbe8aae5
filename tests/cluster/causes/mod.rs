//! Faults from real outages: each is provoked on the API server, and must get its true cause.

mod calls;
mod counters;
pub mod expect;
pub mod fault;
pub mod hook;
mod parameters;
mod pods;
mod property;
mod routes;
mod urls;
mod words;

use lab::{Cluster, ClusterOptions};

use crate::repair::support::side_by_side;

#[test]
fn each_fault_gets_its_true_cause() {
    let scenarios = [calls::SCENARIOS, routes::SCENARIOS, pods::SCENARIOS, parameters::SCENARIOS, urls::SCENARIOS];
    side_by_side(&Cluster::start(), &scenarios.concat());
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

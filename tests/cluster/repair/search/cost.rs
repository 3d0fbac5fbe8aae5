//! The requests of a search grow with the leftovers and with the kinds, and not with their product.

use super::*;
use crate::causes::expect::names;
use crate::client::proxy::Proxy;

scenarios!(shared_search:
    // It counts the requests for each custom kind, so it goes before the others add theirs.
    First [each_custom_kind_is_listed_once_in_a_run]
);

fn each_custom_kind_is_listed_once_in_a_run(cluster: &Cluster) {
    for id in ["unused", "occupied"] {
        custom_kind(cluster, id);
    }
    let gone = ["alder", "birch", "cedar"].map(|id| leftover(cluster, id));
    let down = leftover_with_service(cluster, "occupied");
    create(cluster, &custom_workload("occupied", "v1", "parked"));

    let proxy = Proxy::start(cluster, cluster.kubeconfig());
    names(is_kept(cluster, &down, fix_as(cluster, &proxy.kubeconfig, "")).exits(1), &["Widget occupied/parked"]);
    assert!(gone.iter().all(|configuration| stored(cluster, configuration).is_none()));
    let requests = |start: &str| proxy.requests(|request| request.path.starts_with(start)).len();
    assert_eq!(requests("/apis/unused.lab.test/"), 1);
    assert_eq!(
        requests("/apis/occupied.lab.test/"),
        2,
        "once to find its namespaces, and once in the one that matters"
    );
    // The Deployments are listed once more, for those that back off.
    assert_eq!(["/api/v1/services?", "/apis/apps/v1/deployments?"].map(requests), [1, 2]);
    assert_eq!(proxy.requests(|request| request.path == "/apis").len(), 1);
}

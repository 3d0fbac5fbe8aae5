//! Kinds whose own backend is dead, or that go while the search runs.

use lab::objects::{collection, path, widget};
use lab::{Authority, Patch};

use super::*;
use crate::causes::expect::names;
use crate::client::proxy::{Action, Proxy};

scenarios!(shared_search:
    Main [a_dead_conversion_is_not_called, a_dead_aggregated_api_is_no_missing_read, a_deleted_crd_is_no_missing_read]
);

fn a_dead_conversion_is_not_called(cluster: &Cluster) {
    let id = "archived";
    let configuration = leftover_with_service(cluster, id);
    let crd = create(cluster, &Kind::Crd.object(id, &target("converter")));
    wait_discovered(cluster, "archived.lab.test");
    create(cluster, &widget(id, "v1", id, "bystander"));
    let workload = create(cluster, &custom_workload(id, "v1", "parked"));
    let list = |version| cluster.client().with_query("limit=500").get(&collection(&widget(id, version, id, "")));
    wait_refused("conversion webhook for", || list("v2"));

    let proxy = Proxy::start(cluster, cluster.kubeconfig());
    let kept = is_kept(cluster, &configuration, fix_as(cluster, &proxy.kubeconfig, "vwc/archived"));
    names(kept.exits(1), &["Widget archived/parked"]);
    let preferred = proxy.requests(|request| request.path.starts_with("/apis/archived.lab.test/v2/"));
    assert!(preferred.is_empty(), "{preferred:?}");

    // With objects stored in both versions, neither can be listed whole.
    cluster.client().delete(&path(&workload)).success();
    let storage = |index, on| json!({"op": "replace", "path": format!("/spec/versions/{index}/storage"), "value": on});
    cluster.client().patch(&path(&crd), Patch::Json, &json!([storage(0, false), storage(1, true)])).success();
    let workload = create(cluster, &custom_workload(id, "v2", "newer"));
    wait_refused("conversion webhook for", || list("v1"));
    names(is_kept(cluster, &configuration, fix(cluster, "vwc/archived")).exits(1), &["Widget archived/newer"]);

    cluster.client().delete(&path(&workload)).success();
    is_removed(cluster, &configuration, fix(cluster, "vwc/archived"));
}

/// Discovery can list the kinds of a dead API for another minute. The proxy makes that minute last.
fn a_dead_aggregated_api_is_no_missing_read(cluster: &Cluster) {
    let backend = cluster.backend(&Target::new("aggregated", "server"));
    let api = create(cluster, &Kind::ApiService.object("storing", &backend.target));
    wait_discovered(cluster, "storing.api.lab.test");
    let list = || cluster.client().get("/apis/storing.api.lab.test/v1/namespaces/default/records");
    let proxy = Proxy::start(cluster, cluster.kubeconfig());
    let while_it_worked = discovery(cluster).body;
    let lists_while_removing = |id: &str| {
        let groups = while_it_worked.clone();
        proxy.set_rule(move |it| if it.path == "/apis" { Action::Answer(200, groups.clone()) } else { Action::Pass });
        is_removed(cluster, &leftover(cluster, id), fix_as(cluster, &proxy.kubeconfig, &format!("vwc/{id}")));
        proxy.requests(|request| request.path.contains("/records")).len()
    };
    assert_eq!(lists_while_removing("reachable"), 1);

    let foreign = json!({"spec": {"caBundle": Authority::default().bundle()}});
    cluster.client().patch(&path(&api), Patch::Merge, &foreign).success();
    wait_refused("error trying to reach service", list);
    assert_eq!(lists_while_removing("distrusted"), 1);

    cluster.set_ready(&backend.target, false);
    cluster.kubectl(&["wait", "--for=condition=Available=False", "apiservice/v1.storing.api.lab.test"]).success();
    assert_eq!(lists_while_removing("unavailable"), 0);
}

fn a_deleted_crd_is_no_missing_read(cluster: &Cluster) {
    custom_kind(cluster, "fleeting");
    let (configuration, proxy) = (leftover(cluster, "fleeting"), Proxy::start(cluster, cluster.kubeconfig()));
    let is_its_list = |path: &str| path.starts_with("/apis/fleeting.lab.test/");
    proxy.set_rule(
        move |request| if is_its_list(&request.path) { Action::Answer(404, json!({})) } else { Action::Pass },
    );
    is_kept(cluster, &configuration, fix_as(cluster, &proxy.kubeconfig, "vwc/fleeting")).exits(2);

    let (client, crd) = (cluster.client().clone(), path(&Kind::Crd.object("fleeting", &target("fleeting"))));
    proxy.set_rule(move |request| {
        if is_its_list(&request.path) {
            client.delete(&crd).success();
            wait_for("the kind to go", || client.get(&crd).status == 404 && client.get(&request.path).status == 404);
        }
        Action::Pass
    });
    is_removed(cluster, &configuration, fix_as(cluster, &proxy.kubeconfig, "vwc/fleeting"));
}

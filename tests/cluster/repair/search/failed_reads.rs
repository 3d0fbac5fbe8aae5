//! Lists that fail, are slow, or have more than one page.

use std::time::Duration;

use super::*;
use crate::causes::expect::{names, omits};
use crate::client::proxy::{Action, Proxy};

scenarios!(shared_search:
    Main [
        any_read_that_fails_stops_the_removal,
        a_list_that_is_throttled_or_hangs_stops_it_too,
        a_slow_list_is_waited_for,
        every_page_is_read,
        an_overloaded_api_server_is_not_sent_every_list,
        a_conversion_is_not_dropped_either,
        the_namespace_is_read_again_before_the_write,
        a_service_that_is_created_after_the_plan_stops_the_removal,
    ]
);

fn server_error() -> Action {
    Action::Answer(500, json!({"kind": "Status", "message": "etcd is down"}))
}

/// Treats the requests whose path starts so.
fn on(proxy: &Proxy, start: &str, action: fn() -> Action) {
    let start = start.to_owned();
    proxy.set_rule(move |request| if request.path.starts_with(&start) { action() } else { Action::Pass });
}

fn any_read_that_fails_stops_the_removal(cluster: &Cluster) {
    custom_kind(cluster, "flaky");
    let (configuration, proxy) = (leftover(cluster, "flaky"), Proxy::start(cluster, cluster.kubeconfig()));
    for (path, read) in [
        ("/api/v1/namespaces/flaky?", "get Namespace flaky"),
        ("/api/v1/namespaces/flaky/services?", "list services in flaky"),
        ("/api/v1/namespaces/flaky/pods?", "list pods in flaky"),
        ("/api/v1/namespaces/flaky/secrets?", "list secrets in flaky"),
        ("/apis/apps/v1/namespaces/flaky/statefulsets?", "list statefulsets in flaky"),
        ("/apis/batch/v1/namespaces/flaky/jobs?", "list jobs in flaky"),
        ("/api/v1/services?", "list services"),
        ("/apis/apps/v1/daemonsets?", "list daemonsets"),
        ("/apis?", "list the API's kinds"),
        ("/apis/flaky.lab.test/", "list widgets.flaky.lab.test in flaky"),
    ] {
        proxy.set_rule(
            move |request| {
                if format!("{}?", request.path).starts_with(path) { server_error() } else { Action::Pass }
            },
        );
        let fix = is_kept(cluster, &configuration, fix_as(cluster, &proxy.kubeconfig, "vwc/flaky")).exits(2);
        omits(names(fix, &[&format!("cannot {read}: etcd is down"), "--ignore-near-misses"]), "ClusterRole");
    }

    let run = |line: &str| command(cluster, line).env("KUBECONFIG", &proxy.kubeconfig).run().exits(1);
    for line in ["scan vwc/flaky --grace 0", "why vwc/flaky"] {
        names(run(line), &["is incomplete", "widgets.flaky.lab.test"]);
    }
    let forced = fix_as(cluster, &proxy.kubeconfig, "vwc/flaky --ignore-near-misses");
    is_removed(cluster, &configuration, forced);
}

fn a_list_that_is_throttled_or_hangs_stops_it_too(cluster: &Cluster) {
    custom_kind(cluster, "busy");
    let (configuration, proxy) = (leftover_with_service(cluster, "busy"), Proxy::start(cluster, cluster.kubeconfig()));
    create(cluster, &custom_workload("busy", "v1", "parked"));
    let faults: [(fn() -> Action, _); 2] =
        [(|| Action::Throttle(60), "Too many requests"), (|| Action::Hang, "did not answer")];
    for (action, error) in faults {
        on(&proxy, "/apis/busy.lab.test/", action);
        let fix = is_kept(cluster, &configuration, fix_as(cluster, &proxy.kubeconfig, "vwc/busy"));
        names(fix.exits(2), &["widgets.busy.lab.test", error]);
    }

    // Getting requests through again needs no proof.
    on(&proxy, "/apis/busy.lab.test/", server_error);
    fix_as(cluster, &proxy.kubeconfig, "vwc/busy --unblock").success();
    assert_eq!(stored(cluster, &configuration).unwrap()["webhooks"][0]["failurePolicy"], "Ignore");
}

fn a_slow_list_is_waited_for(cluster: &Cluster) {
    custom_kind(cluster, "slow");
    let (configuration, proxy) = (leftover_with_service(cluster, "slow"), Proxy::start(cluster, cluster.kubeconfig()));
    create(cluster, &custom_workload("slow", "v1", "parked"));
    on(&proxy, "/apis/slow.lab.test/", || Action::Delay(Duration::from_secs(4)));
    let fix = is_kept(cluster, &configuration, fix_as(cluster, &proxy.kubeconfig, "vwc/slow"));
    names(fix.exits(1), &["Widget slow/parked is scaled to zero"]);
}

fn every_page_is_read(cluster: &Cluster) {
    custom_kind(cluster, "crowded");
    let (configuration, other) = (leftover_with_service(cluster, "crowded"), leftover(cluster, "sparse"));
    create(cluster, &custom_workload("crowded", "v1", "the-last"));
    for number in 0..500 {
        cluster.client().create(&objects::widget("crowded", "v1", "crowded", &format!("other-{number}"))).success();
    }
    for objects in ["vwc/crowded", "vwc/crowded vwc/sparse"] {
        names(is_kept(cluster, &configuration, fix(cluster, objects)).exits(1), &["Widget crowded/the-last"]);
    }
    assert_eq!(stored(cluster, &other), None);
}

fn an_overloaded_api_server_is_not_sent_every_list(cluster: &Cluster) {
    const KINDS: usize = 30;
    let (configuration, proxy) = (leftover(cluster, "swamped"), Proxy::start(cluster, cluster.kubeconfig()));
    // Only the proxy serves these kinds, so that the other scenarios do not have to list them.
    let kind =
        |number| json!({"resource": format!("kind{number}s"), "scope": "Namespaced", "verbs": ["list", "delete"]});
    let version = json!({"version": "v1", "resources": Vec::from_iter((0..KINDS).map(kind))});
    let groups = json!({"items": [{"metadata": {"name": "swamped.lab.test"}, "versions": [version]}]});
    proxy.set_rule(move |request| match request.path.as_str() {
        "/apis" => Action::Answer(200, groups.clone()),
        path if path.starts_with("/apis/swamped.lab.test/") => Action::Throttle(60),
        _ => Action::Pass,
    });
    let plan = is_kept(cluster, &configuration, fix_as(cluster, &proxy.kubeconfig, "vwc/swamped -o json")).exits(2);
    let sent = proxy.requests(|request| request.path.starts_with("/apis/swamped.lab.test/")).len();
    names(plan, &[&format!("did not list {} of the custom kinds in swamped", KINDS - sent)]);
}

fn a_conversion_is_not_dropped_either(cluster: &Cluster) {
    cluster.namespace("convertible");
    create(cluster, &objects::service(&target("convertible")));
    let crd = create(cluster, &Kind::Crd.object("convertible", &target("convertible")));
    let proxy = Proxy::start(cluster, cluster.kubeconfig());
    on(&proxy, "/apis/apps/v1/namespaces/convertible/replicasets", server_error);
    let line = "crd/widgets.convertible.lab.test --drop-conversion";
    let refused = is_kept(cluster, &crd, fix_as(cluster, &proxy.kubeconfig, line)).exits(2);
    names(refused, &["--ignore-near-misses --grace 0 --drop-conversion"]);
    let forced = fix_as(cluster, &proxy.kubeconfig, &format!("{line} --ignore-near-misses")).success();
    says(forced, &["The backend may still exist", "cannot list replicasets in convertible", "Changed"]);
}

fn the_namespace_is_read_again_before_the_write(cluster: &Cluster) {
    let (configuration, proxy) = (leftover(cluster, "returning"), Proxy::start(cluster, cluster.kubeconfig()));
    let fix_and_after_the_plan = |backup: &str, mut act: Box<dyn FnMut() -> Action + Send>| {
        let file = cluster.folder().join(backup);
        let line = format!("vwc/returning --backup {}", file.display());
        proxy.set_rule(move |request| {
            if file.exists() && request.path.contains("/returning/deployments") { act() } else { Action::Pass }
        });
        is_kept(cluster, &configuration, fix_as(cluster, &proxy.kubeconfig, &line))
    };
    let failed = fix_and_after_the_plan("unread.json", Box::new(server_error));
    says(failed.exits(2), &["remove the webhook", "Failed", "cannot list deployments in returning"]);

    let client = cluster.client().clone();
    let reinstall = move || {
        client.create(&objects::deployment(&target("returning")));
        Action::Pass
    };
    let overtaken = fix_and_after_the_plan("overtaken.json", Box::new(reinstall));
    says(overtaken.exits(1), &["remove the webhook", "its backend has changed since the plan", "Nothing was changed"]);
}

/// Helm creates the Service before the Deployment, so for a moment it selects nothing.
fn a_service_that_is_created_after_the_plan_stops_the_removal(cluster: &Cluster) {
    let (configuration, proxy) = (leftover(cluster, "arriving"), Proxy::start(cluster, cluster.kubeconfig()));
    let (backup, client) = (cluster.folder().join("arriving.json"), cluster.client().clone());
    let line = format!("vwc/arriving --backup {}", backup.display());
    proxy.set_rule(move |_| {
        if backup.exists() {
            client.create(&objects::service(&target("arriving")));
        }
        Action::Pass
    });
    let skipped = is_kept(cluster, &configuration, fix_as(cluster, &proxy.kubeconfig, &line));
    says(skipped.exits(1), &["remove the webhook", "has changed since the plan"]);
}

//! A watch that fails resumes, lists only when it has to, and says when it may be behind.

use std::sync::mpsc;
use std::time::Duration;

use lab::{Cluster, Kind, Target, objects};
use serde_json::json;
use undangle::cluster::Plain;
use undangle::cluster::{Api, Change, Collection, Only};

use super::proxy::{Action, Proxy, Request, install_behind_a_proxy};
use crate::guard::stream::wait_until_rejecting;
use crate::guard::{Seen, node, review, wait_for_gates};

/// What `Api::watch` reports of the Services in one namespace.
struct Changes {
    received: mpsc::Receiver<String>,
    _runtime: tokio::runtime::Runtime,
}

impl Changes {
    fn start(proxy: &Proxy, namespace: &str) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let api = runtime.block_on(Api::connect(Some(&proxy.kubeconfig), None)).unwrap();
        let (services, (sender, received)) = (Collection::services().within(namespace), mpsc::channel());
        let report = move |change: Change<Plain>| {
            sender.send(format!("{:?}", change.map(|object| object.metadata.name)).replace('"', "")).ok();
        };
        runtime.spawn(async move { api.watch(services, Only::All, report).await });
        Self { received, _runtime: runtime }
    }

    /// A run of failures counts as one.
    #[track_caller]
    fn expect(&self, expected: &[&str]) {
        let mut changes = Vec::new();
        while changes.len() < expected.len() {
            changes.push(self.received.recv_timeout(Duration::from_secs(120)).unwrap_or("nothing".into()));
            changes.dedup_by(|a, b| a == b && a == "Broken");
        }
        assert_eq!(changes, expected);
    }
}

fn refuse_watches(proxy: &Proxy, times: usize, action: impl Fn() -> Action + Send + 'static) {
    let mut refusals = 0..times;
    proxy
        .set_rule(move |request| if request.is_watch() && refusals.next().is_some() { action() } else { Action::Pass });
    proxy.drop_watches();
}

#[test]
fn a_watch_lists_again_only_if_it_cannot_resume() {
    let cluster = Cluster::start();
    // Each case has its own namespace and proxy, so that they can wait at the same time.
    let cases: [fn(&Cluster, &Proxy, &str); 5] = [throttled, expired, too_large, restored, always_failing];
    std::thread::scope(|scope| {
        for (number, case) in cases.into_iter().enumerate() {
            let (cluster, namespace) = (&cluster, format!("case-{number}"));
            scope.spawn(move || {
                cluster.namespace(&namespace);
                create(cluster, &namespace, "old");
                case(cluster, &Proxy::start(cluster, cluster.kubeconfig()), &namespace);
            });
        }
    });
}

fn create(cluster: &Cluster, namespace: &str, name: &str) {
    cluster.client().create(&objects::service(&Target::new(namespace, name))).success();
}

fn watching(proxy: &Proxy, namespace: &str) -> Changes {
    let changes = Changes::start(proxy, namespace);
    changes.expect(&["Listing", "Item(old)", "Listed"]);
    lab::wait_for("the watch", || !proxy.requests(Request::is_watch).is_empty());
    changes
}

fn throttled(cluster: &Cluster, proxy: &Proxy, namespace: &str) {
    let changes = watching(proxy, namespace);
    refuse_watches(proxy, usize::MAX, || Action::Throttle(3));
    create(cluster, namespace, "new");
    cluster.client().delete(&format!("/api/v1/namespaces/{namespace}/services/old")).success();
    lab::wait_for("two attempts", || proxy.requests(|_| true).len() >= 2);
    let attempts = proxy.requests(|_| true);
    assert!(attempts.iter().all(Request::is_watch), "{attempts:?}");
    assert!(attempts[1].at - attempts[0].at >= Duration::from_secs(3), "{attempts:?}");

    proxy.set_rule(|_| Action::Pass);
    changes.expect(&["Broken", "Applied(new)", "Deleted(old)", "Resumed"]);
    create(cluster, namespace, "later");
    changes.expect(&["Applied(later)"]);
    assert_eq!(proxy.requests(Request::is_list).len(), 0);
}

fn lists_after(proxy: &Proxy, namespace: &str, refusals: usize, code: u16, body: serde_json::Value) {
    let changes = watching(proxy, namespace);
    refuse_watches(proxy, refusals, move || Action::Answer(code, body.clone()));
    changes.expect(&["Broken", "Listing", "Item(old)", "Listed"]);
}

fn expired(_: &Cluster, proxy: &Proxy, namespace: &str) {
    lists_after(proxy, namespace, 1, 200, json!({"type": "ERROR", "object": {"code": 410, "message": "too old"}}));
}

fn too_large(_: &Cluster, proxy: &Proxy, namespace: &str) {
    let causes = json!([{"reason": "ResourceVersionTooLarge"}]);
    lists_after(proxy, namespace, 1, 504, json!({"message": "too large", "details": {"causes": causes}}));
}

fn always_failing(_: &Cluster, proxy: &Proxy, namespace: &str) {
    lists_after(proxy, namespace, usize::MAX, 200, json!({"type": "ADDED", "object": "unreadable"}));
    let requests = proxy.requests(|_| true);
    assert_eq!(requests.iter().position(Request::is_list), Some(4), "{requests:?}");
}

/// The first list is from before a restore of etcd: the API server has yet to reach its version.
fn restored(cluster: &Cluster, proxy: &Proxy, namespace: &str) {
    let mut list = cluster.client().get(&format!("/api/v1/namespaces/{namespace}/services")).success().body;
    list["metadata"]["resourceVersion"] = json!("1000000");
    let mut list = Some(list);
    proxy.set_rule(move |_| list.take().map_or(Action::Pass, |list| Action::Answer(200, list)));
    let changes = watching(proxy, namespace);
    create(cluster, namespace, "unseen");
    proxy.drop_watches();
    changes.expect(&["Broken", "Listing", "Item(old)", "Item(unseen)", "Listed"]);
}

#[test]
fn a_throttled_server_says_so_makes_no_lists_and_guards_again() {
    let cluster = Cluster::start();
    let node = node(&cluster, &[("UNDANGLE_GRACE", "0")]);
    let proxy = install_behind_a_proxy(&cluster, &node);
    let (missing, new) = (Target::new("default", "missing"), Target::new("default", "new"));
    let healthy = || node.replicas().iter().map(|r| r.metrics().sum("undangle_watches_healthy", &[])).sum::<f64>();

    refuse_watches(&proxy, usize::MAX, || Action::Throttle(1));
    lab::wait_for("the watches to be reported as broken", || healthy() == 0.0);
    cluster.ready_service(&new);
    let of_services = |request: &Request| request.is_watch() && request.path.starts_with("/api/v1/services?");
    lab::wait_for("two attempts for each replica", || proxy.requests(of_services).len() >= 4);
    assert_eq!(healthy(), 0.0);
    assert_eq!(proxy.requests(Request::is_list).len(), 0);

    proxy.set_rule(|_| Action::Pass);
    lab::wait_for("the watches to be current", || healthy() == 2.0);
    wait_for_gates(cluster.client(), &new, |seen| *seen == Seen::default());
    wait_until_rejecting(&cluster);

    // A live read that waited out its retries would succeed, and the write would be rejected 20 s too late.
    let mut refusals = 0..10;
    proxy.set_rule(move |request| match request.path.contains("/services/missing") && refusals.next().is_some() {
        true => Action::Throttle(2),
        false => Action::Pass,
    });
    let crd = Kind::Crd.object("late", &missing);
    let request = json!({
        "uid": "1",
        "operation": "CREATE",
        "kind": {"group": "apiextensions.k8s.io", "version": "v1", "kind": "CustomResourceDefinition"},
        "resource": {"group": "apiextensions.k8s.io", "version": "v1", "resource": "customresourcedefinitions"},
        "name": crd["metadata"]["name"],
        "userInfo": {"username": "admin"},
        "object": crd,
    });
    review(&node.replicas()[0].https(), &request).warned("unconfirmed");
}

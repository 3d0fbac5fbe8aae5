//! The length of each outage that self-repair ends, with and without it.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use lab::objects::{self, path};
use lab::{Cluster, ClusterOptions, Kind, Node, Patch, RunningPods, Signal, Target, wait_for};
use serde_json::{Value, json};

use super::table::{Row, time};
use super::{Bench, Group};

/// An outage that lasts this long is taken to last until someone acts.
const LONGEST: Duration = Duration::from_secs(120);
/// The grace period, and some passes of self-repair.
const SETTLE: Duration = Duration::from_secs(15);

type Outage = fn(&Cluster, &RunningPods, &Node) -> Option<f64>;

const OUTAGES: [(&str, Outage); 4] = [
    ("A webhook's namespace is deleted", namespace_deleted),
    ("A webhook's Deployment is deleted", workload_deleted),
    ("An APIService's namespace is deleted, until another namespace can be", api_service),
    ("Every pod is lost behind a webhook on all pods", every_pod_lost),
];

pub fn measure(bench: &mut Bench) {
    let binary = &bench.binary.clone();
    let run = |is_on: bool| {
        let cluster = &Cluster::start_with(ClusterOptions { scheduler: true, ..Default::default() });
        let (running, node) = (cluster.running_pods(), cluster.node(binary));
        node.set_env("UNDANGLE_GRACE", "10s");
        node.install(&if is_on { cluster.overlay("warn", "self-repair") } else { "warn".into() });
        // The last one stops undangle, and blocks the others' pods.
        let (last, others) = OUTAGES.split_last().expect("it is a constant");
        let mut lengths: Vec<_> = thread::scope(|scope| {
            let runs =
                Vec::from_iter(others.iter().map(|(_, outage)| scope.spawn(|| outage(cluster, &running, &node))));
            runs.into_iter().map(|run| run.join().expect("it has reported its panic")).collect()
        });
        lengths.push(last.1(cluster, &running, &node));
        lengths
    };
    let (with, without) = thread::scope(|scope| {
        let without = scope.spawn(|| run(false));
        (run(true), without.join().expect("it has reported its panic"))
    });
    let shown = |length: Option<f64>| length.map_or(format!("not over after {} s", LONGEST.as_secs()), time);
    for (((name, _), with), without) in OUTAGES.iter().zip(with).zip(without) {
        let row = Row::new(*name, None, shown(with)).beside(format!("without self-repair {}", shown(without)));
        bench.table.add(Group::SelfRepair, row);
    }
}

/// The seconds from when it stops working until it works again.
fn length(works: impl Fn() -> bool) -> Option<f64> {
    wait_for("the outage to begin", || !works());
    let began = Instant::now();
    while began.elapsed() < LONGEST {
        sleep(Duration::from_millis(100));
        if works() {
            return Some(began.elapsed().as_secs_f64());
        }
    }
    None
}

/// A backend that answers, and the object that `refer` makes for it, once that is past its grace.
fn install(cluster: &Cluster, running: &RunningPods, id: &str, refer: impl Fn(&Target) -> Value) -> lab::Backend {
    let (client, backend) = (cluster.client(), running.backend(&Target::new(id, "hook")));
    cluster.namespace(id);
    client.create(&objects::service(&backend.target)).success();
    client.create(&objects::deployment(&backend.target)).success();
    cluster.wait_endpoints(&backend.target, 1);
    client.create(&refer(&backend.target)).success();
    sleep(SETTLE);
    backend
}

fn admits(cluster: &Cluster, id: &str) -> bool {
    cluster.client().with_query("dryRun=All").create(&objects::config_map(id, "default", "settings")).is_success()
}

fn namespace_deleted(cluster: &Cluster, running: &RunningPods, _: &Node) -> Option<f64> {
    let _backend = install(cluster, running, "serving", |target| Kind::Validating.object("serving", target));
    cluster.client().delete(&path(&objects::namespace("serving"))).success();
    length(|| admits(cluster, "serving"))
}

fn workload_deleted(cluster: &Cluster, running: &RunningPods, _: &Node) -> Option<f64> {
    let backend = install(cluster, running, "operator", |target| {
        let mut configuration = Kind::Validating.object("operator", target);
        configuration["metadata"]["annotations"] = json!({"undangle.dev/self-repair": "on"});
        configuration
    });
    cluster.client().delete(&path(&objects::deployment(&backend.target))).success();
    length(|| admits(cluster, "operator"))
}

fn api_service(cluster: &Cluster, running: &RunningPods, _: &Node) -> Option<f64> {
    let _backend = install(cluster, running, "metrics", |target| Kind::ApiService.object("metrics", target));
    let (own, other) = (path(&objects::namespace("metrics")), path(&objects::namespace("other")));
    cluster.namespace("other");
    cluster.client().delete(&own).success();
    wait_for("the Service to go", || cluster.client().get(&format!("{own}/services/hook")).status == 404);
    cluster.client().delete(&other).success();
    length(|| cluster.client().get(&other).status == 404)
}

fn every_pod_lost(cluster: &Cluster, running: &RunningPods, node: &Node) -> Option<f64> {
    let (client, web) = (cluster.client(), objects::deployment(&Target::new("default", "web")));
    client.create(&web).success();
    let backend = install(cluster, running, "engine", |target| {
        let mut configuration = Kind::Validating.object("engine", target);
        configuration["webhooks"][0]["objectSelector"].take();
        configuration["webhooks"][0]["rules"][0]["resources"] = json!(["pods"]);
        configuration["webhooks"][0]["rules"][0]["operations"] = json!(["CREATE"]);
        configuration
    });
    node.hold(true);
    node.replicas().iter().for_each(|replica| replica.signal(Signal::Kill));
    // With no endpoint first, so that the old pod cannot admit its own replacement.
    let scale = |replicas: u32| {
        let patch = json!({"spec": {"replicas": replicas}});
        client.patch(&path(&objects::deployment(&backend.target)), Patch::Merge, &patch).success()
    };
    scale(0);
    cluster.wait_endpoints(&backend.target, 0);
    cluster.kubectl(&["delete", "pods", "--all", "-A", "--grace-period=0", "--force"]).success();
    let is_up = || client.get(&path(&web)).body["status"]["readyReplicas"] == 1;
    wait_for("the application to be down", || !is_up());
    scale(1);
    length(is_up)
}

//! The time from a fault to its Event, and from its repair until that Event is no warning any more.

use std::thread;
use std::time::Duration;

use lab::{Authority, Backend, Behavior, Cluster, Kind, Patch, Target, objects, wait_for, wait_until};
use serde_json::json;

use super::table::{Row, time};
use super::{Bench, Group, seconds};

const BACKENDS: usize = 30;
const BROKEN: Behavior = Behavior::Fixed { get: "500 Internal Server Error", post: "500 Internal Server Error" };

struct Fault {
    name: &'static str,
    kind: Kind,
    goal_seconds: f64,
    /// Someone writes an object that the webhook matches, once a second.
    is_called: bool,
    cause: fn(&Cluster, &mut Backend),
    repair: fn(&Cluster, &mut Backend),
}

const OF_A_WEBHOOK: Fault = Fault {
    name: "",
    kind: Kind::Validating,
    goal_seconds: 30.0,
    is_called: false,
    cause: |_, backend| backend.stop(),
    repair: |_, backend| backend.start(),
};

const FAULTS: [Fault; 8] = [
    Fault {
        name: "The Service is deleted",
        cause: |cluster, it| drop(cluster.client().delete(&objects::path(&objects::service(&it.target))).success()),
        repair: |cluster, it| drop(cluster.client().create(&objects::service(&it.target)).success()),
        ..OF_A_WEBHOOK
    },
    Fault {
        name: "The Service loses the port",
        cause: |cluster, it| set_port(cluster, &it.target, 444),
        repair: |cluster, it| set_port(cluster, &it.target, it.target.port),
        ..OF_A_WEBHOOK
    },
    Fault {
        name: "No pod is ready",
        cause: |cluster, it| _ = cluster.set_ready(&it.target, false),
        repair: |cluster, it| _ = cluster.set_ready(&it.target, true),
        ..OF_A_WEBHOOK
    },
    Fault {
        name: "The `caBundle` is blanked",
        cause: |cluster, it| register(cluster, Kind::Validating, &Target::new("shop", &it.target.name)),
        repair: |cluster, it| register(cluster, Kind::Validating, &it.target),
        ..OF_A_WEBHOOK
    },
    Fault { name: "An APIService stops being Available", kind: Kind::ApiService, cause: stop_serving, ..OF_A_WEBHOOK },
    Fault {
        name: "The pod shows another CA's certificate, and nobody calls it",
        goal_seconds: 120.0,
        cause: |_, it| it.start_with(&Authority::default().issue(&it.target.dns_name())),
        ..OF_A_WEBHOOK
    },
    Fault { name: "The pod refuses connections, and nobody calls it", goal_seconds: 120.0, ..OF_A_WEBHOOK },
    Fault { name: "The handler fails", goal_seconds: 120.0, is_called: true, cause: stop_serving, ..OF_A_WEBHOOK },
];

pub fn measure(bench: &mut Bench) {
    let cluster = &Cluster::start();
    let mut backends =
        Vec::from_iter((0..BACKENDS).map(|n| cluster.backend(&Target::new("shop", format!("hook-{n}")))));
    for (place, backend) in backends.iter().enumerate() {
        register(cluster, FAULTS.get(place).map_or(Kind::Validating, |fault| fault.kind), &backend.target);
    }
    let node = cluster.node(&bench.binary);
    node.install(&bench.deploy.join("warn").to_string_lossy());
    wait_for("the audit to have connected to every pod", || {
        let checked = |it: &lab::Replica| it.metrics().sum("undangle_backend_pods", &[("certificate", "checked")]);
        node.replicas().iter().map(checked).sum::<f64>() == BACKENDS as f64
    });

    let times: Vec<_> = thread::scope(|scope| {
        let runs = FAULTS.iter().zip(&mut backends).map(|(fault, it)| scope.spawn(|| fault.play(cluster, it)));
        Vec::from_iter(runs).into_iter().map(|run| run.join().expect("it has reported its panic")).collect()
    });
    for (fault, Times { noticed, reported, cleared }) in FAULTS.iter().zip(times) {
        let mut result = format!("Event after {}, cleared after {}", time(reported), time(cleared));
        result.extend(noticed.map(|noticed| format!("; before that, the API server took {} to notice", time(noticed))));
        let (goal, is_met) = (format!("{} s and 60 s", fault.goal_seconds), reported <= fault.goal_seconds);
        bench.table.add(Group::Outages, Row::new(fault.name, None, result).goal(&goal, is_met && cleared <= 60.0));
    }
}

/// In seconds.
struct Times {
    /// From the backend's failure until its APIService is not Available, which is when that fault begins.
    noticed: Option<f64>,
    reported: f64,
    cleared: f64,
}

impl Fault {
    fn play(&self, cluster: &Cluster, backend: &mut Backend) -> Times {
        let id = backend.target.name.clone();
        let object = self.kind.object(&id, &backend.target);
        let name = &object["metadata"]["name"];
        let selector =
            format!("reason=Dangling,type=Warning,involvedObject.name={}", name.as_str().unwrap_or_default());
        let has_a_warning = || {
            if self.is_called {
                cluster.client().with_query("dryRun=All").create(&objects::config_map(&id, "shop", "call"));
            }
            thread::sleep(Duration::from_millis(if self.is_called { 1000 } else { 250 }));
            !cluster.client().get(&format!("/api/v1/events?fieldSelector={selector}")).items().is_empty()
        };
        assert!(!has_a_warning(), "{id} is reported before its fault");
        let is_unavailable =
            || cluster.client().get(&objects::path(&object)).body["status"]["conditions"][0]["status"] == "False";

        (self.cause)(cluster, backend);
        let noticed = (self.kind == Kind::ApiService).then(|| seconds(|| wait_for(self.name, is_unavailable)));
        let reported = seconds(|| wait_for(self.name, has_a_warning));
        let cleared = seconds(|| {
            (self.repair)(cluster, backend);
            wait_for(self.name, || !has_a_warning());
        });
        Times { noticed, reported, cleared }
    }
}

fn stop_serving(_: &Cluster, backend: &mut Backend) {
    backend.start_as(BROKEN);
}

fn register(cluster: &Cluster, kind: Kind, target: &Target) {
    wait_until("the write", || cluster.client().apply(&kind.object(&target.name, target)).into_result());
}

fn set_port(cluster: &Cluster, target: &Target, port: u16) {
    let patch = json!([{"op": "replace", "path": "/spec/ports/0/port", "value": port}]);
    cluster.client().patch(&objects::path(&objects::service(target)), Patch::Json, &patch).success();
}

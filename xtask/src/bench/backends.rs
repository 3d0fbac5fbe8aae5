//! What the webhook of `breaks-reference` costs writes to backends, and writes to other Deployments and pods.

use anyhow::ensure;
use lab::{Client, Cluster, Kind, Patch, Response, Target, objects, wait_for};
use serde_json::json;

use super::stage::Stage;
use super::table::{Row, time};
use super::{Bench, Group, median, seconds};

const NAMESPACE: &str = "backends";
const BACKENDS: usize = 50;
const RUNS: usize = 101;

type Write = fn(&Client, &str, &str) -> Response;

const WRITES: [(&str, Write); 2] = [("Scaling a Deployment to zero", scale_to_zero), ("Evicting its pod", evict)];

pub fn measure(bench: &mut Bench, stage: &Stage) -> anyhow::Result<()> {
    // The other Deployment shares the backends' namespace, so the API server has to evaluate the conditions.
    let [bare, guarded] = [stage.bare, stage.guarded].map(|cluster| {
        cluster.namespace(NAMESPACE);
        let pods = Vec::from_iter((0..BACKENDS).map(|number| deploy(cluster, &format!("hook-{number}"), true)));
        (cluster.client().with_query("dryRun=All"), pods, deploy(cluster, "other", false))
    });
    let last = format!("hook-{}", BACKENDS - 1);
    wait_for("the last backend to be listed", || {
        !evict(&guarded.0, &last, &guarded.1[BACKENDS - 1]).warnings.is_empty()
    });

    let other = |write: Write, (client, _, pod): &(Client, Vec<String>, String)| {
        median((0..RUNS).map(|_| seconds(|| write(client, "other", pod).success())))
    };
    let before = stage.guarded.webhook_calls("backends.undangle.dev");
    let running = WRITES.map(|(_, write)| [&bare, &guarded].map(|side| other(write, side)));
    let stopped = stage.while_stopped(|| WRITES.map(|(_, write)| other(write, &guarded)));
    let calls = stage.guarded.webhook_calls("backends.undangle.dev") - before;
    for (((work, write), [without, with]), stopped) in WRITES.into_iter().zip(running).zip(stopped) {
        let result = format!("{}, {} while undangle hangs, {calls} calls", time(with), time(stopped));
        let row = Row::new(format!("{work}: no backend"), stage.services, result)
            .beside(format!("without {}", time(without)));
        bench.table.add(Group::Backends, row.goal_at_any_size("no call", calls == 0));

        let mut warned = 0;
        let backends = guarded.1.iter().enumerate().map(|(number, pod)| {
            seconds(|| warned += write(&guarded.0, &format!("hook-{number}"), pod).success().warnings.len())
        });
        let took = median(backends);
        ensure!(warned == BACKENDS, "only {warned} of {BACKENDS} writes to a backend got a warning");
        bench.table.add(Group::Backends, Row::new(format!("{work}: a backend"), stage.services, time(took)));
    }
    let memory = stage.peak_memory();
    let row = Row::new(format!("Peak memory: {BACKENDS} backends"), stage.services, format!("{memory:.1} MiB"));
    bench.table.add(Group::Backends, row.goal("under 40 MiB", memory < 40.0));

    for cluster in [stage.bare, stage.guarded] {
        let names = Vec::from_iter((0..BACKENDS).map(|number| format!("validatingwebhookconfiguration/hook-{number}")));
        cluster.kubectl(&Vec::from_iter(["delete"].into_iter().chain(names.iter().map(String::as_str)))).success();
        cluster.kubectl(&["delete", "namespace", NAMESPACE]).success();
    }
    Ok(())
}

/// Gives the name of its ready pod.
fn deploy(cluster: &Cluster, name: &str, is_backend: bool) -> String {
    let (client, target) = (cluster.client(), Target::new(NAMESPACE, name));
    let deployment = objects::deployment(&target);
    client.create(&objects::service(&target)).success();
    client.create(&deployment).success();
    cluster.ready_pods(&deployment);
    cluster.wait_endpoints(&target, 1);
    if is_backend {
        wait_for("the index to have the Service", || {
            client.create(&Kind::Validating.object(name, &target)).is_success()
        });
    }
    cluster.pods_of(&deployment).remove(0)
}

fn scale_to_zero(client: &Client, deployment: &str, _pod: &str) -> Response {
    let path = format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{deployment}/scale");
    client.patch(&path, Patch::Merge, &json!({"spec": {"replicas": 0}}))
}

fn evict(client: &Client, _deployment: &str, pod: &str) -> Response {
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    client.post(&format!("/api/v1/namespaces/{NAMESPACE}/pods/{pod}/eviction"), &eviction)
}

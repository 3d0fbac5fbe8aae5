//! What undangle adds to the creation of Services that no webhook uses.

use std::collections::HashSet;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use lab::{Authority, Cluster, Kind, Target, objects, wait_for};
use serde_json::{Value, json};

use super::stage::Stage;
use super::table::{Row, count, time};
use super::{Bench, Group, median, seconds};

const IN_A_ROW: usize = 60;
const CLIENTS: usize = 8;
const SERVICES_A_CLIENT: usize = 12;
const WHILE_HUNG: usize = 5;
/// A tenth of the shortest timeout that a webhook can have, in seconds.
const NO_WAIT: f64 = 0.1;
/// The leader writes a change that is not urgent within a second.
const INDEX_DELAY: Duration = Duration::from_millis(1250);
/// The controller copies a Service's labels to its EndpointSlices.
const LABEL: &str = "lab.test/timed";

pub fn after_a_configuration(bench: &mut Bench, stage: &Stage) -> anyhow::Result<()> {
    let (mode, referenced) = (stage.mode(), Target::seeded(0).ca_bundle(Authority::default().bundle()));
    let goal = if mode == "enforce" { 4.0 } else { 1.3 };
    let configuration = Kind::Validating.object("before-services", &referenced);
    let services = services(stage.spread(1), IN_A_ROW, 80);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": services});
    let kubectl = |cluster: &Cluster| drop(cluster.kubectl_with(&["apply", "--filename=-"], &list).success());
    let api = |cluster: &Cluster| services.iter().for_each(|service| create(cluster, service));
    // This fills kubectl's cache of the API's discovery.
    for cluster in [stage.bare, stage.guarded] {
        cluster.kubectl_with(&["apply", "--dry-run=client", "--filename=-"], &services[0]).success();
    }
    for (client, create_all) in [("kubectl", &kubectl as &dyn Fn(&Cluster)), ("the API", &api)] {
        let [with, without] = compare(stage, bench.rounds, &services, |cluster| {
            create(cluster, &configuration);
            let took = seconds(|| create_all(cluster));
            delete(cluster, &configuration);
            took
        });
        let work = format!("{IN_A_ROW} Services just after a webhook configuration, through {client}: `{mode}`");
        let row = Row::new(work, stage.services, time(with))
            .beside(format!("without {} ({:.2}×)", time(without), with / without))
            .goal_at_any_size(&format!("at most {goal}×"), with <= goal * without);
        bench.table.add(Group::Services, row);
    }
    Ok(())
}

pub fn in_bursts(bench: &mut Bench, stage: &Stage) -> anyhow::Result<()> {
    let mode = stage.mode();
    let goal = if mode == "enforce" { 60.0 } else { 85.0 };
    for port in [80, 443] {
        // New entries for one shard of the index share a write, and those for different shards cannot.
        for (place, namespaces) in [("one namespace", 1), ("8 namespaces far apart", CLIENTS)] {
            let services = services(stage.spread(namespaces), CLIENTS * SERVICES_A_CLIENT, port);
            let burst = |cluster: &Cluster| seconds(|| from_all_clients(cluster, &services, create));
            let [with, without] = compare(stage, bench.rounds, &services, burst).map(|s| services.len() as f64 / s);
            let (work, share) =
                (format!("Burst of Services on port {port}, {place}: `{mode}`"), 100.0 * with / without);
            let row = Row::new(work, stage.services, format!("{}/s", count(with)))
                .beside(format!("without {}/s ({share:.0}%)", count(without)))
                .goal_at_any_size(&format!("at least {goal}%"), share >= goal);
            bench.table.add(Group::Bursts, row);
        }
    }
    Ok(())
}

pub fn while_undangle_hangs(bench: &mut Bench, stage: &Stage) -> anyhow::Result<()> {
    let services = services(stage.spread(1), WHILE_HUNG, 80);
    let creation = |cluster| median(services.iter().map(|service| seconds(|| create(cluster, service))));
    let (without, with) = (creation(stage.bare), stage.while_stopped(|| creation(stage.guarded)));
    clean_up(stage, &services);

    let row = Row::new(format!("One Service while undangle hangs: `{}`", stage.mode()), stage.services, time(with))
        .beside(format!("without {}", time(without)))
        .goal_at_any_size(&format!("no wait (under +{NO_WAIT} s)"), with - without < NO_WAIT);
    bench.table.add(Group::Hang, row);
    Ok(())
}

/// Services with a selector and a cluster IP, in the namespaces of the `neighbours` in turn.
fn services(neighbours: impl Iterator<Item = Target> + Clone, count: usize, port: u16) -> Vec<Value> {
    let service = |(n, neighbour): (usize, Target)| {
        let mut service = objects::service(&Target::new(neighbour.namespace, format!("timed-{n}")).port(port));
        service["metadata"]["labels"] = json!({LABEL: "true"});
        if port == 80 {
            service["spec"]["ports"] = json!([{"name": "http", "port": port, "targetPort": 8080}]);
        }
        service
    };
    (0..count).zip(neighbours.cycle()).map(service).collect()
}

/// The median of what `timed` gives, with undangle and without. It must create the `services`.
fn compare(stage: &Stage, rounds: usize, services: &[Value], timed: impl Fn(&Cluster) -> f64) -> [f64; 2] {
    let round = |_| {
        let without = timed(stage.bare);
        wait_for_slices(stage.bare, services.len());
        let with = timed(stage.guarded);
        clean_up(stage, services);
        [with, without]
    };
    let times: Vec<_> = (0..rounds).map(round).collect();
    [0, 1].map(|side| median(times.iter().map(|took| took[side])))
}

/// Deletes the `services`, and waits until the controllers and undangle have no work left that would slow the next round.
fn clean_up(stage: &Stage, services: &[Value]) {
    wait_for_slices(stage.guarded, services.len());
    from_all_clients(stage.guarded, services, delete);
    let deleted = Instant::now();
    from_all_clients(stage.bare, services, delete);
    wait_for_slices(stage.guarded, 0);
    wait_for_slices(stage.bare, 0);
    sleep(INDEX_DELAY.saturating_sub(deleted.elapsed()));
    // `strained` stays for a minute, and causes no work.
    let is_pending = |shard: &Value| {
        shard["spec"]["pending"].as_object().is_some_and(|pending| pending.keys().any(|id| id != "strained"))
    };
    wait_for("the index to have no pending entry", || !stage.shards().iter().any(is_pending));
}

fn wait_for_slices(cluster: &Cluster, count: usize) {
    let path = format!("/apis/discovery.k8s.io/v1/endpointslices?labelSelector={LABEL}");
    wait_for("the controllers", || {
        let slices = cluster.client().get(&path).success();
        // The controller can make a second slice for one Service.
        let names =
            slices.items().iter().map(|slice| slice["metadata"]["labels"]["kubernetes.io/service-name"].as_str());
        names.collect::<HashSet<_>>().len() == count
    });
}

/// Each client takes every eighth Service, and so keeps to one namespace.
fn from_all_clients(cluster: &Cluster, services: &[Value], request: fn(&Cluster, &Value)) {
    thread::scope(|scope| {
        for client in 0..CLIENTS {
            let share = services.iter().skip(client).step_by(CLIENTS);
            scope.spawn(move || share.for_each(|service| request(cluster, service)));
        }
    });
}

fn create(cluster: &Cluster, object: &Value) {
    cluster.client().create(object).success();
}

fn delete(cluster: &Cluster, object: &Value) {
    cluster.client().delete(&objects::path(object)).success();
}

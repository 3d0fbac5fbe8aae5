//! What undangle adds to other clients' writes.

use std::thread;

use anyhow::ensure;
use lab::{Authority, Cluster, Kind, Target, objects, wait_for};

use super::stage::Stage;
use super::table::{Row, count, time};
use super::{Bench, Group, SERVICES, median, seconds};

const CONFIGURATIONS: usize = 300;
const CLIENTS: usize = 8;
const SERVICES_A_CLIENT: usize = 25;
const ROUNDS: usize = 5;

pub fn configurations(bench: &mut Bench, stage: &Stage) -> anyhow::Result<()> {
    let bundle = Authority::default().bundle();
    let configuration = |target: &Target| {
        let target = &target.clone().ca_bundle(&bundle);
        let mut configuration = Kind::Validating.object("timed", target);
        configuration["webhooks"] = ["a", "b", "c"].map(|id| objects::webhook(id, target)).into();
        configuration
    };
    let dangling = stage.guarded.client().create(&configuration(&Target::new("default", "gone")));
    ensure!(dangling.status == 403, "the policy does not reject: {dangling}");
    let both = stage.spread(CONFIGURATIONS).map(|target| {
        let configuration = configuration(&target);
        [stage.guarded, stage.bare].map(|cluster| {
            let took = seconds(|| cluster.client().create(&configuration).success());
            cluster.client().delete(&objects::path(&configuration)).success();
            took
        })
    });
    let times: Vec<_> = both.collect();
    let [with, without] = [0, 1].map(|side| median(times.iter().map(|took| took[side])));
    let own = format!("{} ({} shards)", time(with), stage.shards().len());
    let row = Row::new("Webhook configuration write", stage.services, own)
        .beside(format!("without {} (+{})", time(without), time(with - without)))
        .goal_at(SERVICES / 10, "at most +5 ms", with - without <= 0.005)
        .goal("at most +15 ms", with - without <= 0.015);
    bench.table.add(Group::Configurations, row);
    Ok(())
}

pub fn services(bench: &mut Bench, stage: &Stage) -> anyhow::Result<()> {
    // Announcements to one shard share a write, and those to different shards cannot.
    let works =
        [("Service creation, 8 clients in one namespace", 1), ("Service creation, 8 clients far apart", CLIENTS)];
    for (work, places) in works {
        let namespaces: Vec<_> = stage.spread(places).map(|target| target.namespace).cycle().take(CLIENTS).collect();
        let round = |round| [stage.guarded, stage.bare].map(|cluster| creation_rate(cluster, &namespaces, round));
        let rates: Vec<_> = (0..ROUNDS).map(round).collect();
        let [with, without] = [0, 1].map(|side| median(rates.iter().map(|rates| rates[side])));
        let row = Row::new(work, stage.services, format!("{}/s", count(with)))
            .beside(format!("without {}/s ({:.0}%)", count(without), 100.0 * with / without))
            .goal("at least half", 2.0 * with >= without);
        bench.table.add(Group::Services, row);
    }
    Ok(())
}

/// One client creates Services in each of the `namespaces`. They are then deleted, so that the cluster keeps its size.
fn creation_rate(cluster: &Cluster, namespaces: &[String], round: usize) -> f64 {
    let service = |client, n| objects::service(&Target::new(&namespaces[client], format!("new-{round}-{client}-{n}")));
    let each = |work: &(dyn Fn(serde_json::Value) + Sync)| {
        thread::scope(|scope| {
            for client in 0..namespaces.len() {
                scope.spawn(move || (0..SERVICES_A_CLIENT).for_each(|n| work(service(client, n))));
            }
        });
    };
    let took = seconds(|| each(&|service| drop(cluster.client().create(&service).success())));
    each(&|service| drop(cluster.client().delete(&objects::path(&service)).success()));
    // The next round must not share the cores with this one's controllers.
    for namespace in namespaces {
        let path = format!("/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices");
        let slices = cluster.client().with_query("labelSelector=endpointslice.kubernetes.io/managed-by");
        wait_for("the garbage collector", || slices.get(&path).success().items().is_empty());
    }
    (namespaces.len() * SERVICES_A_CLIENT) as f64 / took
}

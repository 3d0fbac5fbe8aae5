//! The bytes that undangle puts into etcd while Services that nothing refers to change readiness.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::ensure;
use lab::{Cluster, Metrics, Patch, Target, objects};
use serde_json::json;

use super::stage::Stage;
use super::table::{Row, count};
use super::{Bench, Group};

const SERVICES: u32 = 20;
const GOAL: f64 = 3.0;

pub fn measure(bench: &mut Bench, stage: &Stage) -> anyhow::Result<()> {
    // Beside so few changes the renewal of the index counts, so the first window holds exactly one.
    for (pace, changes_a_second, seconds) in [("in all", 4, 60), ("each", 4 * SERVICES, 10)] {
        let (clusters, changes) = ([stage.guarded, stage.bare], changes_a_second * seconds);
        let before = clusters.map(bytes_put);
        let took = super::seconds(|| flap(stage, changes, Duration::from_secs(seconds.into())));
        let [with, without] = [0, 1].map(|side| bytes_put(clusters[side]) - before[side]);
        ensure!(without > 0.0, "etcd does not count the bytes that are put into it");
        let own = with - without;

        let work = format!("Bytes into etcd while {SERVICES} Services change readiness, 4 times a second {pace}");
        let row = Row::new(work, stage.services, format!("{} B/s", count(own / took)))
            .beside(format!(
                "without {} B/s ({:.1}×), at {:.1} changes/s",
                count(without / took),
                own / without,
                f64::from(changes) / took
            ))
            .goal_at_any_size(&format!("at most {GOAL}×"), own <= GOAL * without);
        bench.table.add(Group::Etcd, row);
        stage.spread(SERVICES as usize).for_each(|target| set_ready(clusters, &target, true));
    }
    Ok(())
}

/// Spaces the `changes` evenly over the `window`, and gives them to the Services in turn.
fn flap(stage: &Stage, changes: u32, window: Duration) {
    let began = Instant::now();
    let clusters = [stage.guarded, stage.bare];
    thread::scope(|scope| {
        for (target, first) in stage.spread(SERVICES as usize).zip(1..) {
            scope.spawn(move || {
                for (n, ready) in (first..=changes).step_by(SERVICES as usize).zip([false, true].into_iter().cycle()) {
                    sleep((window * n / changes).saturating_sub(began.elapsed()));
                    set_ready(clusters, &target, ready);
                }
            });
        }
    });
}

fn set_ready(clusters: [&Cluster; 2], target: &Target, ready: bool) {
    let slice = objects::path(&objects::endpoint_slice(target, "", ready));
    let patch = json!([{"op": "replace", "path": "/endpoints/0/conditions/ready", "value": ready}]);
    for cluster in clusters {
        cluster.client().patch(&slice, Patch::Json, &patch).success();
    }
}

/// The keys and values of all writes so far, by etcd's own count. kubectl runs in the cluster's network.
pub fn bytes_put(cluster: &Cluster) -> f64 {
    let text = cluster.kubectl(&["get", "--server=http://127.0.0.1:2379", "--raw=/metrics"]).success().stdout;
    Metrics { text }.sum("etcd_debugging_mvcc_total_put_size_in_bytes", &[])
}

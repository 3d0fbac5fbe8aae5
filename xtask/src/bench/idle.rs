//! undangle's own writes, dry runs included, as the API server's audit log counts them.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::ensure;
use lab::{Patch, objects, wait_for};
use serde_json::json;

use super::stage::Stage;
use super::table::Row;
use super::{Bench, Group, SERVICES};

/// The index is renewed once in this time.
const WINDOW: Duration = Duration::from_secs(60);
const CHANGES_A_SECOND: u32 = 100;
const WRITERS: u32 = 4;
/// The Lease and the canaries have their own beats, so a window's edge can catch a few more or fewer.
const EDGE: usize = 2;

pub fn measure(bench: &mut Bench, stage: &Stage) -> anyhow::Result<()> {
    wait_for("the index to forget what was new", || {
        stage
            .shards()
            .iter()
            .all(|shard| shard["spec"]["namespaces"] == json!({}) && shard["spec"]["pending"] == json!({}))
    });
    let rate = |writes| writes as f64 / WINDOW.as_secs_f64();
    let row = |work, writes| Row::new(work, stage.services, format!("{:.2}/s ({writes} in {WINDOW:?})", rate(writes)));

    let still = writes_during(stage, || sleep(WINDOW))?;
    let idle = row("Own writes while nothing changes", still).goal_at(SERVICES / 10, "under 1/s", rate(still) < 1.0);
    bench.table.add(Group::Idle, idle.goal("under 2/s", rate(still) < 2.0));

    let busy = writes_during(stage, || churn(stage))?;
    let churning = row("Own writes while 100 ready EndpointSlices a second change", busy);
    bench.table.add(Group::Idle, churning.goal_at_any_size("no more", busy <= still + EDGE));
    Ok(())
}

fn writes_during(stage: &Stage, work: impl FnOnce()) -> anyhow::Result<usize> {
    let (before, began) = (stage.guarded.audit_events().len(), Instant::now());
    work();
    ensure!(began.elapsed() < WINDOW + Duration::from_secs(1), "the machine is too busy to keep the pace");
    let writes = stage.guarded.audit_events().len() - before;
    ensure!(writes > 0, "the audit log shows not even the Lease's renewals");
    Ok(writes)
}

/// Moves the endpoint of one Service after another to a new address.
fn churn(stage: &Stage) {
    let (cluster, began, changes) = (stage.guarded, Instant::now(), CHANGES_A_SECOND * WINDOW.as_secs() as u32);
    let targets = stage.spread(changes as usize).zip(1..);
    thread::scope(|scope| {
        for writer in 0..WRITERS {
            let share = targets.clone().filter(move |(_, n)| n % WRITERS == writer);
            scope.spawn(move || {
                for (target, n) in share {
                    sleep((WINDOW * n / changes).saturating_sub(began.elapsed()));
                    let slice = objects::endpoint_slice(&target, &cluster.unused_ip().to_string(), true);
                    cluster.client().patch(&objects::path(&slice), Patch::Merge, &slice).success();
                }
            });
        }
    });
}

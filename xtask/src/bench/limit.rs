//! Past its limit the index must admit, and say so.

use anyhow::ensure;
use lab::{Kind, Target, wait_for};

use super::stage::Stage;
use super::table::Row;
use super::{Bench, Group};

pub fn measure(bench: &mut Bench, stage: &Stage) -> anyhow::Result<()> {
    stage.node.set_env("UNDANGLE_INDEX_SHARDS", "1");
    stage.restart();
    wait_for("one shard", || matches!(&stage.shards()[..], [shard] if shard["spec"]["state"] != "Staging"));
    let state = stage.shards()[0]["spec"]["state"].as_str().unwrap_or_default().to_owned();
    let write = |id, target| stage.guarded.client().create(&Kind::Validating.object(id, &target));
    let healthy = write("healthy", Target::seeded(0));
    ensure!(healthy.is_success(), "a healthy write failed: {healthy}");

    let dangling = write("dangling", Target::new("default", "gone"));
    let warned = dangling.warnings.iter().any(|warning| warning.contains("index is full"));
    let outcome = match (dangling.is_success(), warned) {
        (true, true) => "admitted with a warning",
        (true, false) => "admitted in silence",
        (false, _) => "rejected",
    };
    let status = stage.node.undangle(&["status"]).code;
    let own = format!("{outcome} ({state}, `status` exits {status})");
    let row = Row::new("Dangling write with `--index-shards 1`", stage.services, own);
    bench.table.add(Group::Limit, row.goal("admits, and says so", dangling.is_success() && warned && status == 1));
    Ok(())
}

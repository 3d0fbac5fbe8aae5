//! What undangle adds to the write of a webhook configuration.

use anyhow::ensure;
use lab::{Authority, Kind, Target, objects};

use super::stage::Stage;
use super::table::{Row, time};
use super::{Bench, Group, SERVICES, median, seconds};

const CONFIGURATIONS: usize = 300;

pub fn measure(bench: &mut Bench, stage: &Stage) -> anyhow::Result<()> {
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

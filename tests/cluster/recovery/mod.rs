//! From a cluster in which no pod can start to one that works, with the real scheduler and controllers.

mod deadlocks;
mod expression;
mod installers;
mod scene;
mod undo;
mod whole_cluster;

use lab::Cluster;

#[test]
fn each_deadlock_is_broken_with_the_least_that_lets_it_start() {
    let cluster = &Cluster::start_with(scene::options());
    let pods = &cluster.running_pods();
    let scenarios = [deadlocks::SCENARIOS, undo::SCENARIOS];
    std::thread::scope(|scope| {
        scenarios.concat().into_iter().for_each(|it| drop(scope.spawn(move || it(cluster, pods))))
    });
    undo::all_that_is_open_is_closed_at_once(cluster, pods);
}

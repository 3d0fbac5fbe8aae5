//! The control planes that several tests share, and the macro that makes a test of each scenario.
//!
//! `cargo xtask test` knows a group by the prefix `shared_` in its tests' names, and starts them all at once.

use lab::{Cluster, ClusterOptions, Node, RunningPods, SharedCluster, Turn};

/// `scenarios!(shared_why: First [a] Main [b, c])` makes a test of each of the functions `a`, `b` and `c`. They run on
/// that control plane of this file, each in its [`Round`](lab::Round).
macro_rules! scenarios {
    ($plane:ident: $($round:ident [$($name:ident),+ $(,)?])+) => {
        mod $plane {
            const NAMES: &[&str] = &[$($(stringify!($name)),+),+];
            $($(
                #[test]
                fn $name() {
                    let position = NAMES.iter().position(|name| *name == stringify!($name)).unwrap();
                    crate::shared::$plane(lab::Turn::new(lab::Round::$round, module_path!(), position), super::$name);
                }
            )+)+
        }
    };
}

/// A control plane on which nothing is installed.
macro_rules! control_plane {
    ($(#[$doc:meta])* $plane:ident, $options:expr) => {
        $(#[$doc])*
        pub fn $plane(turn: Turn, scenario: fn(&Cluster)) {
            static CLUSTER: SharedCluster = SharedCluster::new();
            CLUSTER.run(turn, || (Cluster::start_with($options), ()), |cluster, ()| scenario(cluster));
        }
    };
}

control_plane!(shared_causes, ClusterOptions::default());
control_plane!(
    /// A conversion or an APIService that fails would hold up the namespace that a test on `shared_causes` deletes.
    shared_evidence,
    ClusterOptions::default()
);
control_plane!(
    /// The API server has no route to any pod.
    shared_unrouted,
    ClusterOptions { aggregator_routing: false, ..ClusterOptions::default() }
);
control_plane!(shared_states, ClusterOptions { audit_log: true, ..ClusterOptions::default() });
control_plane!(shared_scan, ClusterOptions::default());
control_plane!(shared_wait, ClusterOptions::default());
control_plane!(shared_lint, ClusterOptions::default());
control_plane!(shared_errors, ClusterOptions::default());
control_plane!(shared_stuck, ClusterOptions::default());
control_plane!(shared_choices, ClusterOptions::default());
control_plane!(shared_repair, ClusterOptions::default());
control_plane!(shared_search, ClusterOptions::default());
control_plane!(shared_backups, ClusterOptions::default());

pub fn shared_impact(turn: Turn, scenario: fn(&crate::impact::Scene)) {
    static CLUSTER: SharedCluster<crate::impact::Scene> = SharedCluster::new();
    let start = || {
        let scene = crate::impact::Scene::start();
        (scene.cluster.clone(), scene)
    };
    CLUSTER.run(turn, start, |_, scene| scenario(scene));
}

/// With the real scheduler.
pub fn shared_deadlocks(turn: Turn, scenario: fn(&Cluster, &RunningPods)) {
    static CLUSTER: SharedCluster<RunningPods> = SharedCluster::new();
    let start = || {
        let cluster = Cluster::start_with(crate::recovery::scene::options());
        (cluster.clone(), cluster.running_pods())
    };
    CLUSTER.run(turn, start, scenario);
}

/// With undangle, which only audits.
pub fn shared_observed(turn: Turn, scenario: fn(&Cluster, &Node)) {
    static CLUSTER: SharedCluster<Node> = SharedCluster::new();
    let start = || {
        let cluster = Cluster::start();
        let node = crate::guard::node(&cluster, &[("UNDANGLE_GRACE", "1s")]);
        node.install("observe");
        (cluster, node)
    };
    CLUSTER.run(turn, start, scenario);
}

/// With undangle, which repairs orphans.
pub fn shared_self_repair(turn: Turn, scenario: fn(&Cluster, &Node)) {
    static CLUSTER: SharedCluster<Node> = SharedCluster::new();
    let start = || {
        let cluster = Cluster::start();
        (cluster.clone(), crate::self_repair::install(&cluster, &["orphans"]))
    };
    CLUSTER.run(turn, start, scenario);
}

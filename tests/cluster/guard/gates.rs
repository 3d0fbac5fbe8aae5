//! Both gates, for each check, kind and mode.

use lab::{Cluster, Kind, Target};

use super::{Seen, node, try_write};

#[test]
fn each_gate_rejects_a_missing_service() {
    let cluster = Cluster::start();
    let node = node(&cluster, &[]);
    node.install("enforce");
    for kind in Kind::ALL {
        Seen::of(&try_write(&cluster.client(), kind, "x", &Target::new("default", "nope"))).rejected("service-missing");
    }
}

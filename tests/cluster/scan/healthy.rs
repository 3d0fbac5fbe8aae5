//! A healthy cluster, with undangle in it.

use lab::{Cluster, Kind, Run, Target};

use super::{BIN, create, scan};

#[test]
fn a_healthy_cluster_with_undangle_has_no_finding() {
    let cluster = Cluster::start();
    let backend = cluster.backend(&Target::new("shop", "hook"));
    for kind in Kind::ALL {
        create(&cluster, &kind.object("shop", &backend.target));
    }
    let node = cluster.node(BIN);
    node.apply("enforce").success();
    let waited = cluster.command(BIN).args(["wait", "vwc/undangle", "apiservice/v1.shop.api.lab.test"]).run().success();
    assert!(!waited.stderr.contains("warning"), "{waited}");

    let own = |name| {
        let path = format!("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/{name}");
        lab::wait_until(name, || cluster.client().get(&path).body["webhooks"].as_array().map(Vec::len).ok_or("empty"))
    };
    let references = Kind::ALL.len() + own("undangle") + own("undangle-backends");
    let scanned = scan(&cluster, &["--probe", "--grace=0", "--fail-on=warning"]).success();
    assert_eq!(scanned.stdout, format!("Checked {references} references: no findings\n"));
}

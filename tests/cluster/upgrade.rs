//! An upgrade from the last release, under steady writes.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use lab::{Cluster, Kind, Node, NodeOptions, Release, Replica, Target, wait_for, wait_until};

use crate::guard::stream::{Stream, wait_until_rejecting};
use crate::guard::{BIN, try_write, variables};
use crate::repair::support::matching;

/// The binaries that the ready replicas run.
fn running(node: &Node) -> BTreeSet<PathBuf> {
    let pids = node.replicas().into_iter().filter(Replica::is_ready).filter_map(|replica| replica.pid());
    pids.flat_map(|pid| fs::read_link(format!("/proc/{pid}/exe"))).collect()
}

#[test]
#[ignore = "needs git and the repository's history: `git fetch --unshallow`, and run `cargo xtask test`"]
fn from_the_last_release_no_healthy_write_is_rejected() {
    let release = Release::build(BIN);
    let [old, new] = [&release.binary, Path::new(BIN)].map(|binary| binary.canonicalize().unwrap());
    let cluster = Cluster::start();
    let node = cluster.node_with(&old, NodeOptions { env: variables(&[]), relayed: false });
    cluster.kubectl(&["apply", "-k", release.path("deploy/enforce").to_str().unwrap()]).success();
    node.wait_armed();

    let rollout = |verb| cluster.kubectl(&["-n", "undangle-system", "rollout", verb, "deployment/undangle"]).success();
    let dangling = |kind| try_write(cluster.client(), kind, "dangling", &Target::new("default", "missing"));
    // The release's own role lacks what `allow` needs under OwnerReferencesPermissionEnforcement.
    for line in [
        "create role owner --verb=delete --resource=configmaps",
        "create rolebinding owner --role=owner --serviceaccount=undangle-system:undangle",
    ] {
        cluster.kubectl(&Vec::from_iter(line.split(' ').chain(["-n", "undangle-system"]))).success();
    }
    // What the release stores must open afterwards.
    node.undangle(&["allow", "vendor/hook", "--reason=stored-before"]).success();
    assert_eq!(dangling(Kind::ApiService).status, 403);
    let has_the_record = || node.undangle(&["report"]).stdout.contains("v1.dangling.api.lab.test: rejected");
    wait_for("the record", has_the_record);
    let ca = || {
        cluster.client().get("/api/v1/namespaces/undangle-system/secrets/undangle-tls").body["data"]["ca.crt"].take()
    };
    let first_ca = ca();
    // Only the new policy warns of a webhook that blocks Nodes.
    let on_nodes = matching(Kind::Validating.object("nodes", &Target::new("default", "missing")), "*", "", "nodes");
    let has_the_new_policy =
        || cluster.client().with_query("dryRun=All").create(&on_nodes).warnings.concat().contains("blocks-system");
    let stream = Stream::new(&cluster).with_new_services();
    let guards_with = |binaries: &[&PathBuf]| {
        let binaries: BTreeSet<_> = binaries.iter().copied().cloned().collect();
        wait_until("the replicas", || {
            if running(&node) == binaries { Ok(()) } else { Err(format!("{:?}", running(&node))) }
        });
        stream.wait_for_rounds(20);
        wait_until_rejecting(&cluster);
        assert_eq!(running(&node), binaries);
    };
    stream.through(|| {
        guards_with(&[&old]);
        assert!(!has_the_new_policy());

        // The old replicas beside the new manifests, as while the new image is pulled.
        node.hold(true);
        node.apply("enforce").success();
        // The manifests may name the same image tag.
        rollout("restart");
        wait_for("a new pod", || node.replicas().len() > 2);
        wait_for("the new policy", has_the_new_policy);
        guards_with(&[&old]);

        // A new replica on the index that an old leader keeps.
        rollout("pause");
        node.set_binary(&new);
        node.hold(false);
        guards_with(&[&old, &new]);

        // A new leader takes that index over.
        rollout("resume");
        node.wait_armed();
        guards_with(&[&new]);
    });
    assert!(node.undangle(&["status"]).stdout.contains("stored-before") && has_the_record());
    assert!(first_ca.is_string() && ca() == first_ca);
}

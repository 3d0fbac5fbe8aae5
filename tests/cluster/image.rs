//! The image that the Dockerfile builds.

use std::fs;

use lab::{Cluster, Image, Kind, Program, Target};
use serde_json::json;

#[test]
#[ignore = "needs buildah and root: `apt-get install buildah`, and run `cargo xtask test` as root"]
fn the_image_serves_as_a_pod_that_is_not_root() {
    let image = Image::build(env!("CARGO_BIN_EXE_undangle"));
    assert_ne!(image.user.0, 0);
    let files = fs::read_dir(image.root()).unwrap();
    let files: Vec<_> = files.map(|file| file.unwrap().file_name()).collect();
    assert_eq!(files, ["undangle"]);

    let cluster = Cluster::start();
    let node = cluster.node_for_image(image);
    let values = json!({"mode": "enforce", "replicas": 1});
    node.helm(Program::Helm4, "undangle", "undangle-system", &values).success();
    node.wait_armed();

    let pid = node.replicas()[0].pid().unwrap();
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    assert!(!status.contains("\nUid:\t0\t"), "{status}");
    for kind in Kind::ALL {
        let dangling = kind.object("dangling", &Target::new("default", "gone"));
        let response = cluster.client().create(&dangling);
        assert_eq!(response.status, 403, "{response}");
        assert!(response.message().contains("service-missing"), "{response}");
    }
}

//! undangle in `strict`, where no allowance hides a wrong finding, and otherwise with its default settings.

use std::fs;
use std::path::{Path, PathBuf};

use lab::{Cluster, Node, NodeOptions};

use super::relay::Relay;

pub const NAMESPACE: &str = "undangle-system";

pub struct Install<'a> {
    pub cluster: &'a Cluster,
    pub node: Node,
    /// On undangle's path to the API server.
    pub relay: Relay,
    overlay: PathBuf,
}

impl<'a> Install<'a> {
    /// Call it on the thread that started the `cluster`, which is in the cluster's network.
    pub fn new(cluster: &'a Cluster, binary: &Path, deploy: &Path) -> Self {
        let node = cluster.node_with(binary, NodeOptions { relayed: true, ..Default::default() });
        let install = Self { cluster, node, relay: Relay::to(cluster.address()), overlay: deploy.join("strict") };
        // The kubeconfig needs the ServiceAccount, and the pods need the kubeconfig.
        install.node.hold(true);
        install.apply();
        let kubeconfig = cluster.kubeconfig_for(NAMESPACE, "undangle");
        let direct = fs::read_to_string(&kubeconfig).expect("the lab has just written it");
        let relayed = direct.replace(&cluster.address().to_string(), &install.relay.address.to_string());
        fs::write(&kubeconfig, relayed).expect("write into the cluster's folder");
        install.node.set_env("KUBECONFIG", &kubeconfig.to_string_lossy());
        install.node.hold(false);
        install.node.wait_armed();
        install
    }

    pub fn apply(&self) {
        self.node.apply(&self.overlay.to_string_lossy()).success();
    }
}

//! Two clusters that hold the same Services: one with undangle, and one without.

use std::path::Path;

use lab::{
    Cluster, ClusterOptions, Node, NodeOptions, Replica, Signal, Target, objects, repository, wait_for, wait_until,
};
use serde_json::{Value, json};

use super::process;

pub struct Stage<'a> {
    pub services: usize,
    pub bare: &'a Cluster,
    pub guarded: &'a Cluster,
    pub node: Node<'a>,
}

impl Stage<'_> {
    pub fn with<T>(binary: &Path, services: usize, work: impl FnOnce(&Stage) -> T) -> T {
        let [bare, guarded] = [(); 2].map(|()| cluster(services));
        // With no grace the clusters count as old, which is how real ones spend their lives.
        let options = NodeOptions { env: vec![("UNDANGLE_GRACE".into(), "0s".into())], ..Default::default() };
        let node = guarded.node_with(binary, options);
        node.install("enforce");
        work(&Stage { services, bare: &bare, guarded: &guarded, node })
    }

    /// A Service without a ready endpoint.
    pub fn unready() -> Target {
        Target::new("default", "unready")
    }

    /// `count` ready Services, spread evenly over all.
    pub fn spread(&self, count: usize) -> impl Iterator<Item = Target> + Clone + use<> {
        let services = self.services;
        (0..count).map(move |n| Target::seeded(n * services / count))
    }

    pub fn shards(&self) -> Vec<Value> {
        self.guarded.client().get("/apis/undangle.dev/v1/backendindexes").success().items().to_vec()
    }

    /// In MiB, of the replica that has needed more.
    pub fn peak_memory(&self) -> f64 {
        let peak = |replica: &Replica| replica.pid().and_then(process::peak_memory).expect("the replica runs");
        self.node.replicas().iter().map(peak).fold(0.0, f64::max)
    }

    /// Gives each replica a new process, and waits until one of them leads.
    pub fn restart(&self) {
        let replicas = self.node.replicas();
        let before: Vec<_> = replicas.iter().map(Replica::restarts).collect();
        replicas.iter().for_each(|replica| replica.signal(Signal::Term));
        for (replica, before) in replicas.iter().zip(before) {
            wait_for("a new process", || replica.restarts() > before && replica.is_ready());
        }
        self.leader();
    }

    pub fn leader(&self) -> Replica {
        let leads = |replica: &Replica| replica.metrics().sum("undangle_leader", &[]) > 0.0;
        wait_until("a leader", || self.node.replicas().into_iter().find(leads).ok_or("there is none"))
    }
}

fn cluster(services: usize) -> Cluster {
    let policy = format!("--audit-policy-file={}", repository("benches/audit-policy.yaml").display());
    let options = ClusterOptions { audit_log: true, api_server_flags: vec![policy], ..Default::default() };
    let cluster = Cluster::start_with(options);
    cluster.seed_services(0..services);
    let mut unready = objects::service(&Stage::unready());
    unready["spec"]["selector"] = json!(null);
    cluster.client().create(&unready).success();
    cluster
}

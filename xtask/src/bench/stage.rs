//! Two clusters that hold the same Services: one with undangle, and one without.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use lab::{Cluster, ClusterOptions, Node, Patch, Replica, Signal, Target, objects, repository, wait_for, wait_until};
use serde_json::{Value, json};

use super::process;

pub const INDEX: &str = "/apis/undangle.dev/v1/backendindexes";

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Settings {
    pub mode: &'static str,
    grace: &'static str,
}

impl Settings {
    /// With no grace the namespaces count as old, which they are for most of a real cluster's life.
    pub const NO_GRACE: Self = Self { mode: "enforce", grace: "0s" };

    pub const fn default_in(mode: &'static str) -> Self {
        Self { mode, grace: "5m" }
    }
}

pub struct Stage<'a> {
    pub services: usize,
    pub bare: &'a Cluster,
    pub guarded: &'a Cluster,
    pub node: Node,
    deploy: PathBuf,
    installed: Cell<Option<Settings>>,
}

impl Stage<'_> {
    /// undangle is not installed until [`configure`](Self::configure).
    pub fn with<T>(binary: &Path, deploy: &Path, services: usize, work: impl FnOnce(&Stage) -> T) -> T {
        let [bare, guarded] = [(); 2].map(|()| cluster(services));
        let (node, deploy) = (guarded.node(binary), deploy.to_owned());
        work(&Stage { services, bare: &bare, guarded: &guarded, node, deploy, installed: Cell::new(None) })
    }

    /// Installs undangle, or changes its settings if they differ.
    pub fn configure(&self, settings: Settings) {
        self.node.set_env("UNDANGLE_GRACE", settings.grace);
        match self.installed.replace(Some(settings)) {
            Some(before) if before == settings => {}
            Some(before) if before.mode == settings.mode => {
                self.restart();
                self.node.wait_armed();
            }
            _ => self.node.install(&self.deploy.join(settings.mode).to_string_lossy()),
        }
    }

    pub fn mode(&self) -> &'static str {
        self.installed.get().expect("undangle is installed").mode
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
        shards(self.guarded)
    }

    /// In MiB, of the replica that has needed more.
    pub fn peak_memory(&self) -> f64 {
        let peak = |replica: &Replica| replica.pid().and_then(process::peak_memory).expect("the replica runs");
        self.node.replicas().iter().map(peak).fold(0.0, f64::max)
    }

    /// Does the `work` while both replicas hang.
    pub fn while_stopped<T>(&self, work: impl FnOnce() -> T) -> T {
        let stop = |stopped: bool| {
            // The API server then goes on calling the pods after their readiness probes have failed.
            let patch = json!({"spec": {"publishNotReadyAddresses": stopped}});
            let path = "/api/v1/namespaces/undangle-system/services/undangle";
            self.guarded.client().patch(path, Patch::Merge, &patch).success();
            let signal = if stopped { Signal::Stop } else { Signal::Cont };
            self.node.replicas().iter().for_each(|replica| replica.signal(signal));
        };
        stop(true);
        let result = work();
        stop(false);
        self.node.wait_armed();
        result
    }

    /// Gives each replica a new process, and waits until one of them leads.
    pub fn restart(&self) {
        let replicas = self.node.replicas();
        let before: Vec<_> = replicas.iter().map(Replica::restarts).collect();
        replicas.iter().for_each(|replica| replica.signal(Signal::Term));
        for (replica, before) in replicas.iter().zip(before) {
            wait_for("a new process", || replica.restarts() > before && replica.is_ready());
        }
        leader(&self.node);
    }
}

pub fn leader(node: &Node) -> Replica {
    let leads = |replica: &Replica| replica.metrics().sum("undangle_leader", &[]) > 0.0;
    wait_until("a leader", || node.replicas().into_iter().find(leads).ok_or("there is none"))
}

pub fn shards(cluster: &Cluster) -> Vec<Value> {
    cluster.client().get(INDEX).success().items().to_vec()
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

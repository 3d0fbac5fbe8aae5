//! `impact --fail-on lasting` against a real `kubectl drain`, under the real scheduler, on seeded node pools.

use std::collections::BTreeMap;

use fastrand::Rng;
use lab::{Backend, Cluster, ClusterOptions, Kind, Patch, Run, RunningPods, Target, objects, wait_for};
use serde_json::{Value, json};

use crate::scan::{BIN, create};

const SEEDS: u64 = 30;

/// Nodes of their own, with a webhook's backend `hook` and an application `app` whose pods pass that webhook.
struct Pool<'a> {
    cluster: &'a Cluster,
    name: String,
    backend: Backend,
}

#[test]
fn a_drain_that_impact_calls_safe_is_safe() {
    let controller_manager_flags = vec!["--controllers=disruption".into()];
    let cluster =
        Cluster::start_with(ClusterOptions { controller_manager_flags, scheduler: true, ..Default::default() });
    let (running, mut verdicts) = (cluster.running_pods(), BTreeMap::<_, u64>::new());
    for seed in 0..SEEDS {
        let pool = Pool::seeded(&cluster, &running, seed);
        let node = pool.pods("hook")[0]["spec"]["nodeName"].as_str().unwrap().to_owned();
        let output = cluster.command(BIN).args(["impact", "--fail-on=lasting", "-o=json", &node]).run();
        let (report, drain) = (output.json(), || cluster.kubectl(&["drain", &node, "--timeout=2m"]).success());
        let restart = &report["backends"][0]["restart"];
        let verdict = if report["lasting"] == false {
            output.success();
            drain();
            wait_for(&format!("pool {seed} to recover"), || pool.has_recovered());
            "safe"
        } else if output.exits(1).stdout.contains("it is broken already") {
            assert!(!pool.admits_a_pod(), "pool {seed}");
            "lasting"
        } else if restart["possible"] == "unknown" {
            "unknown"
        } else {
            if restart["reasons"].to_string().contains("has room")
                && report["backends"][0]["disruptionBudget"]["protects"] == false
            {
                drain();
                wait_for(&format!("pool {seed} to be stuck"), || pool.is_stuck());
            }
            "lasting"
        };
        *verdicts.entry(verdict).or_default() += 1;
        cluster.kubectl(&["delete", "validatingwebhookconfiguration", &pool.name]).success();
    }
    println!("{verdicts:?}");
    assert!(verdicts["safe"] >= SEEDS / 4 && verdicts["lasting"] >= SEEDS / 4, "{verdicts:?}");
}

impl<'a> Pool<'a> {
    fn seeded(cluster: &'a Cluster, running: &RunningPods, seed: u64) -> Self {
        let (mut random, name) = (Rng::with_seed(seed), format!("pool-{seed}"));
        let mut backend = running.backend(&Target::new(&name, "hook"));
        let (target, is_down) = (backend.target.clone(), random.u8(..8) == 0);
        if is_down {
            backend.stop();
        }
        let pool = Self { cluster, name, backend };
        let nodes = Vec::from_iter((0..random.usize(2..4)).map(|number| format!("{}-{number}", pool.name)));
        // The pods start on these, and the other nodes join later.
        let first = random.usize(1..3);
        nodes[..first].iter().for_each(|node| pool.add(node));

        cluster.namespace(&pool.name);
        create(cluster, &objects::service(&target));
        let replicas = random.usize(1..3);
        pool.deploy("hook", replicas, replicas <= first && random.u8(..6) == 0);
        pool.deploy("app", random.usize(1..4), false);
        wait_for("the endpoints", || pool.ready_endpoints() == replicas);
        nodes[first..].iter().for_each(|node| pool.add(node));
        nodes.iter().for_each(|node| pool.leave_room(node, *random.choice(&[0, 1, 2, 8, 8]).unwrap()));
        if random.u8(..5) == 0 {
            pool.add_budget(replicas);
        }
        pool.add_webhook(&target, random.u8(..4) != 0);
        pool
    }

    fn add(&self, node: &str) {
        self.cluster.schedulable_node(node);
        let labels = json!({"metadata": {"labels": {"pool": self.name, "kubernetes.io/hostname": node}}});
        self.cluster.client().patch(&format!("/api/v1/nodes/{node}"), Patch::Merge, &labels).success();
    }

    /// Each pod requests one CPU.
    fn deploy(&self, name: &str, replicas: usize, is_spread: bool) {
        let mut deployment = objects::deployment(&Target::new(&self.name, name));
        deployment["spec"]["replicas"] = json!(replicas);
        let pod = &mut deployment["spec"]["template"]["spec"];
        pod["nodeSelector"] = json!({"pool": self.name});
        pod["containers"][0]["resources"] = json!({"requests": {"cpu": "1"}});
        if is_spread {
            let term =
                json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": name}}});
            pod["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        }
        self.cluster.client().create(&deployment).success();
        wait_for("ready pods", || self.deployment(name)["status"]["readyReplicas"] == replicas);
    }

    fn leave_room(&self, node: &str, cpus: usize) {
        let pods = [self.pods("hook"), self.pods("app")].concat();
        let used = pods.iter().filter(|pod| pod["spec"]["nodeName"] == node).count();
        let status = json!({"status": {"allocatable": {"cpu": (used + cpus).to_string()}}});
        self.cluster.client().patch(&format!("/api/v1/nodes/{node}/status"), Patch::Merge, &status).success();
    }

    fn add_budget(&self, replicas: usize) {
        let budget = json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"namespace": self.name, "name": "hook"},
            "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "hook"}}},
        });
        let client = self.cluster.client();
        client.create(&budget).success();
        wait_for("its status", || client.get(&objects::path(&budget)).body["status"]["currentHealthy"] == replicas);
    }

    fn add_webhook(&self, target: &Target, excludes_its_own_pods: bool) {
        let mut object = Kind::Validating.object(&self.name, target);
        let webhook = &mut object["webhooks"][0];
        webhook["rules"][0]["resources"] = json!(["pods"]);
        webhook["rules"][0]["operations"] = json!(["CREATE"]);
        webhook["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": self.name}});
        webhook["objectSelector"] =
            if excludes_its_own_pods { json!({"matchLabels": {"app": "app"}}) } else { json!({}) };
        self.cluster.client().create(&object).success();
        wait_for("the webhook to be called", || !self.admits_a_pod() || self.backend.reviews() > 0);
    }

    fn admits_a_pod(&self) -> bool {
        let pod = objects::pod(&Target::new(&self.name, "app"));
        self.cluster.client().with_query("dryRun=All").create(&pod).is_success()
    }

    fn deployment(&self, name: &str) -> Value {
        self.cluster.client().get(&objects::path(&objects::deployment(&Target::new(&self.name, name)))).body
    }

    fn pods(&self, app: &str) -> Vec<Value> {
        self.cluster
            .client()
            .get(&format!("/api/v1/namespaces/{}/pods?labelSelector=app={app}", self.name))
            .items()
            .into()
    }

    fn ready_endpoints(&self) -> usize {
        let slices = format!("/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices", self.name);
        self.cluster.client().get(&slices).body.to_string().matches(r#""ready":true"#).count()
    }

    /// The webhook has a pod and answers, and every evicted pod of the application has been created again.
    fn has_recovered(&self) -> bool {
        self.pods("hook").iter().any(|pod| pod["status"]["phase"] == "Running")
            && self.deployment("app")["spec"]["replicas"] == self.pods("app").len()
            && self.admits_a_pod()
    }

    fn is_stuck(&self) -> bool {
        let states = Value::from(self.pods("hook")).to_string() + &self.deployment("hook")["status"].to_string();
        self.ready_endpoints() == 0 && ["Unschedulable", "FailedCreate"].iter().any(|reason| states.contains(reason))
    }
}

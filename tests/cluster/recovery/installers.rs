//! The next deploy after a repair, while undangle enforces.

use lab::{Cluster, Kind, Program, Target, objects, wait_for};
use serde_json::{Value, json};

use super::scene::*;
use crate::causes::expect::*;
use crate::repair::support::*;

#[test]
fn an_upgrade_a_rollback_and_a_sync_work_while_a_webhook_is_unblocked() {
    let cluster = &Cluster::start();
    let node = crate::guard::node(cluster, &[("UNDANGLE_GRACE", "0s")]);
    let releases = ["stated", "unstated", "synced"].map(|id| Release::install(cluster, id));
    node.install("enforce");
    std::thread::scope(|scope| {
        scope.spawn(|| helm_sets_fail_again(&releases[0]));
        scope.spawn(|| a_chart_that_states_no_policy_leaves_it_open(&releases[1]));
        scope.spawn(|| a_forced_apply_brings_no_deadlock_back(&releases[2]));
    });
}

/// A chart whose webhook matches its own pods, and is installed before they are created.
struct Release<'a> {
    cluster: &'a Cluster,
    id: &'static str,
    configuration: Value,
}

impl<'a> Release<'a> {
    fn install(cluster: &'a Cluster, id: &'static str) -> Self {
        let configuration = Kind::Validating.object(id, &Target::new(id, "hook"));
        let mut configuration = only_in(matching(configuration, "CREATE", "", "pods"), id);
        if id == "unstated" {
            configuration["webhooks"][0].as_object_mut().unwrap().remove("failurePolicy");
        }
        let release = Self { cluster, id, configuration };
        cluster.namespace(id);
        release.upgrade(0, "v1");
        wait_refused("no endpoints available", || try_pod(cluster, id, "probe"));
        release.upgrade(1, "v1");
        wait_until_refused(cluster, &workload("Deployment", id, "hook"));
        release
    }

    fn upgrade(&self, replicas: usize, version: &str) {
        let mut deployment = workload("Deployment", self.id, "hook");
        deployment["spec"]["replicas"] = json!(replicas);
        deployment["spec"]["template"]["metadata"]["labels"]["version"] = json!(version);
        let all = [objects::service(&Target::new(self.id, "hook")), deployment, self.configuration.clone()];
        self.helm(&["upgrade", "--install", self.id, &chart(self.cluster, self.id, &all)]);
    }

    fn helm(&self, arguments: &[&str]) {
        self.cluster.helm(Program::Helm4, &[arguments, &["-n", self.id]].concat()).success();
    }

    fn unblock(&self, backup: &str) {
        undangle(self.cluster, &format!("fix vwc/{0} --unblock --yes --backup {0}-{backup}.json", self.id)).success();
        assert_eq!(self.policy(), "Ignore");
    }

    fn policy(&self) -> Value {
        stored(self.cluster, &self.configuration).unwrap()["webhooks"][0]["failurePolicy"].take()
    }

    /// No pod is left, so only the allowance for an unblocked webhook lets `Fail` through.
    fn scale_to_zero(&self) {
        let scale = ["-n", self.id, "scale", "deployment/hook", "--replicas=0"];
        self.cluster.kubectl(&scale).success();
        wait_for("the pods to go", || pods(self.cluster, self.id).is_empty());
    }

    fn wait_for_a_pod(&self, version: &str) {
        let is_new = |pod: &Value| pod["metadata"]["labels"]["version"] == version;
        wait_for("a pod of that version", || pods(self.cluster, self.id).iter().any(is_new));
    }
}

fn helm_sets_fail_again(release: &Release) {
    release.unblock("first");
    release.upgrade(1, "v2");
    assert_eq!(release.policy(), "Fail");
    release.wait_for_a_pod("v2");

    release.unblock("second");
    release.helm(&["rollback", release.id]);
    assert_eq!(release.policy(), "Fail");
    undangle(release.cluster, "restore vwc/stated").success();
    assert!(!stored(release.cluster, &release.configuration).unwrap().to_string().contains("undangle"));
    release.upgrade(1, "v3");
}

fn a_chart_that_states_no_policy_leaves_it_open(release: &Release) {
    release.unblock("only");
    release.upgrade(1, "v2");
    assert_eq!(release.policy(), "Ignore");
    finds(&undangle(release.cluster, "scan vwc/unstated -o json"), "warning left-unblocked", &["--unblock"]);
}

fn a_forced_apply_brings_no_deadlock_back(release @ Release { cluster, configuration, .. }: &Release) {
    release.unblock("only");
    release.scale_to_zero();
    let apply = ["apply", "--server-side", "--force-conflicts", "--field-manager=kustomize-controller", "-f=-"];
    cluster.kubectl_with(&apply, configuration.to_string()).success();
    assert_eq!(release.policy(), "Fail");
    wait_refused("no endpoints available", || try_pod(cluster, release.id, "probe"));
    scale(cluster, &workload("Deployment", release.id, "hook"), 1);
    release.wait_for_a_pod("v1");

    // Without the annotation, the same change is rejected.
    let mut unmarked = Kind::Validating.object("unmarked", &Target::new(release.id, "absent"));
    unmarked["webhooks"][0]["failurePolicy"] = json!("Ignore");
    create(cluster, &unmarked);
    unmarked["webhooks"][0]["failurePolicy"] = json!("Fail");
    wait_failing("service-missing", || cluster.kubectl_with(&apply, unmarked.to_string()));
}

#[test]
fn status_names_the_webhook_that_blocks_undangles_own_pods() {
    let cluster = &Cluster::start();
    let gate = matching(Kind::Validating.object("gate", &Target::new("default", "gone")), "CREATE", "", "pods");
    create(cluster, &gate);
    wait_refused("not found", || try_pod(cluster, "default", "probe"));
    cluster.kubectl(&["apply", "-k", lab::repository("deploy/warn").to_str().unwrap()]).success();
    wait_until_refused(cluster, &workload("Deployment", "undangle-system", "undangle"));
    says(undangle(cluster, "status").exits(1), &["creating its pods calls", "gate.lab.test", "undangle fix"]);
}

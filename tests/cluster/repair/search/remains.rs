//! What shows that a backend is not gone, and what does not.

use lab::objects::path;
use lab::{Patch, Program};

use super::*;
use crate::causes::expect::{names, omits};

scenarios!(shared_search:
    Main [
        a_pod_that_is_being_deleted,
        a_pod_whose_owner_is_gone,
        a_pod_in_a_namespace_that_is_being_deleted,
        a_suspended_job,
        a_completed_job,
        a_pending_release_of_helm_3,
        a_pending_release_of_helm_4,
        a_neighbour_with_its_own_service,
        a_workload_of_the_same_release,
    ]
);

fn a_pending_release_of_helm_3(cluster: &Cluster) {
    a_pending_helm_release(cluster, Program::Helm3, "third");
}

fn a_pending_release_of_helm_4(cluster: &Cluster) {
    a_pending_helm_release(cluster, Program::Helm4, "fourth");
}

fn held(mut object: Value) -> Value {
    object["metadata"]["finalizers"] = json!(["lab.test/keep"]);
    object
}

fn a_pod_that_is_being_deleted(cluster: &Cluster) {
    let configuration = leftover(cluster, "stopping");
    let pod = create(cluster, &held(objects::pod(&target("stopping"))));
    cluster.client().delete(&path(&pod)).success();
    names(is_kept(cluster, &configuration, fix(cluster, "vwc/stopping")).exits(1), &["Pod stopping/stopping-hook"]);

    cluster.client().patch(&path(&pod), Patch::Merge, &json!({"metadata": {"finalizers": null}})).success();
    wait_gone(cluster, &pod);
    is_removed(cluster, &configuration, fix(cluster, "vwc/stopping"));
}

/// The garbage collector has yet to delete it. Here it never does, because it cannot look that API group up.
fn a_pod_whose_owner_is_gone(cluster: &Cluster) {
    let configuration = leftover(cluster, "ownerless");
    let mut pod = objects::pod(&target("ownerless"));
    pod["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "absent.lab.test/v1", "kind": "ReplicaSet", "name": "gone", "uid": "0"}]);
    create(cluster, &pod);
    names(is_kept(cluster, &configuration, fix(cluster, "vwc/ownerless")).exits(1), &["Pod ownerless/ownerless-hook"]);
}

fn a_pod_in_a_namespace_that_is_being_deleted(cluster: &Cluster) {
    for (id, keeps_its_service) in [("closing", false), ("ending", true)] {
        let configuration = leftover(cluster, id);
        let pod = create(cluster, &held(objects::pod(&target(id))));
        if keeps_its_service {
            create(cluster, &held(objects::service(&target(id))));
        }
        cluster.client().delete(&format!("/api/v1/namespaces/{id}")).success();
        wait_for("the pod's deletion", || {
            cluster.client().get(&path(&pod)).body["metadata"]["deletionTimestamp"].is_string()
        });
        is_removed(cluster, &configuration, fix(cluster, &format!("vwc/{id}")));
    }
}

/// The lab has no Job controller, so it gets no pod.
fn job(id: &str) -> Value {
    let mut template = objects::deployment(&target(id))["spec"]["template"].take();
    template["spec"]["restartPolicy"] = json!("Never");
    let metadata = json!({"namespace": id, "name": format!("{id}-hook")});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template}})
}

fn a_suspended_job(cluster: &Cluster) {
    let configuration = leftover(cluster, "paused");
    let mut job = job("paused");
    job["spec"]["suspend"] = json!(true);
    create(cluster, &job);
    let kept = || is_kept(cluster, &configuration, fix(cluster, "vwc/paused")).exits(1);
    names(kept(), &["Job paused/paused-hook looks like its backend"]);

    create(cluster, &objects::service(&target("paused")));
    let plan = omits(names(kept(), &["Job paused/paused-hook is suspended"]), "--ignore-near-misses");
    paste(cluster, suggested(&plan, "kubectl -n paused patch")).success();
    assert_eq!(stored(cluster, &job).unwrap()["spec"]["suspend"], false);
}

fn a_completed_job(cluster: &Cluster) {
    let configuration = leftover(cluster, "finished");
    let job = create(cluster, &job("finished"));
    let conditions = ["SuccessCriteriaMet", "Complete"].map(|kind| json!({"type": kind, "status": "True"}));
    let time = "2026-01-01T00:00:00Z";
    let status =
        json!({"status": {"startTime": time, "completionTime": time, "succeeded": 1, "conditions": conditions}});
    cluster.client().patch(&format!("{}/status", path(&job)), Patch::Merge, &status).success();
    is_removed(cluster, &configuration, fix(cluster, "vwc/finished"));
}

/// The upgrade waits for a hook that never ends, in another namespace than the backend's.
fn a_pending_helm_release(cluster: &Cluster, helm: Program, id: &str) {
    let home = &format!("{id}-releases");
    for namespace in [id, home] {
        cluster.namespace(namespace);
    }
    let mut hook = job(home);
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": "pre-upgrade"});
    let manifest = Kind::Validating.object(id, &target(id));
    let chart = &chart(cluster, id, &[manifest.clone(), hook.clone()]);
    cluster.helm(helm, &["install", "gate", chart, "-n", home]).success();
    let configuration = stored(cluster, &manifest).unwrap();

    let mut upgrade = cluster.command(helm.path());
    upgrade.args(["upgrade", "gate", chart, "-n", home]);
    let upgrading = cluster.spawn(&format!("helm-{id}"), upgrade);
    wait_for("the hook", || stored(cluster, &hook).is_some());
    let pending = is_kept(cluster, &configuration, fix(cluster, &format!("vwc/{id}"))).exits(1);
    let history = format!("helm -n {home} history gate");
    names(pending, &[&format!("Helm release {home}/gate is pending-upgrade"), &history]);

    drop(upgrading);
    cluster.helm(helm, &["rollback", "gate", "1", "-n", home]).success();
    is_removed(cluster, &configuration, fix(cluster, &format!("vwc/{id}")));
}

fn a_neighbour_with_its_own_service(cluster: &Cluster) {
    let cache = Target::new("market", "bazaar-cache").port(6379);
    let (mut deployment, mut service) = (objects::deployment(&cache), objects::service(&cache));
    deployment["spec"]["template"]["spec"]["containers"][0]["ports"] = json!([{"containerPort": 6379}]);
    service["spec"]["ports"] = json!([{"port": 6379}]);
    cluster.namespace("market");
    cluster.ready_pods(&create(cluster, &deployment));
    let configuration = Kind::Validating.object("market", &Target::new("market", "bazaar-ingress-admission"));
    let configuration = create(cluster, &configuration);
    names(is_kept(cluster, &configuration, fix(cluster, "vwc/market")).exits(1), &["Deployment market/bazaar-cache"]);

    create(cluster, &service);
    let removal = is_removed(cluster, &configuration, fix(cluster, "vwc/market"));
    names(removal, &["Deployment market/bazaar-cache shares a word"]);
}

/// Several Services can select one workload, and a chart need not label it with the release's name.
fn a_workload_of_the_same_release(cluster: &Cluster) {
    let agent = Target::new("watch", "kennel-cluster-agent").port(5005);
    let (mut deployment, mut service) = (objects::deployment(&agent), objects::service(&agent));
    deployment["spec"]["template"]["spec"]["containers"][0]["ports"] = json!([{"containerPort": 5005}]);
    service["spec"]["ports"] = json!([{"port": 5005}]);
    let manifest = Kind::Validating.object("watch", &Target::new("watch", "kennel-admission"));
    cluster.namespace("watch");
    let chart = &chart(cluster, "watch", &[deployment, service, manifest.clone()]);
    cluster.helm(Program::Helm3, &["install", "prod", chart, "-n", "watch"]).success();
    let configuration = stored(cluster, &manifest).unwrap();
    let kept = is_kept(cluster, &configuration, fix(cluster, "vwc/watch")).exits(1);
    names(kept, &["Deployment watch/kennel-cluster-agent looks like its backend"]);

    let forced = is_removed(cluster, &configuration, fix(cluster, "vwc/watch --ignore-near-misses"));
    names(forced, &["did not look for a similar Service or workload"]);
}

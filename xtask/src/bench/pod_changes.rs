//! The bytes that undangle puts into etcd while the pods of backends are replaced.

use lab::{Cluster, Kind, Target, objects, wait_for};

use super::etcd::bytes_put;
use super::table::{Row, count};
use super::{Bench, Group, process, seconds};

const BACKENDS: usize = 300;
const CHANGES: usize = 60;
const GOAL: f64 = 1.5;

pub fn measure(bench: &mut Bench) {
    let cluster = &Cluster::start();
    let client = cluster.client();
    let targets = Vec::from_iter((0..BACKENDS).map(|n| Target::new("backends", format!("controller-manager-{n}"))));
    cluster.namespace("backends");
    for target in &targets {
        client.create(&objects::service(target)).success();
        client.create(&objects::deployment(target)).success();
        client.create(&Kind::Validating.object(&target.name, target)).success();
    }
    for target in &targets {
        cluster.ready_pods(&objects::deployment(target));
        cluster.wait_endpoints(target, 1);
    }
    let without = bytes_of_a_change(cluster, &targets);

    let node = cluster.node(&bench.binary);
    let took = seconds(|| node.install(&bench.deploy.join("enforce").to_string_lossy()));
    let list = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/undangle-backends";
    wait_for("every backend to be listed", || {
        client.get(list).text.matches("'deployments/backends/").count() == BACKENDS
    });
    let own = bytes_of_a_change(cluster, &targets) - without;

    let work = format!("Bytes into etcd for each replaced pod, among {BACKENDS} backends");
    let row = Row::new(work, None, format!("{} B", count(own))).beside(format!(
        "the change's own {} B ({:.2}×)",
        count(without),
        own / without
    ));
    bench.table.add(Group::PodChanges, row.goal(&format!("at most {GOAL}×"), own <= GOAL * without));
    let peaks = node.replicas().into_iter().filter_map(|replica| replica.pid().and_then(process::peak_memory));
    let memory = peaks.fold(0.0, f64::max);
    let row = Row::new(format!("Peak memory: {BACKENDS} backends"), None, format!("{memory:.1} MiB"));
    let row = row.beside(format!("ready {took:.0} s after the install"));
    bench.table.add(Group::PodChanges, row.goal("under 40 MiB", memory < 40.0));
}

/// Each pod is its backend's only one, and the changes are far enough apart for undangle to see each by itself.
fn bytes_of_a_change(cluster: &Cluster, targets: &[Target]) -> f64 {
    let before = bytes_put(cluster);
    for target in targets.iter().take(CHANGES) {
        let deployment = objects::deployment(target);
        let pod = objects::pod(&Target::new(&target.namespace, cluster.pods_of(&deployment).remove(0)));
        cluster.client().delete(&objects::path(&pod)).success();
        cluster.wait_endpoints(target, 0);
        cluster.ready_pods(&deployment);
        cluster.wait_endpoints(target, 1);
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
    (bytes_put(cluster) - before) / CHANGES as f64
}

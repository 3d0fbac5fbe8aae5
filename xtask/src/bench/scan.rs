//! `scan` and `list` with backends that really answer, on clusters of their own.

use std::thread;

use anyhow::ensure;
use lab::{Backend, Behavior, Cluster, Kind, Run, Target, objects, wait_for};
use serde_json::json;

use super::table::{Row, count, time};
use super::{Bench, Group, median, process, seconds};

const REFERENCES: usize = 500;
const BACKENDS: usize = 300;
const BACKENDS_A_NAMESPACE: usize = 3;
const HUNG: usize = 20;
/// The `timeoutSeconds` that a webhook gets by default.
const TIMEOUT: f64 = 10.0;
const RUNS: usize = 5;

pub fn measure(bench: &mut Bench) -> anyhow::Result<()> {
    let (cluster, mut backends) = seed(1);
    let (took, memory) =
        healthy(bench, &cluster, 1, |row, took, memory| row.goal("5 s and 64 MiB", took <= 5.0 && memory <= 64.0))?;
    with_hung_backends(bench, &cluster, &mut backends)?;
    drop((backends, cluster));

    let (cluster, _backends) = seed(10);
    healthy(bench, &cluster, 10, |row, larger, more| {
        row.beside(format!("{:.1}× the time, {:.1}× the memory", larger / took, more / memory))
            .goal("10× or less", larger <= 10.0 * took && more <= 10.0 * memory)
    })?;
    Ok(())
}

/// Gives the seconds and MiB of a default `scan`.
fn healthy(
    bench: &mut Bench,
    cluster: &Cluster,
    scale: usize,
    with_goal: impl Fn(Row, f64, f64) -> Row,
) -> anyhow::Result<(f64, f64)> {
    let run = |args: &[&str]| cluster.command(&bench.binary).args(args).run().success();
    let (references, backends) = (scale * REFERENCES, scale * BACKENDS);
    eprintln!("         {references} references are in place");
    let said = run(&["scan"]).stdout;
    ensure!(said == format!("Checked {references} references: no findings\n"), "not all is verified: {said}");
    let times = |args: &[&str]| median((0..RUNS.div_ceil(scale)).map(|_| seconds(|| run(args))));
    let (took, without_calls, listing) = (times(&["scan"]), times(&["scan", "--no-probe"]), times(&["list"]));
    let memory = process::peak_memory_of(cluster.command(&bench.binary).arg("scan"))?;

    let size = format!("{} references, {} backends", count(references as f64), count(backends as f64));
    let row = Row::new("`scan`", None, format!("{}, {memory:.1} MiB ({size})", time(took)));
    bench.table.add(Group::Scan, with_goal(row, took, memory));
    for (work, took) in [("`scan --no-probe`", without_calls), ("`list`", listing)] {
        bench.table.add(Group::Scan, Row::new(work, None, format!("{} ({size})", time(took))));
    }
    Ok((took, memory))
}

fn with_hung_backends(bench: &mut Bench, cluster: &Cluster, backends: &mut [Backend]) -> anyhow::Result<()> {
    for backend in backends.iter_mut().step_by(BACKENDS / HUNG) {
        backend.start_as(Behavior::Silent);
    }
    let mut report = json!(null);
    let took = seconds(|| report = cluster.command(&bench.binary).args(["scan", "-o=json"]).run().exits(1).json());
    let mut found =
        Vec::from_iter(report["findings"].as_array().into_iter().flatten().map(|it| &it["service"]["name"]));
    found.sort_by_key(|name| name.as_str());
    found.dedup();
    ensure!(found.len() == HUNG, "{} backends have a finding: {report}", found.len());
    let row = Row::new(format!("`scan` while {HUNG} backends hang"), None, time(took));
    bench.table.add(Group::Scan, row.goal("about one timeout of 10 s", took <= 1.5 * TIMEOUT));
    Ok(())
}

fn seed(scale: usize) -> (Cluster, Vec<Backend>) {
    let cluster = Cluster::start();
    let numbers = Vec::from_iter(0..scale * BACKENDS);
    let backends: Vec<_> = thread::scope(|scope| {
        let share = |numbers: &[usize]| Vec::from_iter(numbers.iter().map(|&number| backend(&cluster, number)));
        let shares = Vec::from_iter(numbers.chunks(numbers.len() / 10).map(|it| scope.spawn(move || share(it))));
        shares.into_iter().flat_map(|share| share.join().expect("the backends start")).collect()
    });
    for (number, backend) in backends.iter().cycle().take(scale * REFERENCES).enumerate() {
        let (id, target) = (format!("reference-{number}"), &backend.target);
        let kind = match number % 10 {
            9 => Kind::Crd,
            odd if odd % 2 == 1 => Kind::Mutating,
            _ => Kind::Validating,
        };
        cluster.client().create(&kind.object(&id, target)).success();
        if kind == Kind::Crd {
            // The API server converts nothing while a kind has no object.
            let widget = objects::widget(&id, "v1", &target.namespace, "first");
            wait_for("the kind to be served", || cluster.client().get(&objects::collection(&widget)).status == 200);
            cluster.client().apply(&widget).success();
        }
    }
    (cluster, backends)
}

/// A Deployment with one pod, behind its own Service.
fn backend(cluster: &Cluster, number: usize) -> Backend {
    let target = Target::new(format!("product-{}", number / BACKENDS_A_NAMESPACE), format!("backend-{number}"));
    let mut backend = cluster.backend_for_pod(&target, cluster.deploy_on(&target, &["lab"])[0]);
    backend.start();
    backend
}

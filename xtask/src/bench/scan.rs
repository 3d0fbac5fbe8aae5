//! `scan` beside `kubectl get`, and `list` beside `scan`, in the cluster without undangle.

use anyhow::ensure;
use lab::{Authority, Cluster, Kind, Patch, Run, Target, objects, wait_for};
use serde_json::json;

use super::stage::Stage;
use super::table::{Row, time};
use super::{Bench, Group, median, process, seconds};

const SERVICES_A_REFERENCE: usize = 20;
const RUNS: usize = 7;
/// What `scan` reads in a healthy cluster.
const KINDS: &str = "validatingwebhookconfigurations,mutatingwebhookconfigurations,customresourcedefinitions,\
                     apiservices,services,endpointslices,deployments,statefulsets,daemonsets,networkpolicies,namespaces";

pub fn measure(bench: &mut Bench, stage: &Stage) -> anyhow::Result<()> {
    let (cluster, references) = (stage.bare, stage.services / SERVICES_A_REFERENCE);
    let bundle = Authority::default().bundle();
    let kinds = [Kind::Validating, Kind::Mutating, Kind::Validating, Kind::Mutating, Kind::Crd].into_iter().cycle();
    let referrers = stage.spread(references).zip(kinds).map(|(target, kind)| {
        give_workload(cluster, &target);
        cluster.client().create(&kind.object(&target.name.clone(), &target.ca_bundle(&bundle))).success().body
    });
    let referrers: Vec<_> = referrers.collect();
    wait_for("the Deployments' pods", || cluster.client().get("/api/v1/pods").success().items().len() == references);

    let scan = || {
        let mut scan = cluster.command(&bench.binary);
        // The seeded Services have no cluster IP, to be quick.
        scan.args(["scan", "--skip=headless-service"]);
        scan
    };
    let report = scan().arg("--output=json").run().success().json();
    ensure!(report["findings"] == json!([]), "the cluster is not healthy: {report}");
    let said = scan().run().success();
    ensure!(said.to_string().contains(&format!("{references} references")), "it did not see every reference: {said}");
    // The plain table is kubectl's quickest output. The first run fills its cache of the API's discovery.
    let get = || cluster.kubectl(&["get", "--all-namespaces", KINDS]).success();
    get();
    let list = || cluster.command(&bench.binary).arg("list").run().success();
    let listed = list();
    ensure!(listed.stdout.contains(&format!("\n{references} references")), "it did not list every reference: {listed}");
    let runs = [(); RUNS].map(|()| [seconds(|| scan().run().success()), seconds(get), seconds(list)]);
    let [own, peer, listing] = [0, 1, 2].map(|side| median(runs.map(|run| run[side])));
    let memory = process::peak_memory_of(&mut scan())?;
    let row = Row::new("`scan`", stage.services, format!("{}, {memory:.1} MiB ({references} references)", time(own)))
        .beside(format!("`kubectl get` {} ({:.1}×)", time(peer), peer / own))
        .goal("under 2 s, and no slower", own < 2.0 && own <= peer);
    bench.table.add(Group::Scan, row);
    let row = Row::new("`list`", stage.services, format!("{} ({references} references)", time(listing)))
        .beside(format!("`scan` {} ({:.1}×)", time(own), own / listing))
        .goal("no slower", listing <= own);
    bench.table.add(Group::Scan, row);
    referrers.iter().for_each(|referrer| drop(cluster.client().delete(&objects::path(referrer)).success()));
    Ok(())
}

/// A Service without a selector would spare `scan` the look at what runs behind it.
fn give_workload(cluster: &Cluster, target: &Target) {
    let service = objects::service(target);
    cluster.client().patch(&objects::path(&service), Patch::Merge, &service).success();
    cluster.client().create(&objects::deployment(target)).success();
}

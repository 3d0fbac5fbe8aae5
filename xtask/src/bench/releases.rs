//! `lint --build` of cached HelmReleases, beside `helm template` alone.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::ensure;
use lab::{ChartServer, Kubernetes, Program, Run};
use serde_json::json;

use super::lint::on_every_core;
use super::table::{Row, time};
use super::{Bench, Group, median, seconds};

const RELEASES: usize = 70;
const RUNS: usize = 5;

pub fn measure(bench: &mut Bench) -> anyhow::Result<()> {
    // The server moves its thread into a network of its own.
    let binary = bench.binary.clone();
    let (own, peer) = std::thread::spawn(move || compare(&binary)).join().expect("the benchmark runs")?;
    let row = Row::new(format!("`lint --build` of {RELEASES} cached HelmReleases"), None, time(own));
    let row = row.beside(format!("`helm template` {} (`lint` takes {:.2}×)", time(peer), own / peer));
    bench.table.add(Group::Lint, row.goal("At most 1.3×", own <= 1.3 * peer));
    Ok(())
}

/// Each release has its own version of undangle's chart, and one Flux Kustomization deploys them all.
fn compare(binary: &Path) -> anyhow::Result<(f64, f64)> {
    let (server, scratch) = (ChartServer::start(), tempfile::tempdir()?);
    let (repository, home) = (scratch.path().join("repository"), scratch.path().join("home"));
    fs::create_dir_all(repository.join("apps"))?;
    fs::create_dir(&home)?;
    symlink(Program::Helm3.path(), home.join("helm"))?;
    symlink(Program::Kubectl(Kubernetes::selected()).path(), home.join("kubectl"))?;
    let write = |file: &str, version: &str, kind: &str, name: &str, spec| {
        let object = json!({"apiVersion": version, "kind": kind, "metadata": {"namespace": "flux-system", "name": name}, "spec": spec});
        fs::write(repository.join(file), object.to_string())
    };
    let spec = json!({"path": "apps", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}});
    write("cluster.yaml", "kustomize.toolkit.fluxcd.io/v1", "Kustomization", "apps", spec)?;
    let spec = json!({"url": format!("http://{}", server.address())});
    write("apps/source.yaml", "source.toolkit.fluxcd.io/v1", "HelmRepository", "charts", spec)?;
    for place in 0..RELEASES {
        let (name, version) = (format!("release-{place}"), format!("1.0.{place}"));
        server.publish(&lab::repository("deploy/chart"), "undangle", &version);
        let chart =
            json!({"chart": "undangle", "version": version, "sourceRef": {"kind": "HelmRepository", "name": "charts"}});
        let spec = json!({"chart": {"spec": chart}, "releaseName": name, "targetNamespace": name});
        write(&format!("apps/{name}.yaml"), "helm.toolkit.fluxcd.io/v2", "HelmRelease", &name, spec)?;
    }

    let lint = || {
        let mut lint = Command::new(binary);
        lint.env_clear().env("PATH", &home).env("HOME", &home).current_dir(&repository);
        lint.args(["lint", "--build", "."]).run().success()
    };
    let first = lint();
    ensure!(first.stdout.contains(&format!("and {RELEASES} HelmReleases: no findings")), "{first}");
    let (downloads, cache) = (server.requests(), fs::read_dir(home.join(".cache/undangle/charts-v1"))?);
    let charts = cache.map(|entry| Ok(entry?.path())).collect::<anyhow::Result<Vec<_>>>()?;
    let template = |chart: &_| {
        let mut helm = Program::Helm3.command();
        helm.args(["template", "--include-crds", "--skip-schema-validation", "--kube-version=1.34.0", "-n", "own"]);
        helm.arg(chart).run().success();
    };
    // In turns, so that other work on the machine slows both.
    let times = [(); RUNS].map(|()| (seconds(lint), seconds(|| on_every_core(&charts, template))));
    ensure!(charts.len() == RELEASES && server.requests() == downloads, "the charts were not cached");
    Ok((median(times.map(|(own, _)| own)), median(times.map(|(_, peer)| peer))))
}

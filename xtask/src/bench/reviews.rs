//! Reviews sent straight to a server: undangle, OPA, and the floor.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use lab::{Authority, Cluster, Kind, Target};
use serde_json::{Value, json};

use super::admission_review::review;
use super::corpus::Corpus;
use super::opa::{self, Tuning};
use super::server::Server;
use super::stage::{Stage, leader};
use super::table::{Row, count, time};
use super::wrk::{self, Load};
use super::{Bench, Group, median, process};

const ROUNDS: usize = 3;
const SECONDS: u32 = 3;

const LARGE: &str = "UPDATE review of the largest CRD";
const LARGE_MEMORY: &str = "Peak memory: the large reviews too";

pub fn speed(bench: &mut Bench, stage: &Stage) -> anyhow::Result<()> {
    let (cluster, services) = (stage.guarded, stage.services);
    let undangle = Server::undangle(cluster, &bench.binary);
    let opa = Server::opa(cluster, &opa::write_data(cluster)?, Tuning::Speed);
    let floor = Server::floor(cluster, bench.floor.as_ref().expect("it is built for this group"));
    let (judges, racers) = ([&undangle, &opa], [&undangle, &opa, &floor]);

    let [own, peer, least] = race(cluster, racers, &small_review(stage, judges)?);
    bench.table.add(Group::Reviews, rates("Small CRD review", services, [&own, &peer, &least], 10.0));
    let beside = format!("OPA {} ({:.1}×); floor {}", time(peer.p99), peer.p99 / own.p99, time(least.p99));
    let p99 = Row::new("Small CRD review, p99", services, time(own.p99)).beside(beside);
    bench.table.add(Group::Reviews, p99.goal("a tenth of OPA's", own.p99 * 10.0 <= peer.p99));

    let Some(corpus) = &bench.corpus else {
        bench.table.add(Group::Reviews, Row::without_corpus(LARGE, services));
        return Ok(());
    };
    let body = large_review(stage, corpus, judges)?;
    let mut row = rates(LARGE, services, race(cluster, racers, &body).each_ref(), 20.0);
    row.undangle += &format!(" of {:.2} MB", fs::metadata(&body)?.len() as f64 / 1e6);
    bench.table.add(Group::Reviews, row);
    Ok(())
}

/// Memory is read off the leader, which also keeps the index, and off an OPA that saves it.
pub fn peak_memory(bench: &mut Bench, stage: &Stage) -> anyhow::Result<()> {
    let opa = Server::opa(stage.guarded, &opa::write_data(stage.guarded)?, Tuning::Memory);
    let servers = [&Server::replica(&leader(&stage.node)), &opa];
    let small = memory("Peak memory: start-up and small reviews", stage, servers, &small_review(stage, servers)?);
    bench.table.add(Group::Memory, small);
    let large = match &bench.corpus {
        Some(corpus) => memory(LARGE_MEMORY, stage, servers, &large_review(stage, corpus, servers)?),
        None => Row::without_corpus(LARGE_MEMORY, stage.services),
    };
    bench.table.add(Group::Memory, large);
    Ok(())
}

fn small_review(stage: &Stage, judges: [&Server; 2]) -> anyhow::Result<PathBuf> {
    let healthy = healthy(stage);
    write_review(stage, judges, &healthy, &stored(stage, &Kind::Crd.object("small", &healthy)), None)
}

fn large_review(stage: &Stage, corpus: &Corpus, judges: [&Server; 2]) -> anyhow::Result<PathBuf> {
    let healthy = healthy(stage);
    let old = stored(stage, &corpus.crds(stage.guarded, &healthy)?[0]);
    let mut new = old.clone();
    new["metadata"]["labels"]["updated"] = json!("true");
    write_review(stage, judges, &healthy, &new, Some(&old))
}

fn healthy(stage: &Stage) -> Target {
    Target::seeded(stage.services / 2).ca_bundle(Authority::default().bundle())
}

/// Gives the file for wrk, once the `judges` have shown that they judge such a review correctly.
fn write_review(
    stage: &Stage,
    judges: [&Server; 2],
    healthy: &Target,
    crd: &Value,
    old: Option<&Value>,
) -> anyhow::Result<PathBuf> {
    judges.iter().try_for_each(|server| check_verdicts(server, healthy, crd, old))?;
    let file = stage.guarded.folder().join("review.json");
    fs::write(&file, review(crd, old).to_string())?;
    Ok(file)
}

fn rates(work: &'static str, services: usize, loads: [&Load; 3], goal: f64) -> Row {
    let [own, peer, floor] = loads.map(|load| load.rate);
    Row::new(work, services, format!("{}/s", count(own)))
        .beside(format!("OPA {}/s ({:.1}×); floor {}/s", count(peer), own / peer, count(floor)))
        .goal(&format!("{goal}× OPA"), own >= goal * peer)
}

fn memory(work: &'static str, stage: &Stage, servers: [&Server; 2], body: &Path) -> Row {
    let [own, peer] = servers.map(|server| {
        wrk::post(stage.guarded, &server.url(), body, SECONDS);
        process::peak_memory(server.pid).expect("it has just answered")
    });
    Row::new(work, stage.services, format!("{own:.1} MiB"))
        .beside(format!("OPA {peer:.1} MiB ({:.1}×)", peer / own))
        .goal("under 40 MiB and a quarter of OPA's", own < 40.0 && own * 4.0 <= peer)
}

/// The servers take turns, so that a slow minute of the machine falls on all. The first round only warms them up.
fn race(cluster: &Cluster, servers: [&Server; 3], body: &Path) -> [Load; 3] {
    let round = |seconds| servers.map(|server| wrk::post(cluster, &server.url(), body, seconds));
    round(1);
    let rounds = [SECONDS; ROUNDS].map(round);
    [0, 1, 2].map(|n| Load {
        rate: median(rounds.iter().map(|loads| loads[n].rate)),
        p99: median(rounds.iter().map(|loads| loads[n].p99)),
    })
}

/// With the defaults and the metadata that the API server adds before it asks a webhook.
fn stored(stage: &Stage, crd: &Value) -> Value {
    stage.bare.client().with_query("dryRun=All").create(crd).success().body
}

/// A rate means nothing unless the server does the job.
fn check_verdicts(server: &Server, healthy: &Target, crd: &Value, old: Option<&Value>) -> anyhow::Result<()> {
    let cases = [
        (healthy.client_config(), None),
        (json!({"url": "https://convert.test"}), None),
        (Target::new(&healthy.namespace, "gone").client_config(), Some("service-missing")),
        (Target::new("gone", &healthy.name).client_config(), Some("service-missing")),
        (healthy.clone().port(9443).client_config(), Some("port-missing")),
        (Stage::unready().client_config(), Some("no-endpoints")),
    ];
    for (config, expected) in cases {
        let mut crd = crd.clone();
        crd["spec"]["conversion"]["webhook"]["clientConfig"] = config;
        let answer = server.post(&review(&crd, old)).success();
        let response = &answer.body["response"];
        // OPA's policy has no allowances, so it rejects some of what undangle only warns about.
        let message =
            if response["allowed"] == true { &response["warnings"][0] } else { &response["status"]["message"] };
        let check = message.as_str().and_then(|message| message.split(':').next());
        ensure!(check == expected, "expected {expected:?} of {}, got {answer}", server.url());
    }
    Ok(())
}

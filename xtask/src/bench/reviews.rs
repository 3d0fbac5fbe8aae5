//! Reviews sent straight to a server: undangle, OPA, and the floor.

use std::fs;
use std::path::Path;

use anyhow::ensure;
use lab::{Authority, Cluster, Kind, Target};
use serde_json::{Value, json};

use super::opa::{self, Tuning};
use super::server::Server;
use super::stage::Stage;
use super::table::{Row, count, time};
use super::wrk::{self, Load};
use super::{Bench, Group, median, process};

const ROUNDS: usize = 3;
const SECONDS: u32 = 3;

const LARGE: &str = "UPDATE review of the largest CRD";

pub fn measure(bench: &mut Bench, stage: &Stage, floor: &Path) -> anyhow::Result<()> {
    let (cluster, services) = (stage.guarded, stage.services);
    let data = opa::write_data(cluster)?;
    let undangle = Server::undangle(cluster, &bench.binary);
    let (fast_opa, floor) = (Server::opa(cluster, &data, Tuning::Speed), Server::floor(cluster, floor));
    // Memory is read off the leader, which also keeps the index, and off an OPA that saves it.
    let (leader, lean_opa) = (Server::replica(&stage.leader()), Server::opa(cluster, &data, Tuning::Memory));
    let (judges, racers) = ([&undangle, &fast_opa, &leader, &lean_opa], [&undangle, &fast_opa, &floor]);
    let body = cluster.folder().join("review.json");
    let healthy = Target::seeded(services / 2).ca_bundle(Authority::default().bundle());
    let mut add = |group, row| bench.table.add(group, row);

    let small = stored(stage, &Kind::Crd.object("small", &healthy));
    judges.iter().try_for_each(|server| check_verdicts(server, &healthy, &small, None))?;
    fs::write(&body, review(&small, None).to_string())?;
    let [own, peer, least] = race(cluster, racers, &body);
    add(Group::Reviews, rates("Small CRD review", services, [&own, &peer, &least], 10.0));
    let beside = format!("OPA {} ({:.1}×); floor {}", time(peer.p99), peer.p99 / own.p99, time(least.p99));
    let p99 = Row::new("Small CRD review, p99", services, time(own.p99)).beside(beside);
    add(Group::Reviews, p99.goal("a tenth of OPA's", own.p99 * 10.0 <= peer.p99));
    add(Group::Memory, memory("Peak memory: start-up and small reviews", stage, [&leader, &lean_opa], &body));

    let Some(corpus) = &bench.corpus else {
        add(Group::Reviews, Row::without_corpus(LARGE, services));
        return Ok(());
    };
    let old = stored(stage, &corpus.crds(cluster, &healthy)?[0]);
    let mut new = old.clone();
    new["metadata"]["labels"]["updated"] = json!("true");
    judges.iter().try_for_each(|server| check_verdicts(server, &healthy, &new, Some(&old)))?;
    fs::write(&body, review(&new, Some(&old)).to_string())?;
    let mut row = rates(LARGE, services, race(cluster, racers, &body).each_ref(), 20.0);
    row.undangle += &format!(" of {:.2} MB", fs::metadata(&body)?.len() as f64 / 1e6);
    add(Group::Reviews, row);
    add(Group::Memory, memory("Peak memory: the large reviews too", stage, [&leader, &lean_opa], &body));
    Ok(())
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

pub fn review(crd: &Value, old: Option<&Value>) -> Value {
    let kind = json!({"group": "apiextensions.k8s.io", "version": "v1", "kind": "CustomResourceDefinition"});
    let resource = json!({"group": "apiextensions.k8s.io", "version": "v1", "resource": "customresourcedefinitions"});
    let (operation, options) = if old.is_some() { ("UPDATE", "UpdateOptions") } else { ("CREATE", "CreateOptions") };
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "6f1d0c52-3b7e-4a89-9c14-d25e8a70b3f6",
        "kind": kind,
        "resource": resource,
        "requestKind": kind,
        "requestResource": resource,
        "name": crd["metadata"]["name"],
        "operation": operation,
        "userInfo": {"username": "admin", "groups": ["system:masters", "system:authenticated"]},
        "object": crd,
        "oldObject": old,
        "dryRun": false,
        "options": {"apiVersion": "meta.k8s.io/v1", "kind": options, "fieldManager": "kubectl"},
    }})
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
        let check = response["status"]["message"].as_str().and_then(|message| message.split(':').next());
        let right = check == expected && response["allowed"] == expected.is_none();
        ensure!(right, "expected {expected:?} of {}, got {answer}", server.url());
    }
    Ok(())
}

//! What the memory limit must hold besides the Services.

use std::io::Write;
use std::thread;

use anyhow::ensure;
use lab::{Client, Kind, Target, objects};
use serde_json::{Value, json};

use super::admission_review::review;
use super::stage::{Stage, leader};
use super::table::Row;
use super::{Bench, Group};

/// The listener's limits.
const MAX_BODY: usize = 16 << 20;
const SMALL_BODY: usize = 32 << 10;
const CONNECTIONS: usize = 512;
const CLIENTS: usize = 8;

const CRDS: &str = "Peak memory: start-up with all CRDs of the corpus";

pub fn measure(bench: &mut Bench, stage: &Stage) -> anyhow::Result<()> {
    let (client, target) = (stage.guarded.client(), Target::seeded(0));
    let crds = bench.corpus.as_ref().map(|corpus| corpus.crds(stage.guarded, &target)).transpose()?.unwrap_or_default();
    crds.iter().for_each(|crd| drop(client.create(crd).success()));
    stage.restart();
    let megabytes = crds.iter().map(|crd| crd.to_string().len()).sum::<usize>() as f64 / 1e6;
    let row = Row::new(
        CRDS,
        stage.services,
        format!("{:.1} MiB ({} CRDs, {megabytes:.1} MB)", stage.peak_memory(), crds.len()),
    );
    let row = row.goal("under 40 MiB", stage.peak_memory() < 40.0);
    bench.table.add(Group::Memory, if crds.is_empty() { Row::without_corpus(CRDS, stage.services) } else { row });

    overload(&leader(&stage.node).https())?;
    let work = "Peak memory: then 16 MiB bodies, and every connection in use";
    bench.table.add(Group::Memory, Row::new(work, stage.services, format!("{:.1} MiB", stage.peak_memory())));
    crds.iter().for_each(|crd| drop(client.delete(&objects::path(crd)).success()));
    Ok(())
}

/// Eight clients send the largest bodies, while the other connections each hold an unfinished small one.
fn overload(server: &Client) -> anyhow::Result<()> {
    let padding = "A".repeat(MAX_BODY - 4096);
    let dangling = Target::new("default", "gone");
    let crd = |edit: &dyn Fn(&mut Value)| {
        let mut crd = Kind::Crd.object("huge", &dangling);
        edit(&mut crd);
        review(&crd, None).to_string()
    };
    // What is cut out, what is passed over, what is kept while the finding is confirmed, and what grows when parsed.
    let bodies = [
        crd(&|crd| crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = json!(padding)),
        crd(&|crd| crd["metadata"]["annotations"]["padding"] = json!(padding)),
        crd(&|crd| crd["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"] = json!(padding)),
        crd(&|crd| crd["webhooks"] = vec![json!({}); 99_000].into()),
    ];
    let head = format!("POST /validate HTTP/1.1\r\nHost: undangle\r\nContent-Length: {SMALL_BODY}\r\n\r\n");
    let unfinished = head + &" ".repeat(SMALL_BODY - 1);
    for body in bodies {
        let stalled = (CLIENTS..CONNECTIONS).map(|_| {
            let mut stream = server.connect()?;
            stream.write_all(unfinished.as_bytes()).map(|()| stream)
        });
        let _stalled = stalled.collect::<Result<Vec<_>, _>>()?;
        let send = || [(); 3].map(|()| server.send("POST", "/validate", "application/json", body.as_bytes()));
        let answers = thread::scope(|scope| [(); CLIENTS].map(|()| scope.spawn(send)).map(|sent| sent.join()));
        let answers: Vec<_> = answers.into_iter().flatten().flatten().collect();
        let was_read = answers.iter().any(|answer| matches!(answer.status, 200 | 413));
        ensure!(was_read, "no large body was read: {}", answers[0]);
    }
    Ok(())
}

//! How soon the fence covers a new CRD whose conversion Service is missing.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use lab::{Client, Cluster, Kind, Response, Target, objects, wait_for};
use serde_json::Value;

use super::stage::Stage;
use super::table::Row;
use super::{Bench, Group, items, median};

const CRDS: usize = 30;
const TIMEOUT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(2);

type Write = fn(&Client, &Value) -> Response;

/// The API server holds a `create` back for 2 s while the CRD is new, but not an apply.
const WRITES: [(&str, Write); 2] = [("`create`", Client::create), ("server-side apply", Client::apply)];

pub fn measure(bench: &mut Bench, stage: &Stage) -> anyhow::Result<()> {
    let (fence, mut delays) = (FenceWatch::start(stage.guarded)?, Vec::new());
    let with = install_crds(stage.guarded, |group, answered| {
        delays.push(fence.wait_for_rule(group)?.saturating_duration_since(answered).as_secs_f64() * 1000.0);
        Ok(())
    })?;
    let without = install_crds(stage.bare, |_, _| Ok(()))?;

    let worst = delays.iter().copied().fold(0.0, f64::max);
    let delay = format!("median {:.0} ms, worst {worst:.0} ms of {CRDS}", median(delays));
    bench.table.add(Group::Fence, Row::new("From a new CRD to its rule in the fence", stage.services, delay));
    for (n, (write, _)) in WRITES.iter().enumerate() {
        let row =
            Row::new(format!("First objects admitted, by {write}"), stage.services, format!("{} of {CRDS}", with[n]))
                .beside(format!("without {} of {CRDS}", without[n]))
                .goal_at_any_size("none", with[n] == 0);
        bench.table.add(Group::Fence, row);
    }
    Ok(())
}

/// Counts the first objects that each of the [`WRITES`] got in. `created` gets each CRD's group and time of creation.
fn install_crds(
    cluster: &Cluster,
    mut created: impl FnMut(&Value, Instant) -> anyhow::Result<()>,
) -> anyhow::Result<[usize; 2]> {
    let (client, missing) = (cluster.client(), Target::new(Target::seeded(0).namespace, "missing"));
    let ids: Vec<_> = (0..CRDS).map(|n| format!("fenced-{n}")).collect();
    let crds: Vec<_> = ids.iter().map(|id| Kind::Crd.object(id, &missing)).collect();
    let admitted = thread::scope(|scope| {
        let mut writers = [Vec::new(), Vec::new()];
        for ((id, crd), round) in ids.iter().zip(&crds).zip(0..) {
            client.with_query("fieldManager=helm").create(crd).success();
            let answered = Instant::now();
            for (n, (_, write)) in WRITES.into_iter().enumerate() {
                let object = objects::widget(id, "v1", &missing.namespace, &format!("first-{n}"));
                writers[n].push(scope.spawn(move || is_admitted_once_served(client, write, &object)));
            }
            created(&crd["spec"]["group"], answered)?;
            // The pauses differ, so that the CRDs do not fall into step with a timer of undangle's.
            sleep(Duration::from_millis(250 + round * 97 % 250));
        }
        anyhow::Ok(
            writers.map(|all| all.into_iter().map(|one| usize::from(one.join().expect("it has an answer"))).sum()),
        )
    })?;
    crds.iter().for_each(|crd| drop(client.delete(&objects::path(crd)).success()));
    crds.iter().for_each(|crd| wait_for("a CRD to go", || client.get(&objects::path(crd)).status == 404));
    Ok(admitted)
}

fn is_admitted_once_served(client: &Client, write: Write, object: &Value) -> bool {
    let began = Instant::now();
    let mut answer = write(client, object);
    // 503: the API server is replacing its handler for the CRD.
    while matches!(answer.status, 404 | 503) && began.elapsed() < TIMEOUT {
        sleep(POLL);
        answer = write(client, object);
    }
    let fenced = answer.status == 403 && answer.message().contains("conversion-broken");
    assert!(answer.is_success() || fenced, "a first object failed, but not at the fence: {answer}");
    if answer.is_success() {
        // Or the API server would try to convert it again and again, and so slow the later rounds.
        client.delete(&objects::path(object));
    }
    answer.is_success()
}

/// Each version of the configuration `undangle-fence`, and when it arrived.
struct FenceWatch {
    kubectl: Child,
    events: Receiver<(Instant, String)>,
}

impl FenceWatch {
    fn start(cluster: &Cluster) -> anyhow::Result<Self> {
        let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations\
                    ?watch=true&resourceVersion=0&fieldSelector=metadata.name=undangle-fence";
        let mut kubectl = cluster.kubectl_command().args(["get", "--raw", path]).stdout(Stdio::piped()).spawn()?;
        let lines = BufReader::new(kubectl.stdout.take().expect("it is piped")).lines();
        let (sender, events) = mpsc::channel();
        thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send((Instant::now(), line))));
        let watch = Self { kubectl, events };
        let (_, first) = watch.events.recv_timeout(TIMEOUT).context("the watch of the fence did not begin")?;
        ensure!(serde_json::from_str::<Value>(&first)?["type"] == "ADDED", "cannot watch the fence: {first}");
        Ok(watch)
    }

    fn wait_for_rule(&self, group: &Value) -> anyhow::Result<Instant> {
        loop {
            let (at, line) = self.events.recv_timeout(TIMEOUT).with_context(|| format!("no rule for {group}"))?;
            let event: Value = serde_json::from_str(&line)?;
            let mut rules = items(&event["object"]["webhooks"]).iter().flat_map(|webhook| items(&webhook["rules"]));
            if rules.any(|rule| items(&rule["apiGroups"]).contains(group)) {
                return Ok(at);
            }
        }
    }
}

impl Drop for FenceWatch {
    fn drop(&mut self) {
        let _ = self.kubectl.kill();
        let _ = self.kubectl.wait();
    }
}

//! The audit of backends that are ready and broken, with `deploy/observe`.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::UNIX_EPOCH;
use std::{fs, thread};

use lab::{Authority, Behavior, Client, Cluster, ClusterOptions, Kind, Node, Patch, Target, days_from_now, objects};
use serde_json::{Value, json};

use super::{events, logged, node, total};
use crate::raw_request::RawRequest;
use crate::repair::support::{create, wait_refused};

const QUICK: [(&str, &str); 2] = [("UNDANGLE_GRACE", "3s"), ("UNDANGLE_AUDIT_INTERVAL", "1s")];

/// `CHECK OBJECT` for each Event with this reason.
pub fn reported(cluster: &Cluster, reason: &str) -> BTreeSet<String> {
    let short = |event: &Value| {
        let check = event["message"].as_str().unwrap().split(':').next().unwrap();
        format!("{check} {}", event["involvedObject"]["name"].as_str().unwrap())
    };
    events(cluster, reason).iter().map(short).collect()
}

/// Does the `work` until these Events exist, and asserts that there are no others.
#[track_caller]
pub fn wait_events(cluster: &Cluster, reason: &str, expected: &[&str], work: impl Fn()) {
    let expected = BTreeSet::from_iter(expected.iter().map(|&one| one.to_owned()));
    let found = lab::wait_until(reason, || {
        work();
        let found = reported(cluster, reason);
        if found.is_superset(&expected) { Ok(found) } else { Err(format!("only {found:?}")) }
    });
    assert_eq!(found, expected);
}

fn count_logged(node: &Node, words: &str) -> usize {
    node.logs().iter().filter(|line| line["message"].to_string().contains(words)).count()
}

#[test]
fn calls_that_keep_failing_on_one_of_two_api_servers_are_reported_once_and_cleared() {
    let cluster = &Cluster::start_with(ClusterOptions { api_servers: 2, ..ClusterOptions::default() });
    let (client, node) = (&cluster.clients()[1], node(cluster, &QUICK));
    let [mut broken, mut strict, mut recovered] =
        ["broken", "strict", "recovered"].map(|name| cluster.backend(&Target::new("default", name)));
    let unready = Target::new("default", "unready").ca_bundle(Authority::default().bundle());
    cluster.unready_service(&unready);
    let mut open = Kind::Mutating.object("open", &broken.target);
    open["webhooks"][0]["failurePolicy"] = json!("Ignore");
    create(cluster, &open);
    create(cluster, &Kind::Crd.object("converted", &broken.target));
    let closed = [
        ("closed", &broken.target),
        ("strict", &strict.target),
        ("recovered", &recovered.target),
        ("unready", &unready),
    ];
    closed.iter().for_each(|(id, target)| drop(create(cluster, &Kind::Validating.object(id, target))));
    let write = |id| client.with_query("dryRun=All").create(&objects::config_map(id, "default", "any"));
    let write_all = || {
        ["open", "closed", "strict", "unready"].into_iter().for_each(|id| drop(write(id)));
        client.with_query("dryRun=All").create(&objects::widget("converted", "v2", "default", "any"));
    };
    broken.start_as(Behavior::FailsReviews("403 Forbidden"));
    strict.start_as(Behavior::Denies(503));
    recovered.start_as(Behavior::ServerError);
    wait_refused("an error on the server", || write("recovered"));
    recovered.start();

    node.hold(true);
    node.apply("observe").success();
    let balancer = Balancer::start(cluster);
    node.set_env("KUBECONFIG", balancer.kubeconfig.to_str().unwrap());
    node.set_env("UNDANGLE_AUDIT_CERTIFICATES", "false");
    node.hold(false);
    node.wait_armed();

    let failing = ["calls-failing closed", "calls-failing open", "calls-failing widgets.converted.lab.test"];
    let dangling = [&failing[..], &["no-endpoints unready"]].concat();
    wait_events(cluster, "Dangling", &dangling, write_all);
    let counted =
        |severity| total(&node, "undangle_dangling_references", &[("check", "calls-failing"), ("severity", severity)]);
    assert_eq!([counted("error"), counted("warning")], [2.0, 1.0]);
    let described = cluster.kubectl(&["describe", "mutatingwebhookconfiguration", "open"]).success().stdout;
    assert!(described.contains("with status 403") && described.contains("failed open"), "{described}");
    assert_eq!(total(&node, "undangle_call_counters_readable", &[]), 1.0);
    assert_eq!(total(&node, "undangle_backend_pods", &[]), 0.0, "the handshakes are off");

    broken.start();
    wait_events(cluster, "Repaired", &failing, write_all);
    assert_eq!(logged(&node, "dangling").len(), dangling.len());

    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/undangle";
    let mut rules = client.get(role).success().body["rules"].take();
    rules.as_array_mut().unwrap().retain(|rule| rule["nonResourceURLs"].is_null());
    client.patch(role, Patch::Merge, &json!({"rules": rules})).success();
    let complaints = || count_logged(&node, "cannot read the API server's /metrics");
    lab::wait_for("the refusal to be logged", || complaints() > 0);
    let readings = balancer.readings.load(SeqCst);
    cluster.set_ready(&recovered.target, false);
    wait_events(cluster, "Dangling", &[&dangling[..], &["no-endpoints recovered"]].concat(), || ());
    lab::wait_for("more refusals", || balancer.readings.load(SeqCst) > readings + 1);
    assert_eq!((complaints(), total(&node, "undangle_call_counters_readable", &[])), (1, 0.0));
}

#[test]
fn bad_certificates_are_reported_and_a_pod_that_cannot_be_reached_is_not() {
    let cluster = &Cluster::start();
    let node = node(cluster, &[&QUICK[..], &[("UNDANGLE_AUDIT_CALLS", "false")]].concat());
    let backends = ["expired", "expiring", "foreign", "walled"].map(|name| {
        let backend = cluster.backend(&Target::new("default", name));
        create(cluster, &Kind::Validating.object(name, &backend.target));
        backend
    });
    let [mut expired, mut expiring, mut foreign, mut walled] = backends;
    let end = days_from_now(-1);
    expired.start_with(&expired.authority.issue_valid(&expired.target.dns_name(), days_from_now(-9)..end));
    let ending = days_from_now(-360)..days_from_now(3);
    expiring.start_with(&expiring.authority.issue_valid(&expiring.target.dns_name(), ending));
    walled.stop();
    node.apply("observe").success();
    node.wait_armed();

    // This one goes bad after it was found sound.
    let pods = |result| total(&node, "undangle_backend_pods", &[("certificate", result)]);
    lab::wait_for("every pod to be tried", || [pods("checked"), pods("unchecked")] == [3.0, 1.0]);
    foreign.start_with(&Authority::default().issue(&foreign.target.dns_name()));
    let mismatched = ["tls-mismatch expired", "tls-mismatch foreign"];
    wait_events(cluster, "Dangling", &[&mismatched[..], &["cert-expiring expiring"]].concat(), || ());
    assert_eq!(total(&node, "undangle_dangling_references", &[("check", "tls-mismatch"), ("severity", "error")]), 2.0);
    let first_expiry = total(&node, "undangle_backend_certificate_expiry_timestamp_seconds", &[]);
    assert_eq!(first_expiry, end.duration_since(UNIX_EPOCH).unwrap().as_secs() as f64);

    expired.start();
    foreign.start();
    wait_events(cluster, "Repaired", &mismatched, || ());
    assert_eq!(logged(&node, "dangling").len(), 3);
    for backend in [&expired, &expiring, &foreign] {
        assert!(backend.connections() > 0 && backend.requests() == 0, "only handshakes are sent");
    }
    assert_eq!(total(&node, "undangle_call_counters_readable", &[]), 0.0, "the counters are not read");

    // Nobody calls it. Unlike `walled`, it has taken connections before. Losing sight of its certificate is no repair.
    expiring.stop();
    let dangling = [&mismatched[..], &["cert-expiring expiring", "unreachable expiring"]].concat();
    wait_events(cluster, "Dangling", &dangling, || ());
    wait_events(cluster, "Repaired", &mismatched, || ());
}

/// One address for all API servers, which take turns to answer `/metrics`.
struct Balancer {
    /// That of undangle's ServiceAccount.
    kubeconfig: PathBuf,
    readings: Arc<AtomicUsize>,
    listener: Arc<TcpListener>,
    stopped: Arc<AtomicBool>,
}

impl Balancer {
    fn start(cluster: &Cluster) -> Self {
        let listener = Arc::new(TcpListener::bind("127.0.0.1:0").unwrap());
        let own = fs::read(cluster.kubeconfig_for("undangle-system", "undangle")).unwrap();
        let mut config: Value = serde_json::from_slice(&own).unwrap();
        config["clusters"][0]["cluster"] = json!({"server": format!("http://{}", listener.local_addr().unwrap())});
        let kubeconfig = cluster.folder().join("balanced");
        fs::write(&kubeconfig, config.to_string()).unwrap();
        let balancer =
            Self { kubeconfig, readings: Arc::default(), listener: listener.clone(), stopped: Arc::default() };
        let (clients, readings, stopped) =
            (cluster.clients().to_vec(), balancer.readings.clone(), balancer.stopped.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !stopped.load(SeqCst)) {
                let (clients, readings) = (clients.clone(), readings.clone());
                thread::spawn(move || Self::pass_on(&stream, &clients, &readings));
            }
        });
        balancer
    }

    fn pass_on(mut stream: &TcpStream, clients: &[Client], readings: &AtomicUsize) -> io::Result<()> {
        let Some(RawRequest { path, head, body, .. }) = RawRequest::read(stream)? else { return Ok(()) };
        let turn = if path == "/metrics" { readings.fetch_add(1, SeqCst) } else { 0 };
        let mut upstream = clients[turn % clients.len()].connect()?;
        upstream.write_all(&[(head.join("\r\n") + "\r\nConnection: close\r\n\r\n").as_bytes(), &body].concat())?;
        io::copy(&mut upstream, &mut stream).map(drop)
    }
}

impl Drop for Balancer {
    fn drop(&mut self) {
        self.stopped.store(true, SeqCst);
        self.listener.local_addr().and_then(TcpStream::connect).ok();
    }
}

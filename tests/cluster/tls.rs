//! Certificates are renewed, healed and reloaded without a failed call.

use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use base64::prelude::*;
use jiff::{SignedDuration, Timestamp};
use lab::{Cluster, Node, Patch, Program, Replica, Run, wait_for, wait_until};
use serde_json::{Value, json};
use undangle::guard::tls::Set;

use crate::guard::stream::{Stream, wait_until_rejecting};
use crate::guard::{self, BIN};

const SECRET: &str = "/api/v1/namespaces/undangle-system/secrets/undangle-tls";
const CONFIGURATION: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/undangle";
const HOST: &str = "undangle.undangle-system.svc";
const MINUTE: SignedDuration = SignedDuration::from_mins(1);

#[test]
fn the_built_in_ca_renews_and_heals() {
    let cluster = Cluster::start();
    // This makes the overlap of two CAs ten seconds.
    let node = guard::node(&cluster, &[("UNDANGLE_CA_VALIDITY", "60s")]);
    node.install("enforce");
    let (guard, client) = (Guard::new(&cluster, &node, SECRET), cluster.client());
    let secret = client.get(SECRET).success().body;
    assert_eq!(secret["type"], "kubernetes.io/tls");
    assert_eq!(secret["metadata"]["annotations"]["undangle.dev/format"], "1");
    assert_eq!(guard.logged("issued a new CA"), 1, "one of two replicas wins");

    let gets_a_new_ca = |damage: &dyn Fn()| {
        let old = guard.stored("ca.crt");
        guard.unbroken(|| {
            let began = Instant::now();
            damage();
            wait_for("a new CA", || guard.stored("ca.crt") != old && guard.bundles_hold(&guard.stored("ca.crt")));
            assert!(guard.bundles_hold(&old), "the old CA is still trusted");
            guard.serves_what_is_stored();
            assert!(began.elapsed() >= Duration::from_secs(2), "the API server gets time to load the bundle");
        });
    };
    gets_a_new_ca(&|| drop(client.delete(SECRET).success()));
    gets_a_new_ca(&|| guard.store(&[("ca.key", "junk"), ("tls.crt", "")]));

    // Each is put in the Secret a few seconds before two thirds of its life have passed.
    let aged = |ca, cert| {
        let issued = Timestamp::now() - 19 * MINUTE + SignedDuration::from_secs(4);
        Set::new(&[HOST.into()], ca, cert, issued).unwrap()
    };
    guard.unbroken(|| {
        let old = aged(30 * MINUTE, 30 * MINUTE);
        guard.store(&old.parts());
        wait_for("a renewed CA", || guard.stored("ca.crt") != old.ca_cert);
        guard.serves_what_is_stored();
    });
    let old = aged(600 * MINUTE, 30 * MINUTE);
    guard.unbroken(|| {
        guard.store(&old.parts());
        wait_for("a renewed certificate", || guard.stored("tls.crt") != old.cert);
        assert_eq!(guard.stored("ca.crt"), old.ca_cert);
        guard.serves_what_is_stored();
        wait_for("the old CAs to go", || guard.bundles().iter().all(|bundle| *bundle == old.ca_cert));
    });

    // Until it heals the API server cannot call the guard, and so admits.
    for wiped in [Value::Null, json!(BASE64_STANDARD.encode("junk"))] {
        guard.during_writes(|| {
            guard.set_bundles(&wiped);
            wait_for("the caBundle", || guard.bundles().iter().all(|bundle| *bundle == old.ca_cert));
        });
    }

    let versions = || [SECRET, CONFIGURATION].map(|path| client.get(path).body["metadata"]["resourceVersion"].clone());
    let (before, replica) = (versions(), &node.replicas()[0]);
    replica.signal(lab::Signal::Kill);
    wait_for("a restart", || replica.restarts() == 1 && replica.is_ready());
    assert_eq!(versions(), before, "a replica that finds all in order writes nothing");

    let newer = json!({"metadata": {"annotations": {"undangle.dev/format": "2"}}, "data": {"ca.key": null}});
    client.patch(SECRET, Patch::Merge, &newer).success();
    wait_for("a complaint", || guard.logged("another version of undangle") >= 2);
    assert_eq!(guard.stored("ca.crt"), old.ca_cert, "a format from the future is left alone");
}

#[test]
fn certificate_files_are_reloaded() {
    let cluster = Cluster::start();
    let node = guard::node(&cluster, &[]);
    let guard = Guard::new(&cluster, &node, "/api/v1/namespaces/undangle-system/secrets/own");
    let folder = cluster.folder().join("certs");
    let issue = || {
        cluster.command(BIN).args(["certs", "--force", "--dir"]).arg(&folder).run().success();
        ["ca.crt", "tls.crt", "tls.key"].map(|name| (name, std::fs::read_to_string(folder.join(name)).unwrap()))
    };
    let install = |tls: Value| {
        node.helm(Program::Helm3, "undangle", "undangle-system", &json!({"mode": "enforce", "tls": tls})).success()
    };

    cluster.namespace("undangle-system");
    cluster.kubectl(&["create", "secret", "generic", "own", "-n", "undangle-system"]).success();
    guard.store(&issue());
    install(json!({"source": "secret", "secret": {"name": "own"}}));
    node.wait_armed();
    assert_eq!(cluster.client().get(SECRET).status, 404);

    guard.unbroken(|| {
        let old = guard.stored("ca.crt");
        guard.store(&issue());
        guard.serves_what_is_stored();
        assert!(guard.bundles_hold(&old) && guard.bundles_hold(&guard.stored("ca.crt")));
    });
    guard.unbroken(|| {
        let good = guard.stored("tls.crt");
        guard.store(&issue()[..2]);
        for replica in node.replicas() {
            wait_for("a complaint", || replica.log_text().contains("the key is not the certificate's"));
            assert_eq!(served_by(&replica), Ok(der(&good)));
        }
    });

    // The test plays cert-manager: it fills the Secret that the chart orders, and injects the CA.
    for (group, kind) in [("cert-manager.io", "Certificate"), ("cert-manager.io", "Issuer")] {
        crate::install::define(&cluster, group, kind);
    }
    install(json!({"source": "certManager"}));
    let annotations = &cluster.client().get(CONFIGURATION).body["metadata"]["annotations"];
    let (namespace, name) = annotations["cert-manager.io/inject-ca-from"].as_str().unwrap().split_once('/').unwrap();
    let order = cluster.client().get(&format!("/apis/cert-manager.io/v1/namespaces/{namespace}/certificates/{name}"));
    let order = &order.success().body["spec"];
    assert_eq!(order["dnsNames"], json!([HOST]));
    let secret = order["secretName"].as_str().unwrap();
    cluster.kubectl(&["create", "secret", "generic", secret, "-n", namespace]).success();
    let path = format!("/api/v1/namespaces/{namespace}/secrets/{secret}");
    let (guard, authority) = (Guard { secret: &path, ..guard }, lab::Authority::default());
    let store = |pair: lab::KeyPair| guard.store(&[("tls.crt", pair.certificate), ("tls.key", pair.key)]);
    store(authority.issue(HOST));
    node.wait_rolled_out();
    guard.set_bundles(&json!(authority.bundle()));
    guard.unbroken(|| {
        store(authority.issue(HOST));
        guard.serves_what_is_stored();
    });
    assert!(guard.bundles().iter().all(|bundle| *bundle == authority.pem()));
}

struct Guard<'a> {
    cluster: &'a Cluster,
    node: &'a Node,
    secret: &'a str,
    stream: OnceLock<Stream<'a>>,
}

impl<'a> Guard<'a> {
    fn new(cluster: &'a Cluster, node: &'a Node, secret: &'a str) -> Self {
        Self { cluster, node, secret, stream: OnceLock::new() }
    }

    fn stored(&self, key: &str) -> String {
        wait_until("the Secret", || {
            self.cluster.client().get(self.secret).into_result().map(|s| text(&s.body["data"][key]))
        })
    }

    fn store(&self, parts: &[(&str, impl AsRef<[u8]>)]) {
        let data: Value = parts.iter().map(|(key, pem)| (*key, BASE64_STANDARD.encode(pem))).collect();
        self.cluster.client().patch(self.secret, Patch::Merge, &json!({"data": data})).success();
    }

    fn webhooks(&self) -> Vec<Value> {
        self.cluster.client().get(CONFIGURATION).body["webhooks"].as_array().unwrap().clone()
    }

    fn bundles(&self) -> Vec<String> {
        self.webhooks().iter().map(|webhook| text(&webhook["clientConfig"]["caBundle"])).collect()
    }

    fn bundles_hold(&self, ca: &str) -> bool {
        self.bundles().iter().all(|bundle| bundle.contains(ca))
    }

    fn set_bundles(&self, bundle: &Value) {
        let set = |webhook: &Value| json!({"name": webhook["name"], "clientConfig": {"caBundle": bundle}});
        let webhooks: Value = self.webhooks().iter().map(set).collect();
        self.cluster.client().patch(CONFIGURATION, Patch::Strategic, &json!({"webhooks": webhooks})).success();
    }

    fn logged(&self, words: &str) -> usize {
        self.node.replicas().iter().map(|replica| replica.log_text().matches(words).count()).sum()
    }

    fn serves_what_is_stored(&self) {
        for replica in self.node.replicas() {
            wait_for("the new certificate", || served_by(&replica) == Ok(der(&self.stored("tls.crt"))));
        }
    }

    /// No healthy write fails during the change, and a dangling one is rejected after it.
    fn during_writes(&self, change: impl FnOnce()) {
        self.stream.get_or_init(|| Stream::new(self.cluster)).through(change);
        wait_until_rejecting(self.cluster);
    }

    /// Failing open and kept connections would hide a gap in trust, so this also shakes hands anew all the time.
    fn unbroken(&self, change: impl FnOnce()) {
        let shake_hands = || self.node.replicas().iter().for_each(|replica| drop(served_by(replica).unwrap()));
        self.during_writes(|| alongside(shake_hands, change));
    }
}

/// Repeats `steady` until `change` has ended or panicked.
fn alongside(steady: impl Fn() + Sync, change: impl FnOnce()) {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            steady();
            while !done.load(SeqCst) {
                thread::sleep(Duration::from_millis(50));
                steady();
            }
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(change));
        done.store(true, SeqCst);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    });
}

/// The certificate of a new connection, if the `caBundle` of this moment trusts it.
fn served_by(replica: &Replica) -> Result<Vec<u8>, String> {
    let mut stream = replica.https().connect().unwrap();
    stream.flush().map_err(|error| error.to_string())?;
    Ok(stream.conn.peer_certificates().unwrap()[0].to_vec())
}

fn der(pem: &str) -> Vec<u8> {
    pem::parse(pem).map(pem::Pem::into_contents).unwrap_or_default()
}

fn text(base64: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(base64.as_str().unwrap_or_default()).unwrap()).unwrap()
}

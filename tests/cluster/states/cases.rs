//! The rows of the matrix: each way in which a reference works, is broken, or cannot be verified.

use std::time::Duration;

use lab::objects::{self, config_map, path, widget};
use lab::{Authority, Backend, Behavior, Cluster, Kind, Patch, Target, wait_for, wait_until};
use serde_json::{Value, json};

use crate::causes::fault::{Fault, SHORT_TIMEOUT};
use crate::causes::hook::{Hook, Manifest, POD_PORT};
use crate::repair::support::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expected {
    Works,
    /// With the check that finds the cause.
    Broken(&'static str),
    /// The same, but requests pass at once without the webhook.
    FailsOpen(&'static str),
    Unverified,
}
use Expected::*;

/// A reference in its final state.
pub struct Scene {
    /// `KIND/NAME`.
    pub name: String,
    _backend: Option<Backend>,
}

impl From<Hook<'_>> for Scene {
    fn from(hook: Hook) -> Self {
        Self { name: hook.name, _backend: Some(hook.backend) }
    }
}

/// Gets the cluster, and the id from which to make its names.
pub type Case = (&'static str, Expected, fn(&Cluster, &str) -> Scene);

pub const CASES: &[Case] = &[
    ("plain", Works, |cluster, id| working(Manifest::new(id), cluster).into()),
    ("never-called", Works, |cluster, id| Manifest::of(Kind::Mutating, id).replicas(3).install(cluster).into()),
    ("denies", Works, |cluster, id| behaving(cluster, id, Behavior::Denies(403), "the lab says no")),
    ("fails-open", Works, |cluster, id| working(failing_open(id), cluster).into()),
    ("conditional", Works, |cluster, id| {
        let conditions = json!([{"name": "people", "expression": "request.userInfo.username != 'nobody'"}]);
        working(Manifest::new(id).with("matchConditions", conditions), cluster).into()
    }),
    ("only-deletions", Works, |cluster, id| only("DELETE", Manifest::new(id)).install(cluster).into()),
    ("headless", Works, |cluster, id| {
        let mut manifest = Manifest::new(id);
        manifest.service["spec"]["clusterIP"] = json!("None");
        working(manifest, cluster).into()
    }),
    ("needs-data", Works, needs_data),
    ("recovered", Works, |cluster, id| {
        let mut hook = Manifest::new(id).install(cluster);
        Fault::ServerError.provoke(&mut hook);
        hook.backend.start();
        hook.into()
    }),
    ("late-ca", Works, |cluster, id| with_a_late_ca(Manifest::new(id), cluster).into()),
    ("by-url", Works, |cluster, id| by_url(Manifest::new(id), cluster).into()),
    ("conversion", Works, |cluster, id| conversion(cluster, id, Behavior::Healthy)),
    ("api", Works, |cluster, id| api(cluster, id, false)),
    ("no-service", Broken("service-missing"), |cluster, id| {
        let hook = working(Manifest::new(id), cluster);
        cluster.client().delete(&path(&hook.manifest.service)).success();
        refused(hook, "not found")
    }),
    ("wrong-port", Broken("port-missing"), |cluster, id| faulty(cluster, id, Fault::WrongPort)),
    ("scaled-down", Broken("no-endpoints"), |cluster, id| faulty(cluster, id, Fault::ScaledToZero)),
    ("went-unready", Broken("no-endpoints"), |cluster, id| {
        let hook = working(Manifest::new(id), cluster);
        cluster.set_pod_ready(id, &cluster.pods_of(&hook.manifest.deployment)[0], false);
        cluster.wait_endpoints(&hook.manifest.target, 0);
        refused(hook, "no endpoints available")
    }),
    ("wrong-target", Broken("unreachable"), |cluster, id| {
        let hook = working(Manifest::new(id), cluster);
        let patch = json!([{"op": "replace", "path": "/spec/ports/0/targetPort", "value": POD_PORT + 1}]);
        cluster.client().patch(&path(&hook.manifest.service), Patch::Json, &patch).success();
        refused(hook, "connection refused")
    }),
    ("wrong-path", Broken("unreachable"), |cluster, id| faulty(cluster, id, Fault::NotFound)),
    ("silent", Broken("unreachable"), |cluster, id| faulty(cluster, id, Fault::Silent)),
    ("one-silent", Broken("unreachable"), |cluster, id| faulty(cluster, id, Fault::OneSilentReplica)),
    ("hangs-up", Broken("unreachable"), |cluster, id| faulty(cluster, id, Fault::HangUp)),
    ("crowded", Broken("mixed-backends"), |cluster, id| faulty(cluster, id, Fault::SharedSelector)),
    ("expired", Broken("tls-mismatch"), |cluster, id| faulty(cluster, id, Fault::ExpiredCertificate)),
    ("foreign", Broken("tls-mismatch"), |cluster, id| faulty(cluster, id, Fault::ForeignCertificate)),
    ("blanked", Broken("ca-invalid"), |cluster, id| {
        let hook = working(Manifest::new(id), cluster);
        hook.set("clientConfig/caBundle", json!(""));
        refused(hook, "x509")
    }),
    ("slow", Broken("calls-failing"), |cluster, id| faulty(cluster, id, Fault::SlowHandler)),
    ("crashing", Broken("calls-failing"), |cluster, id| faulty(cluster, id, Fault::ServerError)),
    ("crashing-on-create", Broken("calls-failing"), |cluster, id| {
        let mut hook = working(only("CREATE", Manifest::new(id)), cluster);
        Fault::ServerError.provoke(&mut hook);
        hook.into()
    }),
    ("slow-open", Broken("calls-failing"), |cluster, id| {
        let mut hook = working(failing_open(id), cluster);
        hook.set("timeoutSeconds", json!(SHORT_TIMEOUT));
        hook.backend.start_as(Behavior::Slow(Duration::from_secs(12)));
        hook.into()
    }),
    ("crashing-open", FailsOpen("calls-failing"), |cluster, id| {
        let mut hook = working(failing_open(id), cluster);
        hook.backend.start_as(Behavior::ServerError);
        hook.into()
    }),
    ("dead-url", Broken("calls-failing"), |cluster, id| {
        let mut hook = by_url(Manifest::new(id), cluster);
        hook.backend.stop();
        refused(hook, "connection refused")
    }),
    ("untrusted-url", Broken("tls-mismatch"), |cluster, id| {
        let hook = by_url(Manifest::new(id), cluster);
        hook.set("clientConfig/caBundle", json!(Authority::default().bundle()));
        refused(hook, "x509")
    }),
    ("api-is-gone", Broken("apiservice-missing"), |cluster, id| {
        let hook = working(Manifest::new(id), cluster);
        let service = json!({"namespace": "default", "name": "kubernetes", "path": "/apis/gone.lab.test/v1/reviews"});
        hook.set("clientConfig", json!({"service": service}));
        refused(hook, "failed calling webhook")
    }),
    ("crashing-conversion", Broken("calls-failing"), |cluster, id| conversion(cluster, id, Behavior::ServerError)),
    ("untrusted-api", Broken("tls-mismatch"), |cluster, id| api(cluster, id, true)),
    ("deletions-by-url", Unverified, |cluster, id| {
        let hook = by_url(Manifest::new(id), cluster);
        hook.set("rules/0/operations", json!(["DELETE"]));
        hook.into()
    }),
];

fn failing_open(id: &str) -> Manifest {
    Manifest::new(id).with("failurePolicy", json!("Ignore"))
}

pub fn only(operation: &str, mut manifest: Manifest) -> Manifest {
    manifest.configuration["webhooks"][0]["rules"][0]["operations"] = json!([operation]);
    manifest
}

/// It has answered, and an object that it matches exists.
pub fn working(manifest: Manifest, cluster: &Cluster) -> Hook<'_> {
    let hook = manifest.install(cluster);
    hook.wait_called();
    hook
}

fn refused(hook: Hook, words: &str) -> Scene {
    hook.refused(words);
    hook.into()
}

fn behaving(cluster: &Cluster, id: &str, behavior: Behavior, words: &str) -> Scene {
    let mut hook = working(Manifest::new(id), cluster);
    hook.backend.start_as(behavior);
    refused(hook, words)
}

fn faulty(cluster: &Cluster, id: &str, fault: Fault) -> Scene {
    let mut hook = working(Manifest::new(id).replicas(if fault == Fault::OneSilentReplica { 3 } else { 1 }), cluster);
    fault.provoke(&mut hook);
    hook.into()
}

/// A made-up ConfigMap crashes it, and the existing one does not.
fn needs_data(cluster: &Cluster, id: &str) -> Scene {
    let mut hook = only("CREATE", Manifest::new(id)).install(cluster);
    hook.backend.start_as(Behavior::NeedsData);
    hook.refused(Fault::ServerError.words());
    let mut settings = config_map(id, id, "settings");
    settings["data"] = json!({"a": "b"});
    create(cluster, &settings);
    hook.into()
}

/// A write has failed on the placeholder, and none has been made since the CA was written.
pub fn with_a_late_ca(manifest: Manifest, cluster: &Cluster) -> Hook<'_> {
    let mut configuration = manifest.configuration.clone();
    configuration["webhooks"][0]["clientConfig"]["caBundle"] = json!("Cg==");
    let hook = manifest.install(cluster);
    cluster.client().delete(&path(&configuration)).success();
    create(cluster, &configuration);
    hook.refused("unable to load root certificates");
    hook.set("clientConfig/caBundle", json!(hook.backend.target.ca_bundle));
    hook
}

/// The `url` is the address of its pod.
pub fn by_url(manifest: Manifest, cluster: &Cluster) -> Hook<'_> {
    let mut hook = manifest.install(cluster);
    let ip = cluster.ready_pods(&hook.manifest.deployment)[0].to_string();
    hook.backend.start_with(&hook.backend.authority.issue(&ip));
    let url = format!("https://{ip}:{POD_PORT}/review");
    hook.set("clientConfig", json!({"url": url, "caBundle": hook.backend.target.ca_bundle}));
    hook.wait_called();
    hook
}

fn conversion(cluster: &Cluster, id: &str, behavior: Behavior) -> Scene {
    let mut backend = cluster.backend(&Target::new(id, "converter"));
    create(cluster, &Kind::Crd.object(id, &backend.target));
    create(cluster, &widget(id, "v1", id, "first"));
    let read = || cluster.client().get(&path(&widget(id, "v2", id, "first")));
    wait_until("a conversion", || read().into_result());
    backend.start_as(behavior);
    wait_for("the conversion's new result", || read().is_success() == (behavior == Behavior::Healthy));
    Scene { name: format!("crd/widgets.{id}.lab.test"), _backend: Some(backend) }
}

/// With a wrong `caBundle`, an APIService stays Available.
fn api(cluster: &Cluster, id: &str, is_untrusted: bool) -> Scene {
    let backend = cluster.backend(&Target::new(id, "server"));
    let object: Value = Kind::ApiService.object(id, &backend.target);
    create(cluster, &object);
    let read = || cluster.client().get(&format!("/apis/{id}.api.lab.test/v1"));
    wait_until("the API", || read().into_result());
    if is_untrusted {
        let patch = json!({"spec": {"caBundle": Authority::default().bundle()}});
        cluster.client().patch(&objects::path(&object), Patch::Merge, &patch).success();
        wait_for("the API to fail", || read().text.contains("x509"));
    }
    Scene { name: format!("apiservice/v1.{id}.api.lab.test"), _backend: Some(backend) }
}

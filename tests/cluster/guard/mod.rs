//! `undangle serve`, installed from the shipped manifests.

mod allow;
mod audit;
mod backends;
mod deletions;
mod faults;
mod gates;
mod gates_agree;
mod index;
mod notices;
mod race;
mod report;
mod risks;
pub mod stream;
mod struggling;

use lab::{Client, Cluster, Kind, Node, NodeOptions, Response, Target, objects};
use serde_json::{Value, json};

pub const BIN: &str = env!("CARGO_BIN_EXE_undangle");

pub const SHARDS: &str = "/apis/undangle.dev/v1/backendindexes";

/// A node whose replicas leave quickly, with more variables.
pub fn node(cluster: &Cluster, env: &[(&str, &str)]) -> Node {
    cluster.node_with(BIN, NodeOptions { env: variables(env), relayed: false })
}

pub fn variables(env: &[(&str, &str)]) -> Vec<(String, String)> {
    [("UNDANGLE_DRAIN", "1s")].iter().chain(env).map(|&(name, value)| (name.into(), value.into())).collect()
}

/// Runs the command that the manual gives.
pub fn switch_off(cluster: &Cluster) {
    let manual = std::fs::read_to_string(lab::repository("docs/operations.md")).unwrap();
    let switch = manual.lines().find(|line| line.contains("-l undangle.dev/off-switch")).unwrap();
    cluster.kubectl(&switch.split(' ').skip(1).collect::<Vec<_>>()).success();
}

/// What a writer sees of undangle, without the words that the API server puts around it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Seen {
    pub rejection: Option<String>,
    pub warnings: Vec<String>,
}

impl Seen {
    /// Panics if the write failed for any other reason.
    #[track_caller]
    pub fn of(response: &Response) -> Self {
        let rejection = (!response.is_success()).then(|| {
            assert_eq!((response.status, response.body["reason"].as_str()), (403, Some("Forbidden")), "{response}");
            own_words(response.message()).unwrap_or_else(|| panic!("not a rejection by undangle: {response}"))
        });
        Self { rejection, warnings: response.warnings.iter().filter_map(own_words).collect() }
    }

    pub fn in_review(response: &Value) -> Self {
        let warnings = response["warnings"].as_array().into_iter().flatten();
        Self {
            rejection: response["status"]["message"].as_str().map(Into::into),
            warnings: warnings.filter_map(Value::as_str).map(Into::into).collect(),
        }
    }

    /// One notice of this check, and nothing else.
    #[track_caller]
    pub fn noticed(&self, check: &str) {
        let is_notice = |text: &String| text.starts_with(&format!("{check}: Service ")) && text.len() <= 200;
        assert!(self.rejection.is_none() && matches!(&self.warnings[..], [one] if is_notice(one)), "{check}: {self:?}");
    }

    #[track_caller]
    pub fn silent(&self) {
        assert_eq!(*self, Self::default());
    }

    #[track_caller]
    pub fn warned(&self, words: &str) {
        assert!(self.rejection.is_none() && self.warnings.iter().any(|w| w.contains(words)), "no {words}: {self:?}");
    }

    #[track_caller]
    pub fn rejected(&self, words: &str) {
        assert!(self.rejection.as_ref().is_some_and(|message| message.contains(words)), "no {words}: {self:?}");
    }
}

/// From the check's name on.
pub fn own_words(text: impl AsRef<str>) -> Option<String> {
    let text = text.as_ref();
    let starts =
        undangle::judge::Check::of(undangle::judge::Stage::Admission).map(|check| text.find(&format!("{check}: ")));
    starts.into_iter().flatten().min().map(|start| text[start..].to_owned())
}

/// Sends a review straight to a replica, as any pod could, and gives the `response` of its answer.
pub fn review_response(replica: &Client, request: &Value) -> Value {
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    replica.post("/validate", &review).success().body["response"].take()
}

pub fn review(replica: &Client, request: &Value) -> Seen {
    Seen::in_review(&review_response(replica, request))
}

/// Services with many ports: 40 of them take more than one shard.
pub fn wide_services(cluster: &Cluster, namespace: &str, count: usize) {
    cluster.namespace(namespace);
    let ports: Vec<Value> = (1000..1060).map(|port| json!({"name": format!("p{port}"), "port": port})).collect();
    for number in 0..count {
        let metadata = json!({"namespace": namespace, "name": format!("wide-{number}")});
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": ports}});
        cluster.client().create(&service).success();
    }
}

/// Creates an object that points at `target`, and deletes it again if that worked.
pub fn try_write(client: &Client, kind: Kind, id: &str, target: &Target) -> Response {
    let object = kind.object(id, target);
    let response = client.create(&object);
    if response.is_success() {
        let path = objects::path(&object);
        client.delete(&path);
        lab::wait_for("the object to go", || client.get(&path).status == 404);
    }
    response
}

/// Waits until each gate treats a reference to `target` as `expected` says.
pub fn wait_for_gates(client: &Client, target: &Target, expected: impl Fn(&Seen) -> bool) {
    let dry_run = client.with_query("dryRun=All");
    for kind in [Kind::Validating, Kind::Crd] {
        lab::wait_until("the gates to know the Service", || {
            let seen = Seen::of(&dry_run.create(&kind.object("probe", target)));
            if expected(&seen) { Ok(()) } else { Err(format!("{kind:?}: {seen:?}")) }
        });
    }
}

/// Waits until the fence matches the creation of this custom resource.
pub fn wait_for_fence(client: &Client, resource: &Value) {
    lab::wait_until("the fence", || {
        let response = client.with_query("dryRun=All").create(resource);
        if response.warnings.iter().chain([&response.text]).any(|text| text.contains("conversion-broken")) {
            Ok(())
        } else {
            Err(response)
        }
    });
}

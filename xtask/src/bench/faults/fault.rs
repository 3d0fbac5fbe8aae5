//! Each fault: how it is caused, how long it lasts, and what is promised.

use std::time::Duration;

use lab::{Cluster, Kind, Patch, Signal, Target, objects};
use serde_json::json;

use super::install::{Install, NAMESPACE};
use crate::bench::items;
use crate::bench::stage::leader;

/// Longer than the default `--index-ttl`.
pub const OUTLASTS_INDEX: Duration = Duration::from_secs(100);

/// In the order of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Fault {
    None,
    LeaderKilled,
    LeaderHangs,
    BothDown,
    RollingUpdate,
    ApiServerRestart,
    SlowIndexWrites,
    NoPathToApiServer,
    NoRbac,
    SilentWatches,
    NoPathFromApiServer,
    IndexDeleted,
    SecretDeleted,
    CaBundleWiped,
    HungWebhook,
    HungWebhookLongTimeout,
    HungWebhookSubresources,
    HungWebhookSubresourcesLongTimeout,
}

/// For how long a healthy write may be rejected, in seconds.
#[derive(Clone, Copy)]
pub enum Bound {
    Never,
    /// From the start of the fault.
    Until(u64),
    UntilIndexExpires,
    /// From the creation of the Service that it names.
    EachService(u64),
}

pub struct Spec {
    pub name: &'static str,
    /// How long the cause stays. If it goes by itself, how long its effects are watched at least.
    pub duration: Duration,
    pub bound: Bound,
}

/// Removes a fault's cause.
type Undo<'a> = Box<dyn FnOnce() + 'a>;

impl Fault {
    pub(super) fn spec(self) -> Spec {
        use Bound::{EachService, Never, Until, UntilIndexExpires};
        let long = OUTLASTS_INDEX.as_secs();
        let (name, seconds, bound) = match self {
            Self::None => ("none", 10, Never),
            Self::LeaderKilled => ("the leader is killed", 20, Until(12)),
            Self::LeaderHangs => ("the leader hangs", 20, Until(12)),
            Self::BothDown => ("both replicas are down", long, UntilIndexExpires),
            Self::RollingUpdate => ("rolling update", 5, EachService(1)),
            Self::ApiServerRestart => ("the API server restarts", 30, EachService(5)),
            Self::SlowIndexWrites => ("each index write takes 1 s, as under overload", 25, Until(10)),
            Self::NoPathToApiServer => ("undangle cannot reach the API server", long, UntilIndexExpires),
            Self::NoRbac => ("its RBAC is taken away", long, UntilIndexExpires),
            Self::SilentWatches => ("its watches go silent", 40, Until(25)),
            Self::NoPathFromApiServer => ("the API server cannot reach undangle", 30, EachService(1)),
            Self::IndexDeleted => ("the index is deleted", 5, Never),
            Self::SecretDeleted => ("the Secret is deleted", 10, Never),
            Self::CaBundleWiped => ("the `caBundle` is wiped", 5, EachService(1)),
            Self::HungWebhook => ("another webhook hangs, on `*` for 3 s", long, Until(10)),
            Self::HungWebhookLongTimeout => ("another webhook hangs, on `*` for 10 s", long, Until(10)),
            Self::HungWebhookSubresources => ("another webhook hangs, on `*/*` for 3 s", long, Until(10)),
            Self::HungWebhookSubresourcesLongTimeout => ("another webhook hangs, on `*/*` for 10 s", long, Until(10)),
        };
        Spec { name, duration: Duration::from_secs(seconds), bound }
    }

    /// Gives nothing to undo if the cause is gone by the time that this returns.
    pub(super) fn cause<'a>(self, install: &'a Install) -> Option<Undo<'a>> {
        let Install { cluster, node, relay, .. } = install;
        let kubectl = |args: &[&str]| drop(cluster.kubectl(&[&["--namespace", NAMESPACE], args].concat()).success());
        let own = "--selector=app.kubernetes.io/name=undangle";
        match self {
            Self::None => None,
            Self::LeaderKilled | Self::BothDown => {
                node.hold(true);
                let replicas = if self == Self::BothDown { node.replicas() } else { vec![leader(node)] };
                replicas.iter().for_each(|replica| replica.signal(Signal::Kill));
                Some(Box::new(|| node.hold(false)))
            }
            Self::LeaderHangs => {
                let leader = leader(node);
                leader.signal(Signal::Stop);
                Some(Box::new(move || leader.signal(Signal::Cont)))
            }
            Self::RollingUpdate => {
                kubectl(&["rollout", "restart", "deployment/undangle"]);
                node.wait_rolled_out();
                None
            }
            Self::ApiServerRestart => {
                cluster.restart_api_servers();
                None
            }
            // Real overload would also slow the other clusters on this machine.
            Self::SlowIndexWrites => Some(hung_webhook(cluster, "undangle.dev", "*/*", 1)),
            Self::NoPathToApiServer => {
                relay.silence_all();
                Some(Box::new(|| relay.resume()))
            }
            Self::NoRbac => {
                kubectl(&["delete", "clusterrolebinding,rolebinding", own]);
                Some(Box::new(|| install.apply()))
            }
            Self::SilentWatches => {
                relay.silence_open_connections();
                Some(Box::new(|| relay.resume()))
            }
            Self::NoPathFromApiServer => {
                node.cut_path_from_api_server();
                Some(Box::new(|| node.heal()))
            }
            Self::IndexDeleted => {
                kubectl(&["delete", "backendindexes", "--all", "--wait=false"]);
                None
            }
            Self::SecretDeleted => {
                kubectl(&["delete", "secrets", "--all", "--wait=false"]);
                None
            }
            Self::CaBundleWiped => {
                wipe_ca_bundle(cluster);
                None
            }
            Self::HungWebhook => Some(hung_webhook(cluster, "*", "*", 3)),
            Self::HungWebhookLongTimeout => Some(hung_webhook(cluster, "*", "*", 10)),
            Self::HungWebhookSubresources => Some(hung_webhook(cluster, "*", "*/*", 3)),
            Self::HungWebhookSubresourcesLongTimeout => Some(hung_webhook(cluster, "*", "*/*", 10)),
        }
    }
}

/// Registers a webhook that fails open, spares undangle's namespace, and never answers.
fn hung_webhook<'a>(cluster: &'a Cluster, group: &str, resources: &str, timeout: u32) -> Undo<'a> {
    let backend = cluster.listen();
    let mut configuration = Kind::Validating.object("hung", &Target::new("default", "unused"));
    let webhook = &mut configuration["webhooks"][0];
    webhook["clientConfig"] = json!({"url": format!("https://{}/", backend.local_addr().expect("it is bound"))});
    webhook["failurePolicy"] = json!("Ignore");
    webhook["timeoutSeconds"] = json!(timeout);
    webhook["objectSelector"] = json!({});
    webhook["namespaceSelector"] = json!({"matchExpressions": [
        {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [NAMESPACE]},
    ]});
    webhook["rules"] =
        json!([{"apiGroups": [group], "apiVersions": ["*"], "operations": ["*"], "resources": [resources]}]);
    cluster.client().create(&configuration).success();
    Box::new(move || {
        cluster.client().delete(&objects::path(&configuration)).success();
        drop(backend);
    })
}

fn wipe_ca_bundle(cluster: &Cluster) {
    let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/undangle";
    let webhooks = items(&cluster.client().get(path).success().body["webhooks"]).len();
    let remove = |n| json!({"op": "remove", "path": format!("/webhooks/{n}/clientConfig/caBundle")});
    cluster.client().patch(path, Patch::Json, &(0..webhooks).map(remove).collect()).success();
}

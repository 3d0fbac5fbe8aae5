//! The ways in which a working backend is broken.

use std::time::Duration;

use lab::{Authority, Behavior, Target, days_from_now, objects};
use serde_json::{Value, json};

use super::hook::{Hook, Manifest};
use crate::repair::support::create;

/// The `timeoutSeconds` of a webhook that will time out. Others keep the default, which a busy machine can meet.
pub const SHORT_TIMEOUT: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    NotFound,
    Silent,
    OneSilentReplica,
    SlowHandler,
    HangUp,
    ServerError,
    SharedSelector,
    ExpiredCertificate,
    ForeignCertificate,
    WrongPort,
    ScaledToZero,
}

impl Fault {
    pub const ALL: [Self; 11] = [
        Self::NotFound,
        Self::Silent,
        Self::OneSilentReplica,
        Self::SlowHandler,
        Self::HangUp,
        Self::ServerError,
        Self::SharedSelector,
        Self::ExpiredCertificate,
        Self::ForeignCertificate,
        Self::WrongPort,
        Self::ScaledToZero,
    ];

    /// Breaks a webhook that fails closed, and gives the error of a real write.
    pub fn provoke(self, hook: &mut Hook) -> String {
        self.inject(hook);
        hook.refused(self.words())
    }

    pub fn inject(self, hook: &mut Hook) {
        if matches!(self, Self::Silent | Self::OneSilentReplica | Self::SlowHandler) {
            hook.set("timeoutSeconds", json!(SHORT_TIMEOUT));
        }
        let (host, backend) = (hook.manifest.target.dns_name(), &mut hook.backend);
        match self {
            Self::NotFound => backend.start_as(Behavior::NotFound),
            Self::Silent => backend.start_as(Behavior::Silent),
            Self::OneSilentReplica => backend.start_pod_as(1, Behavior::Silent),
            Self::SlowHandler => backend.start_as(Behavior::Slow(Duration::from_secs(12))),
            Self::HangUp => backend.start_as(Behavior::HangUp),
            Self::ServerError => backend.start_as(Behavior::ServerError),
            Self::SharedSelector => add_bystander(hook),
            Self::ExpiredCertificate => {
                backend.start_with(&backend.authority.issue_valid(&host, days_from_now(-9)..days_from_now(-1)));
            }
            Self::ForeignCertificate => backend.start_with(&Authority::default().issue(&host)),
            Self::WrongPort => hook.set("clientConfig/service/port", json!(444)),
            Self::ScaledToZero => hook.scale_to_zero(),
        }
    }

    /// What the API server's error has.
    pub fn words(self) -> &'static str {
        match self {
            Self::NotFound => "could not find the requested resource",
            // Go has several wordings for a timeout, and each comes after this URL.
            Self::Silent | Self::OneSilentReplica | Self::SlowHandler => "?timeout=2s",
            Self::HangUp => "EOF",
            Self::ServerError => "an error on the server",
            Self::SharedSelector => "connection refused",
            Self::ExpiredCertificate => "certificate has expired",
            Self::ForeignCertificate => "unknown authority",
            Self::WrongPort => "no service port",
            Self::ScaledToZero => "no endpoints available",
        }
    }
}

/// Another Deployment, whose pod the Service selects too, and which serves another port.
pub fn bystander(manifest: &Manifest) -> Value {
    let mut deployment = objects::deployment(&Target::new(&manifest.id, "bystander"));
    let labels = json!({"app": manifest.target.name, "component": "bystander"});
    deployment["spec"]["selector"]["matchLabels"] = labels.clone();
    deployment["spec"]["template"]["metadata"]["labels"] = labels;
    deployment
}

fn add_bystander(Hook { cluster, manifest, .. }: &Hook) {
    let own = cluster.pods_of(&manifest.deployment).len();
    let added = cluster.ready_pods(&create(cluster, &bystander(manifest))).len();
    cluster.wait_endpoints(&manifest.target, own + added);
}

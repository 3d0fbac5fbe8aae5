//! What is wrong with an installation, and what to do about it.

use std::time::Duration;

use jiff::Timestamp;

use super::obstacles;
use crate::cluster::{Api, Collection, Error};
use crate::diagnose::Diagnosis;
use crate::guard::Install;
use crate::guard::index::{Shard, Summary};
use crate::judge::{Kind, Mode, Trust, text};

pub const NO_POLICY: &str = "The policy gate is switched off, or Kubernetes is older than 1.30. \
    The continuous audit still reports those that dangle.";
const REAPPLY: &str = "Apply undangle's manifests again.";
/// Far longer than the creation of a Service waits for the index, so that a busy API server does not count.
const WRITE_TIMEOUT: Duration = Duration::from_millis(2500);

pub struct Advisor<'a> {
    pub api: &'a Api,
    pub install: &'a Install,
}

impl Advisor<'_> {
    fn kubectl(&self, command: &str) -> String {
        format!("`kubectl -n {} {command} -l app.kubernetes.io/name=undangle`", text::shell(&self.install.namespace))
    }

    pub fn not_installed(&self) -> String {
        format!(
            "undangle is not installed in namespace {}. If you installed it under another name or namespace, pass \
             --name and --namespace.",
            text::name(&self.install.namespace)
        )
    }

    /// `has_led` if the Lease shows that undangle is installed under this name.
    pub fn no_leader(&self, has_led: bool) -> String {
        let advice = if has_led { format!("See {}.", self.kubectl("get pods")) } else { self.look_at_pods() };
        format!("No replica leads in this namespace. {advice}")
    }

    fn look_at_pods(&self) -> String {
        format!("See {}; if undangle runs elsewhere, give --namespace and --name.", self.kubectl("get pods"))
    }

    pub async fn webhook(&self) -> Result<String, Error> {
        let Some(own) = self.api.referrer(Kind::Validating, &self.install.name).await? else {
            return Ok(format!("Its webhook configuration is missing. {REAPPLY}"));
        };
        let lacks_bundle = own.references.iter().any(|reference| reference.trust == Trust::Empty);
        Ok(match Diagnosis::of_services(self.api, own).await?.into_iter().next() {
            Some(finding) => format!("{}. {}", finding.cause, self.look_at_pods()),
            None if lacks_bundle => {
                format!("Its caBundle is empty. See {}, or whatever injects the CA.", self.kubectl("logs"))
            }
            None => format!(
                "Its pods are ready, but the API server does not reach them or does not trust their certificate. Check \
                 that no NetworkPolicy or firewall blocks {}; if the control plane cannot reach pods, use the host network.",
                self.pod_port().await.map_or("their port".into(), |port| format!("their port {port}"))
            ),
        })
    }

    async fn pod_port(&self) -> Option<u16> {
        let name = self.install.service();
        let service = self.api.service_object(&name).await.ok()??.service();
        Some(self.api.servers(&name, &service.ports.first()?.name).await.ok()?.first()?.pod_port().port)
    }

    pub async fn policy(&self) -> Result<String, Error> {
        let bindings = Collection::new("admissionregistration.k8s.io/v1", "validatingadmissionpolicybindings");
        let binding: Option<serde::de::IgnoredAny> = self.api.get(&bindings, &self.install.name).await?;
        let fence = self.api.referrer(Kind::Validating, &self.install.fence()).await?;
        Ok(match binding.and(fence) {
            None => format!("The policy's binding or the fence is missing. {REAPPLY}"),
            Some(_) => "The API server may take 30 s after an install or a restart to load the policy. If this lasts, \
                check that its ValidatingAdmissionPolicy plugin is on, and apply undangle's manifests again."
                .to_owned(),
        })
    }

    /// Names the webhooks of other products that may be why undangle cannot write.
    pub async fn obstacles(&self, shard: Option<&Shard>) -> Option<String> {
        let found = match obstacles::find(self.api, self.install, shard).await {
            Ok(found) => found,
            Err(error) => {
                return Some(format!("Another webhook may hold up its writes, but they cannot be listed: {error}"));
            }
        };
        let names: Vec<_> = found.iter().map(ToString::to_string).collect();
        (!names.is_empty()).then(|| {
            format!(
                "undangle's own writes pass through {}. If that hangs or fails, repair it, or keep it away from the API \
                 group undangle.dev and the namespace {}.",
                names.join("; and through "),
                text::name(&self.install.namespace),
            )
        })
    }

    /// An index that no write reaches cannot say so itself. Without the permission for a dry run, this finds nothing.
    pub async fn index_writes(&self, shard: Option<&Shard>) -> Option<String> {
        let error = shard?.try_write(&self.api.with_timeout(WRITE_TIMEOUT)).await.err();
        let error = error.filter(Error::may_come_from_a_webhook)?;
        Some(format!(
            "The index cannot be written in time: {error}. Until the policy gate has stopped rejecting, it may reject a \
             webhook configuration that names a new Service."
        ))
    }

    pub fn index(&self, index: &Summary, mode: Option<Mode>) -> Option<String> {
        let trouble = if !index.complete {
            "The index is not complete, so some webhook configurations are not guarded."
        } else if index.behind > 0 {
            "The index or the Lease cannot be written in time, so webhook configurations are only warned about."
        } else if index.expires.is_none_or(|expires| expires < Timestamp::now()) {
            "The index has expired, so webhook configurations are only warned about. It is renewed while the leader's \
             watches work and the webhook gate fires."
        } else if index.full > 0 {
            "The index is full, so references to some Services go unchecked. Raise --index-shards."
        } else if index.strained > 0 {
            "The index is not keeping up with new Services, so some webhook configurations are only warned about. \
             This ends by itself a minute after its cause. If it lasts, look for a slow API server, or a client that \
             keeps failing to create namespaces or forges requests."
        } else if index.mode != mode {
            "The index does not have the leader's mode yet."
        } else {
            return None;
        };
        Some(format!("{trouble} See {}.", self.kubectl("logs")))
    }
}

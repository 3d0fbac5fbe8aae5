//! What is wrong with an installation, and what to do about it.

use std::time::Duration;

use jiff::Timestamp;

use super::obstacles;
use crate::cluster::{Api, Error};
use crate::diagnose::{Diagnosis, Examination};
use crate::evidence::live::{Gathering, Loader};
use crate::guard::index::{Shard, Summary};
use crate::guard::serve::LeaderStatus;
use crate::guard::{Install, OwnObject};
use crate::judge::{Blocker, Check, Kind, Mode, Part, ReferrerName, text};

pub const NO_POLICY: &str = "undangle's ValidatingAdmissionPolicy is switched off, or Kubernetes is older than 1.30. \
    The continuous audit still reports broken ones.";
pub const POLICY_NOT_LOADED: &str = "The API server may take 30 s after an install or a restart to load the policy. \
    If this lasts, check that its ValidatingAdmissionPolicy plugin is on, and apply undangle's manifests again.";
pub const SWITCHED_OFF: &str = "undangle is switched off, so no write is checked: its webhook configurations and \
    policy bindings have been deleted. Before you switch it on again, find out who did that, and why. To switch it on, \
    apply its manifests again.";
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
        format!(
            "No undangle replica is the leader in this namespace. That is normal for a few seconds after an install or upgrade. {advice}"
        )
    }

    fn look_at_pods(&self) -> String {
        format!(
            "See {}; if you installed undangle under another name or namespace, pass --name and --namespace.",
            self.kubectl("get pods")
        )
    }

    pub async fn webhook(&self) -> anyhow::Result<String> {
        let name = ReferrerName { kind: Kind::Validating, name: self.install.name.clone() };
        let wanted = Gathering { longest_call: WRITE_TIMEOUT, overrides_annotation: true, ..Gathering::default() };
        let mut examination = Examination::of_objects(self.api, &[name], &wanted).await?;
        // A webhook that has pods and still fails shows only in a look at them all.
        if examination.diagnoses.iter().any(|it| it.workload_status.lacks_pods() && it.blocked_by.is_empty()) {
            let all = Examination::of(self.api, Loader::of_configurations(self.api).await, &wanted).await.diagnoses;
            for own in &mut examination.diagnoses {
                own.blocked_by
                    .extend(all.iter().filter(|it| it.subject == own.subject).flat_map(|it| it.blocked_by.clone()));
            }
        }
        if let Some(read) = examination.loader.failed.first() {
            anyhow::bail!("{read}");
        }
        if !examination.loader.absent.is_empty() {
            return Ok(format!("undangle's webhook configuration is missing. {REAPPLY}"));
        }
        if let Some(Blocker { webhook, step, .. }) = examination.diagnoses.iter().find_map(|it| it.blocked_by.first()) {
            return Ok(format!(
                "undangle has no ready pod, because {} calls {webhook}, which is down. Run `undangle fix`.",
                step.words()
            ));
        }
        Ok(match examination.diagnoses.iter().find_map(Diagnosis::root_cause) {
            Some(cause) if cause.check == Check::CaInvalid => format!(
                "The API server cannot call undangle's webhook, because {}. See {}, or whatever injects the CA.",
                cause.cause,
                self.kubectl("logs")
            ),
            Some(cause) if cause.check.definition().part == Part::Service => {
                format!("{}. {}", cause.cause, self.look_at_pods())
            }
            cause => format!(
                "undangle's pods are ready, but the API server cannot reach them or does not trust their certificate{}. \
                 Check that no NetworkPolicy or firewall blocks {}; if the control plane cannot reach pods, set \
                 hostNetwork in the chart.",
                cause.map(|cause| format!(": {}", cause.explained_cause())).unwrap_or_default(),
                self.pod_port().await.map_or("their port".into(), |port| format!("their port {port}"))
            ),
        })
    }

    /// Whether what the off switch deletes is gone.
    pub async fn is_switched_off(&self) -> bool {
        let configurations = self.install.configurations().map(OwnObject::configuration);
        for object in configurations.into_iter().chain(self.install.policies().map(OwnObject::policy_binding)) {
            if !object.is_missing(self.api).await {
                return false;
            }
        }
        true
    }

    /// The objects that the server needs besides those of the gates.
    pub async fn missing_objects(&self, server: &LeaderStatus) -> Vec<String> {
        let (install, mut problems) = (self.install, Vec::new());
        for (is_needed, object, effect) in [
            (server.backends, OwnObject::configuration(install.backends()), "Changes to backends get no warning"),
            (server.report, OwnObject::report(install), "Nothing is recorded for `undangle report`"),
            (
                server.gates.policy(),
                OwnObject::policy_binding(install.count_binding()),
                "Rejected webhook configurations are not counted",
            ),
        ] {
            if is_needed && object.is_missing(self.api).await {
                problems.push(format!("{effect}: {object} is missing. {REAPPLY}"));
            }
        }
        problems
    }

    pub fn events(&self, error: &str) -> String {
        format!(
            "undangle cannot write Events, so they do not show what is broken now: {}. Run `undangle scan` to see that. \
             If it lacks a permission, apply its manifests again.",
            text::printable(error)
        )
    }

    /// An object that may not be read is taken to be as it should.
    pub async fn self_repair(&self, is_on: bool) -> Option<String> {
        let (api, name) = (self.api, self.install.self_repair());
        let permissions = OwnObject::cluster_role_binding(name.clone());
        if !permissions.exists(api).await.ok()? {
            return is_on.then(|| format!("Self-repair can change nothing: {permissions} is missing. {REAPPLY}"));
        }
        let is_unconfined = OwnObject::policy(name.clone()).is_missing(api).await
            || OwnObject::policy_binding(name.clone()).is_missing(api).await;
        is_unconfined.then(|| {
            format!(
                "undangle may change any webhook configuration, because the policy that confines self-repair, or its \
                 binding, is missing. Run `kubectl delete clusterrolebinding {}`, and apply undangle's manifests again.",
                text::shell(&name)
            )
        })
    }

    async fn pod_port(&self) -> Option<u16> {
        let name = self.install.service();
        let service = self.api.service_object(&name).await.ok()??.service();
        Some(self.api.servers(&name, &service.ports.first()?.name).await.ok()?.first()?.pod_port().port)
    }

    pub async fn missing_policy_objects(&self) -> Option<String> {
        let names = self.install.policies().into_iter();
        let policies = names.flat_map(|name| [OwnObject::policy_binding(name.clone()), OwnObject::policy(name)]);
        let needed = policies.chain([OwnObject::configuration(self.install.fence())]);
        let object = OwnObject::first_missing(self.api, needed).await?;
        Some(format!("{object} is missing. {REAPPLY}"))
    }

    /// Names the webhooks of other products that may be why undangle cannot write.
    pub async fn obstacles(&self, shard: Option<&Shard>) -> Option<String> {
        let found = match obstacles::find(self.api, self.install, shard).await {
            Ok(found) => found,
            Err(error) => {
                return Some(format!(
                    "Another webhook may be delaying undangle's writes, but the webhooks cannot be listed: {error:#}"
                ));
            }
        };
        let names: Vec<_> = found.iter().map(ToString::to_string).collect();
        (!names.is_empty()).then(|| {
            format!(
                "undangle's own writes pass through {}. If that webhook hangs or fails, repair it, or make it skip the API \
                 group undangle.dev and the namespace {}.",
                names.join("; and through "),
                text::name(&self.install.namespace),
            )
        })
    }

    /// Tests a write with a dry run, because a leader that cannot write the index cannot record that in it either.
    /// Without the RBAC permission for the dry run, this finds nothing.
    pub async fn index_writes(&self, shard: Option<&Shard>) -> Option<String> {
        let error = shard?.try_write(&self.api.with_timeout(WRITE_TIMEOUT)).await.err();
        let error = error.filter(Error::may_come_from_a_webhook)?;
        Some(format!(
            "undangle's index of Services cannot be written in time: {error}. Until undangle notices and switches to \
             warnings, it may wrongly reject a webhook configuration that names a new Service."
        ))
    }

    pub fn index(&self, index: &Summary, mode: Option<Mode>) -> Option<String> {
        let trouble = if !index.complete {
            "undangle's index of Services is not complete, so some webhook configurations are not guarded."
        } else if index.behind > 0 {
            "undangle's index of Services or its Lease cannot be written in time, so broken webhook configurations only \
             get a warning."
        } else if index.expires.is_none_or(|expires| expires < Timestamp::now()) {
            "undangle's index of Services has expired, so broken webhook configurations only get a warning. The leader \
             renews the index only while its watches work and the API server can call undangle's webhook."
        } else if index.full > 0 {
            "undangle's index is full, so references to some Services go unchecked. Raise --index-shards."
        } else if index.strained > 0 {
            "undangle's index is not keeping up with new Services, so some broken webhook configurations only get a \
             warning. This clears a minute after the cause is gone. If it lasts, look for a slow API server, or a client that \
             keeps failing to create namespaces or forges requests."
        } else if index.mode != mode {
            "The leader has not yet written its mode to the index of Services."
        } else {
            return None;
        };
        Some(format!("{trouble} See {}.", self.kubectl("logs")))
    }
}

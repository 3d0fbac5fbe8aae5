//! Whether an installed guard really guards, and what to do if not.

use std::fmt;

use anyhow::Context;
use jiff::Timestamp;
use serde::Serialize;

use crate::cluster::{Api, Collection, Error, Install, is_held};
use crate::index::{Shard, Summary};
use crate::judge::{Facts, Kind, Mode, Trust, checks, text};
use crate::report::style::{self, counted, paint};
use crate::serve::{Gates, Standing};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub healthy: bool,
    version: Option<String>,
    mode: Option<Mode>,
    leader: Option<String>,
    gates: GateStates,
    index: Option<Index>,
    certificate_expires: Option<Timestamp>,
    /// Each with what to do about it.
    problems: Vec<String>,
}

#[derive(Debug, Serialize)]
struct GateStates {
    webhook: GateState,
    policy: GateState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum GateState {
    Fires,
    Silent,
    /// Not installed, on purpose.
    Off,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Index {
    age_seconds: Option<i64>,
    #[serde(flatten)]
    summary: Summary,
}

impl GateState {
    /// An object that the canary needs and that is gone is a gate that does not fire. Any other error proves nothing.
    async fn test(installed: bool, canary: impl Future<Output = Result<bool, Error>>) -> Result<Self, Error> {
        if !installed {
            return Ok(Self::Off);
        }
        Ok(if or_absent(canary.await)? { Self::Fires } else { Self::Silent })
    }
}

fn or_absent<T: Default>(result: Result<T, Error>) -> Result<T, Error> {
    result.or_else(|error| if error.is_not_found() { Ok(T::default()) } else { Err(error) })
}

impl Status {
    pub async fn read(api: &Api, install: &Install) -> anyhow::Result<Self> {
        let lease = install.lease(api).await.context("cannot read undangle's Lease")?;
        let annotations = lease.as_ref().and_then(|lease| lease.metadata.annotations.as_ref());
        let standing = annotations.and_then(Standing::from_annotations);
        let leader = lease.filter(is_held).and_then(|lease| lease.spec?.holder_identity);
        let gates = standing.as_ref().map_or(Gates::Both, |standing| standing.gates);

        let (webhook, policy) = tokio::try_join!(
            GateState::test(gates.webhook(), async { Ok(install.webhook_canary(api).await?.is_some()) }),
            GateState::test(gates.policy(), install.policy_canary(api)),
        )
        .context("cannot send a canary")?;
        let index = match gates.policy() {
            true => Some(Summary::of(&or_absent(Shard::list(api, install).await).context("cannot read the index")?)),
            false => None,
        };

        let advisor = Advisor { api, install };
        let mode = standing.as_ref().map(|standing| standing.mode);
        let mut problems = Vec::new();
        if leader.is_none() {
            problems.push(format!("No replica leads in this namespace. {}", advisor.look_at_pods()));
        }
        if webhook == GateState::Silent {
            problems.push(format!("CRDs and APIServices are not guarded. {}", advisor.webhook().await?));
        }
        let index_trouble = index.as_ref().and_then(|index| advisor.index(index, mode));
        let policy_trouble = match policy {
            GateState::Off if gates.webhook() => Some(NO_POLICY.to_owned()),
            GateState::Silent if index_trouble.is_none() => Some(advisor.policy().await?),
            _ => None,
        };
        problems.extend(index_trouble);
        problems.extend(policy_trouble.map(|advice| format!("Webhook configurations are not guarded. {advice}")));

        let age = |renewed| Timestamp::now().duration_since(renewed).as_secs();
        Ok(Self {
            healthy: problems.is_empty(),
            certificate_expires: standing.as_ref().and_then(|standing| standing.certificate_expires),
            version: standing.map(|standing| standing.version),
            mode,
            leader,
            gates: GateStates { webhook, policy },
            index: index.map(|summary| Index { age_seconds: summary.renewed.map(age), summary }),
            problems,
        })
    }
}

const NO_POLICY: &str = "The policy gate is not installed; it needs Kubernetes 1.30 or later. \
    The continuous audit still reports those that dangle.";
const REAPPLY: &str = "Apply undangle's manifests again.";

struct Advisor<'a> {
    api: &'a Api,
    install: &'a Install,
}

impl Advisor<'_> {
    fn kubectl(&self, command: &str) -> String {
        format!("`kubectl -n {} {command} -l app.kubernetes.io/name=undangle`", text::shell(&self.install.namespace))
    }

    fn look_at_pods(&self) -> String {
        format!("See {}; if undangle runs elsewhere, give --namespace and --name.", self.kubectl("get pods"))
    }

    async fn webhook(&self) -> Result<String, Error> {
        let Some(own) = self.api.holder(Kind::Validating, &self.install.name).await? else {
            return Ok(format!("Its webhook configuration is missing. {REAPPLY}"));
        };
        let service = self.install.service();
        let mut facts = Facts::default();
        facts.set_service(service.clone(), self.api.service(&service).await?.into());
        Ok(match own.references.iter().find_map(|reference| checks::resolve(&own, reference, &facts)) {
            Some(finding) => format!("{}. {}", finding.cause, self.look_at_pods()),
            None if own.references.iter().any(|reference| reference.trust == Trust::Empty) => {
                format!("Its caBundle is empty. See {}, or whatever injects the CA.", self.kubectl("logs"))
            }
            None => "Its pods are ready, but the API server does not reach them or does not trust their certificate. \
                Check NetworkPolicies and firewalls; if the control plane cannot reach pods, use the host network."
                .to_owned(),
        })
    }

    async fn policy(&self) -> Result<String, Error> {
        let bindings = Collection::new("admissionregistration.k8s.io/v1", "validatingadmissionpolicybindings");
        let binding: Option<serde::de::IgnoredAny> = self.api.get(&bindings, &self.install.name).await?;
        let fence = self.api.holder(Kind::Validating, &self.install.fence()).await?;
        Ok(match binding.and(fence) {
            None => format!("The policy's binding or the fence is missing. {REAPPLY}"),
            Some(_) => "The API server may take 30 s after an install or a restart to load the policy. If this lasts, \
                check that its ValidatingAdmissionPolicy plugin is on, and apply undangle's manifests again."
                .to_owned(),
        })
    }

    fn index(&self, index: &Summary, mode: Option<Mode>) -> Option<String> {
        let trouble = if !index.complete {
            "The index is not complete, so some webhook configurations are not guarded."
        } else if index.expires.is_none_or(|expires| expires < Timestamp::now()) {
            "The index has expired, so webhook configurations are only warned about. It is renewed while the leader's \
             watches work and the webhook gate fires."
        } else if index.full > 0 {
            "The index is full, so references to some Services go unchecked. Raise --index-shards."
        } else if index.strained > 0 {
            "The index is not keeping up with new Services, so some webhook configurations are only warned about. \
             Look for a slow API server, or a client that keeps failing to create a Service or sends made-up reviews."
        } else if index.mode != mode {
            "The index does not have the leader's mode yet."
        } else {
            return None;
        };
        Some(format!("{trouble} See {}.", self.kubectl("logs")))
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gate = |state| match state {
            GateState::Fires => paint(style::GOOD, "fires").to_string(),
            GateState::Silent => paint(style::ERROR, "does not fire").to_string(),
            GateState::Off => "not installed".to_owned(),
        };
        let index = self.index.as_ref().map(|Index { age_seconds, summary }| {
            let age = age_seconds.map_or("never renewed".into(), |age| format!("renewed {age}s ago"));
            format!("{}, {age}", counted(summary.shards, "shard"))
        });
        let rows = [
            ("Version", self.version.as_deref().map(text::name)),
            ("Mode", self.mode.map(|mode| mode.id().to_owned())),
            ("Leader", self.leader.as_deref().map(text::name)),
            ("Webhook gate", Some(gate(self.gates.webhook))),
            ("Policy gate", Some(gate(self.gates.policy))),
            ("Index", index),
            ("Certificate", self.certificate_expires.map(|at| format!("expires {at}"))),
        ];
        for (label, value) in rows {
            writeln!(f, "{label:<14}{}", value.as_deref().unwrap_or("-"))?;
        }
        self.problems.iter().try_for_each(|problem| writeln!(f, "\n{problem}"))
    }
}

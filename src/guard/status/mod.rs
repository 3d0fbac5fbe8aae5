//! Whether an installed guard really guards, and what to do if not.

mod advice;
mod obstacles;

use anyhow::Context;
use jiff::Timestamp;
use serde::Serialize;

use self::advice::{Advisor, NO_POLICY, POLICY_NOT_LOADED, SWITCHED_OFF};
use crate::cluster::{Api, Error};
use crate::evidence::live::{Loader, self_repaired};
use crate::guard::index::{Shard, Summary};
use crate::guard::serve::{Gates, LeaderStatus};
use crate::guard::{Install, is_held};
use crate::judge::{Exemption, Kind, Mode, SelfRepairKind, SelfRepaired};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub healthy: bool,
    pub installed: bool,
    pub version: Option<String>,
    pub mode: Option<Mode>,
    pub leader: Option<String>,
    pub gates: GateStates,
    pub index: Option<Index>,
    pub certificate_expires: Option<Timestamp>,
    pub exemptions: Vec<Exemption>,
    /// Why those of `undangle allow` are not among them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exemptions_error: Option<String>,
    pub enforce_only: Vec<String>,
    pub without_allowances: Vec<String>,
    pub self_repair: Vec<SelfRepairKind>,
    pub self_repaired: Vec<SelfRepaired>,
    /// Each with what to do about it.
    pub problems: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct GateStates {
    pub webhook: GateState,
    pub policy: GateState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GateState {
    #[serde(rename = "fires")]
    Works,
    #[serde(rename = "silent")]
    DoesNotWork,
    /// Not installed, on purpose.
    Off,
    /// Its canary was stopped before the gate could answer.
    Unknown,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    pub age_seconds: Option<i64>,
    #[serde(flatten)]
    pub summary: Summary,
}

impl GateState {
    /// If an object that the canary needs is gone, the gate does not work. An error is given with `Unknown`.
    async fn test(
        installed: bool,
        canary: impl Future<Output = Result<bool, Error>>,
    ) -> Result<(Self, Option<Error>), Error> {
        if !installed {
            return Ok((Self::Off, None));
        }
        match or_absent(canary.await) {
            Ok(works) => Ok((if works { Self::Works } else { Self::DoesNotWork }, None)),
            Err(error) if error.may_come_from_a_webhook() => Ok((Self::Unknown, Some(error))),
            Err(error) => Err(error),
        }
    }
}

fn or_absent<T: Default>(result: Result<T, Error>) -> Result<T, Error> {
    result.or_else(|error| if error.is_not_found() { Ok(T::default()) } else { Err(error) })
}

impl Status {
    pub async fn read(api: &Api, install: &Install) -> anyhow::Result<Self> {
        let lease = install.lease(api).await.context("cannot read undangle's Lease")?;
        // An uninstall leaves the Lease behind.
        let installed = lease.as_ref().is_some_and(is_held)
            || !matches!(api.service_object(&install.service()).await, Ok(None))
            || !matches!(api.referrer(Kind::Validating, &install.name).await, Ok(None));
        let lease = lease.filter(|_| installed);
        let leader_status = lease.as_ref().and_then(LeaderStatus::of);
        let leader = lease.filter(is_held).and_then(|lease| lease.spec?.holder_identity);
        let gates = leader_status.as_ref().map_or(Gates::Both, |status| status.gates);

        let ((webhook, webhook_error), (policy, policy_error)) = tokio::try_join!(
            GateState::test(gates.webhook(), async { Ok(install.webhook_canary(api).await?.is_some()) }),
            GateState::test(gates.policy(), install.policy_canary(api)),
        )
        .context("cannot send the dry run that tests undangle")?;
        let shards = match gates.policy() {
            true => or_absent(Shard::list(api, install).await).context("cannot read the index")?,
            false => Vec::new(),
        };
        let index = gates.policy().then(|| Summary::of(&shards));

        let advisor = Advisor { api, install };
        let mode = leader_status.as_ref().map(|status| status.mode);
        let mut problems = Vec::new();
        if leader.is_none() {
            problems.push(advisor.no_leader(leader_status.is_some()));
        }
        let untested = [("webhook", webhook_error), ("policy", policy_error)].into_iter();
        let untested: Vec<_> = untested
            .filter_map(|(gate, error)| Some(format!("The {gate} gate cannot be tested: {}", error?)))
            .collect();
        if webhook == GateState::DoesNotWork {
            problems.push(format!("CRDs and APIServices are not guarded. {}", advisor.webhook().await?));
        }
        let missing = if policy == GateState::DoesNotWork { advisor.missing_policy_objects().await } else { None };
        let index_trouble = match index.as_ref().and_then(|index| advisor.index(index, mode)) {
            // Without the policy, the state of its index changes nothing.
            _ if missing.is_some() => None,
            None => advisor.index_writes(shards.first()).await,
            trouble => trouble,
        };
        let policy_trouble = match policy {
            GateState::Off if gates.webhook() => Some(format!("Webhook configurations are not guarded. {NO_POLICY}")),
            GateState::DoesNotWork if index_trouble.is_none() => {
                let advice = missing.as_deref().unwrap_or(POLICY_NOT_LOADED);
                Some(format!("A broken webhook configuration may pass without a rejection or a warning. {advice}"))
            }
            _ => None,
        };
        let cannot_write = leader.is_none() || index_trouble.is_some() || !untested.is_empty();
        problems.extend(untested);
        problems.extend(index_trouble);
        problems.extend(policy_trouble);

        if let Some(server) = &leader_status {
            problems.extend(advisor.missing_objects(server).await);
        }
        let is_switched_off = webhook == GateState::DoesNotWork && advisor.is_switched_off().await;
        if is_switched_off {
            problems = vec![SWITCHED_OFF.to_owned()];
        }
        let events_error = leader_status.as_ref().and_then(|status| status.events_error.as_ref());
        problems.extend(events_error.map(|error| advisor.events(error)));
        let self_repair = leader_status.as_ref().map(|status| status.self_repair.clone()).unwrap_or_default();
        problems.extend(advisor.self_repair(!self_repair.is_empty() && !is_switched_off).await);
        if let Some(stopped @ 1..) = leader_status.as_ref().map(|status| status.self_repair_stopped) {
            problems.push(format!(
                "Self-repair has stopped for {stopped} of the objects that need it. To see which and why, run \
                 `kubectl get events --field-selector reason=SelfRepairStopped`."
            ));
        }
        if cannot_write && !is_switched_off {
            problems.extend(advisor.obstacles(shards.first()).await);
        }
        if !installed {
            problems = vec![advisor.not_installed()];
        }
        let stored = install.stored_exemptions(api).await.map_err(|error| error.to_string());
        let stored = stored.and_then(|stored| stored.map_or(Ok(Vec::new()), |stored| stored.read()));
        let lasting = leader_status.iter().flat_map(|status| &status.exemptions);
        let honoured = leader_status.as_ref().is_none_or(LeaderStatus::honours_exemptions);
        let in_force =
            lasting.chain(stored.iter().flatten()).filter(|one| honoured && one.is_in_force(Timestamp::now()));

        let configurations = Loader::of_configurations(api).await.evidence.referrers;
        let age = |renewed| Timestamp::now().duration_since(renewed).as_secs();
        Ok(Self {
            healthy: problems.is_empty(),
            installed,
            self_repair,
            self_repaired: self_repaired(api, &configurations, Some(&install.service())).await,
            exemptions: in_force.cloned().collect(),
            exemptions_error: stored.err(),
            enforce_only: leader_status.iter().flat_map(|status| status.enforce_only.clone()).collect(),
            without_allowances: leader_status.iter().flat_map(|status| status.without_allowances.clone()).collect(),
            certificate_expires: leader_status.as_ref().and_then(|status| status.certificate_expires),
            version: leader_status.map(|status| status.version),
            mode,
            leader,
            gates: GateStates { webhook, policy },
            index: index.map(|summary| Index { age_seconds: summary.renewed.map(age), summary }),
            problems,
        })
    }
}

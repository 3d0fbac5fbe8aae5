//! Carries out the steps of self-repair, with the edits and the undo of `fix` and `restore`.
//!
//! Each write fails if the object has changed since it was planned for, so of two replicas only one acts.

use anyhow::ensure;
use jiff::{SignedDuration, Timestamp};

use super::apply::update;
use super::edit::edited;
use super::owners::Owners;
use super::{Author, Snapshot, StoredBackups, marks, undo};
use crate::cluster::{Api, Meta};
use crate::judge::self_repair::{OrphanCause, Step, StepAction};
use crate::judge::{Check, Edit, ReferrerName};

/// A replica that is between its two writes needs far less.
const TIME_TO_HAND_BACK: SignedDuration = SignedDuration::from_secs(10);

/// False if the object is no longer at the `version` that the steps were planned for.
pub async fn carry_out(
    backups: &StoredBackups<'_>,
    name: &ReferrerName,
    version: &str,
    steps: &[Step],
) -> anyhow::Result<bool> {
    let (api, live) = (backups.api, Snapshot::read(backups.api, name.kind, &name.name).await?);
    let Some(live) = live.filter(|live| live.meta().resource_version == version) else { return Ok(false) };
    let now = Timestamp::from_second(api.now().as_second())?;
    let written = match after(&live, steps, now)? {
        Some(after) => update(api, &live, &after, Author::SelfRepair).await,
        None => {
            ensure!(live.finalizers().is_empty(), "it has a finalizer, so its deletion could not be undone");
            let reason =
                String::from_iter(steps.iter().filter_map(|step| step.action.gone()).map(OrphanCause::to_string));
            backups
                .add(&live, reason, now)
                .await
                .map_err(|error| anyhow::anyhow!("cannot store its backup: {error}"))?;
            api.delete(&live.collection(), live.name(), version).await
        }
    };
    match written {
        Err(error) if error.is_conflict() || error.is_not_found() => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}

/// `None` if the object is to be deleted.
fn after(live: &Snapshot, steps: &[Step], now: Timestamp) -> anyhow::Result<Option<Snapshot>> {
    let (mut object, mut edits) = (live.content(), Vec::new());
    for step in steps {
        let webhook = step.subject.webhook.as_deref().unwrap_or_default();
        let mut edit = |edit| edits.push((&step.subject, check(step), edit));
        match &step.action {
            StepAction::SetIgnore(_) => edit(Edit::IgnoreFailures),
            StepAction::SpareOwnPods(workloads) => edit(Edit::SpareOwnPods(workloads.clone())),
            StepAction::DeleteApiService(_) => edit(Edit::DeleteApiService),
            StepAction::SetFail(_) | StepAction::DropRecord => undo::unblocking(&mut object, webhook)?,
            StepAction::RemoveCondition => {
                let entries = marks::webhooks_mut(&mut object).filter(|entry| entry["name"] == webhook);
                entries.for_each(|entry| marks::set_condition(entry, None));
            }
        }
    }
    Ok(edited(&Snapshot::try_from(object).map_err(anyhow::Error::msg)?, edits, Author::SelfRepair, now)?)
}

/// The check whose finding the step ends, or had ended.
pub fn check(step: &Step) -> Check {
    match &step.action {
        StepAction::SpareOwnPods(_) | StepAction::RemoveCondition => Check::SelfDeadlock,
        StepAction::SetIgnore(OrphanCause::WorkloadDeleted { .. }) => Check::NoEndpoints,
        StepAction::SetIgnore(_) | StepAction::DeleteApiService(_) => Check::ServiceMissing,
        StepAction::SetFail(_) | StepAction::DropRecord => Check::LeftUnblocked,
    }
}

/// Whether a replica was stopped after its edit, and before it gave the fields back to their owners.
pub fn was_interrupted(meta: &Meta, now: Timestamp) -> bool {
    let mut own = meta.managed_fields.iter().filter(|entry| entry.manager == Author::SelfRepair.field_manager());
    own.any(|entry| entry.time.is_some_and(|time| now >= time + TIME_TO_HAND_BACK))
}

/// Who owned the edited fields is lost by now. Without an owner they cause no conflict either.
pub async fn release_fields(api: &Api, name: &ReferrerName) -> anyhow::Result<()> {
    let Some(live) = Snapshot::read(api, name.kind, &name.name).await? else { return Ok(()) };
    Ok(Owners::of(Some(&live), None).hand_back(api, live.clone(), Author::SelfRepair.field_manager()).await?)
}

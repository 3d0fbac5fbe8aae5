//! Undoing one change of a backup.

use anyhow::bail;
use serde_json::{Value, json};

use super::{ATTEMPTS, Change, Snapshot};
use crate::cluster::{Api, Error, Writing};
use crate::diagnose::{Diagnosis, Examination};
use crate::evidence::live::{Gathering, Loader};
use crate::judge::{RESTORE_MANAGER, text};

const PATHS_SHOWN: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restored {
    Created,
    Updated,
    /// See [`Snapshot::without_false_bundle`].
    UpdatedWithoutBundle,
    AlreadyThere,
    /// It was being deleted before `fix` ran, and now it is gone.
    Finished,
}

/// Puts the object back, from whatever state a `fix` or an earlier `restore` was stopped in.
pub async fn restore(api: &Api, change: &Change, force: bool, dry_run: bool) -> anyhow::Result<Restored> {
    let exact = put_back(api, change, force, dry_run).await;
    // Refused as invalid, or as changed because an earlier run left the bundle out.
    let refused = |error: &anyhow::Error| error.downcast_ref::<Error>().is_none_or(|error| error.code() == Some(422));
    if exact.as_ref().is_err_and(refused)
        && let Some(before) = change.before.without_false_bundle()
    {
        let restored = put_back(api, &Change { before, ..change.clone() }, force, dry_run).await?;
        return Ok(if restored == Restored::Updated { Restored::UpdatedWithoutBundle } else { restored });
    }
    exact
}

async fn put_back(api: &Api, change: &Change, force: bool, dry_run: bool) -> anyhow::Result<Restored> {
    let (before, how) = (&change.before, Writing { manager: RESTORE_MANAGER, dry_run });
    for _ in 0..ATTEMPTS {
        let live = before.reread(api).await?;
        let step = step(change, live.as_ref(), force)?;
        let written: Result<Snapshot, _> = match (step, live) {
            (Restored::Created, _) => api.create(&before.collection(), &before.content(), how).await,
            (Restored::Updated, Some(live)) => {
                api.replace(&before.collection(), before.name(), &before.over(&live), how).await
            }
            (_, Some(live)) if live.managed_fields().iter().any(is_ours) => Ok(live),
            _ => return Ok(step),
        };
        match written {
            Err(error) if error.is_conflict() => continue,
            Err(error) => return Err(error.into()),
            Ok(_) if dry_run => {}
            Ok(live) => hand_back(api, before, live).await?,
        }
        return Ok(step);
    }
    bail!("another writer keeps changing it")
}

fn step(change: &Change, live: Option<&Snapshot>, force: bool) -> anyhow::Result<Restored> {
    let Change { before, after, .. } = change;
    let Some(live) = live else {
        return match after {
            _ if before.is_deleting() => Ok(Restored::Finished),
            Some(_) if !force => bail!("it has been deleted since the backup; --force creates it again"),
            _ => Ok(Restored::Created),
        };
    };
    if live.says_the_same_as(before) {
        Ok(Restored::AlreadyThere)
    } else if force
        || live.differs_only_by_the_unblocked_annotation(before)
        || after.as_ref().is_some_and(|after| live.says_the_same_as(after))
    {
        Ok(Restored::Updated)
    } else {
        let writer = text::name(live.meta().manager());
        let paths = live.differences(after.as_ref().unwrap_or(before));
        let more = if paths.len() > PATHS_SHOWN { " and more" } else { "" };
        let paths = text::printable(&paths[..paths.len().min(PATHS_SHOWN)].join(", "));
        bail!("it has been changed since the backup (last writer: {writer}); --force overwrites {paths}{more}")
    }
}

/// A write takes each field that it changes from its owner, whose next server-side apply would then conflict.
/// Only a write that changes no field can name the owners, so that takes a second one.
async fn hand_back(api: &Api, before: &Snapshot, restored: Snapshot) -> Result<(), Error> {
    let how = Writing { manager: RESTORE_MANAGER, dry_run: false };
    let (mut live, mut attempts) = (restored.clone(), 1..ATTEMPTS);
    loop {
        let mut body = live.over(&live);
        body["metadata"]["managedFields"] = owners(before, &restored, &live);
        match api.replace::<Snapshot>(&live.collection(), live.name(), &body, how).await {
            Err(error) if error.is_conflict() && attempts.next().is_some() => match live.reread(api).await? {
                Some(newer) => live = newer,
                None => return Ok(()),
            },
            written => return written.map(drop),
        }
    }
}

/// The owners that the object had, with whoever writes its status or has come to it since it was `restored`.
fn owners(before: &Snapshot, restored: &Snapshot, live: &Snapshot) -> Value {
    let key = |entry: &Value| ["manager", "operation", "subresource"].map(|field| entry[field].clone());
    let is_main = |entry: &&Value| entry["subresource"].is_null();
    let mut owners: Vec<_> = before.managed_fields().iter().filter(is_main).collect();
    let old = owners.iter().copied().chain(restored.managed_fields().iter().filter(is_main));
    let known: Vec<_> = old.map(key).collect();
    owners.extend(live.managed_fields().iter().filter(|entry| !known.contains(&key(entry))));
    // To the API server an empty list means "as they are", and one empty entry means "none".
    if owners.is_empty() { json!([{}]) } else { json!(owners) }
}

fn is_ours(entry: &Value) -> bool {
    entry["manager"] == RESTORE_MANAGER
}

/// Restoring too early brings the outage back. These are the object's references as they were, with today's backends.
pub async fn examine_backup(api: &Api, object: &Snapshot) -> Vec<Diagnosis> {
    let wanted = Gathering { overrides_annotation: true, ..Gathering::default() };
    Examination::of(api, Loader::of_backup(object.referrer()), &wanted).await.diagnoses
}

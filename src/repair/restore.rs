//! Undoing what `fix` did to one object, from a backup or from the marks on the object.

use anyhow::{Context, bail};
use jiff::Timestamp;
use serde_json::Value;

use super::owners::{Owners, is_held_by_undangle};
use super::undo::{self, Undone};
use super::{ATTEMPTS, Change, Snapshot, marks};
use crate::cluster::{Api, Error, Writing};
use crate::diagnose::{Diagnosis, Examination};
use crate::evidence::live::{Gathering, Loader, Opening};
use crate::judge::{Kind, RESTORE_MANAGER, Referrer, ReferrerName, Scope, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restored {
    Created,
    Updated,
    /// See [`Snapshot::without_false_bundle`].
    UpdatedWithoutBundle,
    AlreadyThere,
    /// With no backup, and nothing on the object that tells of a change.
    Unmarked,
    /// It was being deleted before `fix` ran, and now it is gone.
    Finished,
}

/// What tells `restore` how an object was before `fix`.
pub enum Source {
    Backup { change: Box<Change>, created: Timestamp, by_self_repair: bool },
    Marks(ReferrerName),
}

#[derive(Debug)]
pub struct Restoration {
    pub result: Restored,
    /// As it is afterwards.
    object: Option<Snapshot>,
    /// The fields that `fix` changed, and that keep the value which someone gave them later.
    pub kept: Vec<String>,
    /// The webhooks that were not applied to some requests until now.
    pub openings: Vec<Opening>,
    /// The server does this again if self-repair is still on.
    pub undid_self_repair: bool,
}

impl Source {
    pub fn name(&self) -> ReferrerName {
        match self {
            Self::Backup { change, .. } => (&change.before.referrer()).into(),
            Self::Marks(name) => name.clone(),
        }
    }

    /// Every webhook configuration that has a mark of `fix` or self-repair, also one that cannot be read.
    pub async fn all_marked(api: &Api) -> anyhow::Result<Vec<Self>> {
        let mut all = Vec::new();
        for kind in [Kind::Validating, Kind::Mutating] {
            let listed = api.referrers(kind).await.with_context(|| format!("cannot list {}", kind.plural()))?;
            let has_a_condition = |it: &Referrer| it.references.iter().any(|it| it.spares_own_pods);
            let marked =
                listed.iter().filter(|it| it.live.has_a_mark || has_a_condition(it) || !it.self_repaired().is_empty());
            all.extend(marked.map(|referrer| Self::Marks(referrer.into())));
        }
        Ok(all)
    }

    /// Works from whatever state a `fix` or an earlier `restore` was stopped in.
    pub async fn restore(&self, api: &Api, force: bool, dry_run: bool) -> anyhow::Result<Restoration> {
        let (name, how) = (self.name(), Writing { manager: RESTORE_MANAGER, dry_run });
        for _ in 0..ATTEMPTS {
            let live = Snapshot::read(api, name.kind, &name.name).await?;
            let Some(Undone { object, kept }) = self.undo(live.as_ref(), force)? else {
                return Ok(Restoration {
                    result: Restored::Finished,
                    object: None,
                    kept: vec![],
                    openings: vec![],
                    undid_self_repair: false,
                });
            };
            let object = Snapshot::try_from(object).map_err(anyhow::Error::msg)?;
            let (result, written) = match write(api, live.as_ref(), &object, how).await {
                Err(error) if error.is_conflict() => continue,
                written => written?,
            };
            if let Some(written) = written.filter(|_| !dry_run) {
                Owners::of(live.as_ref(), self.backup()).hand_back(api, written, RESTORE_MANAGER).await?;
            }
            let is_unmarked = result == Restored::AlreadyThere && self.backup().is_none();
            let result = if is_unmarked { Restored::Unmarked } else { result };
            let openings = self.openings(live.as_ref(), &object);
            let self_repairs = |object: &Snapshot| object.referrer().self_repaired().len();
            let undid_self_repair = matches!(self, Self::Backup { by_self_repair: true, .. })
                || live.is_some_and(|live| self_repairs(&live) > self_repairs(&object));
            return Ok(Restoration { result, object: Some(object), kept, openings, undid_self_repair });
        }
        bail!("another writer keeps changing it")
    }

    pub fn backup(&self) -> Option<&Snapshot> {
        if let Self::Backup { change, .. } = self { Some(&change.before) } else { None }
    }

    /// `None` if the object is to stay absent.
    fn undo(&self, live: Option<&Snapshot>, force: bool) -> anyhow::Result<Option<Undone>> {
        let Self::Backup { change, .. } = self else {
            return Ok(Some(undo::by_marks(&live.context("it does not exist")?.content())?));
        };
        let (before, whole) = (change.before.content(), |object| Ok(Some(Undone { object, kept: Vec::new() })));
        match (live, &change.after) {
            (None, _) if change.before.is_deleting() => Ok(None),
            (None, Some(_)) if !force => bail!("it has been deleted since the backup; --force creates it again"),
            (None, _) => whole(before),
            (Some(live), Some(after)) => {
                // An earlier run may have left such a bundle out.
                let without_bundle = change.before.without_false_bundle().filter(|it| it.says_the_same_as(live));
                let before = without_bundle.map_or(before, |it| it.content());
                Ok(Some(undo::by_backup(&before, &after.content(), &live.content(), force)?))
            }
            (Some(live), None) => {
                let object = undo::with_bundles_of(&live.content(), &before);
                if force || object == live.content() {
                    return whole(object);
                }
                let writer = text::name(live.meta().manager());
                bail!(
                    "it has been created again since the backup (last writer: {writer}); --force overwrites all but its caBundle"
                )
            }
        }
    }

    fn openings(&self, live: Option<&Snapshot>, restored: &Snapshot) -> Vec<Opening> {
        let (was, is) = (live.map(Snapshot::referrer), restored.referrer());
        let recorded = |object: &Snapshot| marks::annotation(&object.content()).unwrap_or_default().webhooks;
        let (records, still) = (live.map(recorded).unwrap_or_default(), recorded(restored));
        let opening = |(name, scope): (&String, &Scope)| {
            let earlier = was.as_ref().and_then(|was| was.scopes.get(name));
            let own_pods = earlier.and_then(|it| it.own_pods.clone()).filter(|_| scope.own_pods.is_none());
            let (since, only) = match (self, earlier, records.get(name).filter(|_| !still.contains_key(name))) {
                (_, _, Some(record)) => (record.time, None),
                (Self::Backup { created, .. }, None, _) => (*created, None),
                _ => (own_pods.as_ref()?.time, own_pods),
            };
            Some(Opening { scope: scope.clone(), since, only })
        };
        is.scopes.iter().filter_map(opening).collect()
    }
}

/// Gives the stored object too, if its fields are to be handed back.
async fn write(
    api: &Api,
    live: Option<&Snapshot>,
    wanted: &Snapshot,
    how: Writing<'_>,
) -> Result<(Restored, Option<Snapshot>), Error> {
    let Some(live) = live else {
        return Ok((Restored::Created, Some(api.create(&wanted.collection(), &wanted.content(), how).await?)));
    };
    if live.says_the_same_as(wanted) {
        return Ok((Restored::AlreadyThere, is_held_by_undangle(live).then(|| live.clone())));
    }
    let replace = async |body: Value| api.replace::<Snapshot>(&live.collection(), live.name(), &body, how).await;
    match (replace(wanted.over(live)).await, wanted.without_false_bundle()) {
        (Err(error), Some(valid)) if error.code() == Some(422) => {
            Ok((Restored::UpdatedWithoutBundle, Some(replace(valid.over(live)).await?)))
        }
        (written, _) => Ok((Restored::Updated, Some(written?))),
    }
}

impl Restoration {
    /// Restoring too early brings the outage back. These are the restored references, with today's backends.
    pub async fn examine(&self, api: &Api) -> Vec<Diagnosis> {
        let Some(object) =
            self.object.as_ref().filter(|_| !matches!(self.result, Restored::AlreadyThere | Restored::Unmarked))
        else {
            return Vec::new();
        };
        let wanted = Gathering { overrides_annotation: true, ..Gathering::default() };
        Examination::of(api, Loader::of_backup(object.referrer()), &wanted).await.diagnoses
    }
}

#[cfg(test)]
#[path = "restore_tests.rs"]
mod tests;

//! Applies the planned changes that are still needed, and then checks that nothing has undone them.

use std::time::Duration;

use anyhow::bail;

use super::owners::Owners;
use super::{ATTEMPTS, Author, Case, Change, Decision, Item, Plan, Snapshot};
use crate::cluster::{Api, Error, Writing};
use crate::diagnose::Examination;
use crate::evidence::live::{BackendSearch, Gathering, Loader};
use crate::judge::{Finding, FixFlag, ReferrerName, Severity, Subject, text};

/// How long a controller is given to undo a repair before `fix` looks whether it held.
const SETTLE: Duration = Duration::from_secs(2);

/// What became of a change. One that was made gets a second outcome if it did not help.
#[derive(Debug)]
pub enum Outcome {
    Changed,
    Deleted,
    /// The object is gone, or none of its references is broken any more.
    Needless,
    /// The object or its backend is no longer what the plan saw.
    Outdated,
    Failed(anyhow::Error),
    /// This field manager put the broken reference back.
    Undone(String),
    /// A repair can bring the next error to light, such as a `caBundle` that does not fit the new Service.
    StillBroken(Box<Finding>),
    /// It cannot be told whether the repair held.
    Unverified(anyhow::Error),
}

impl Outcome {
    /// A write that failed is not skipped: after a timeout, it may have been stored.
    pub fn was_skipped(&self) -> bool {
        matches!(self, Self::Needless | Self::Outdated)
    }
}

impl Plan {
    /// The backup must be on disk by now. A change that fails does not stop the others.
    pub async fn carry_out(&self, api: &Api, mut tell: impl FnMut(&ReferrerName, Outcome)) {
        let mut done = Vec::new();
        for (item, change) in self.changes() {
            // The recovery looks after such a change.
            if item.repaired().all(|(_, repair)| repair.breaks_a_deadlock()) {
                tell(&item.name, add_conditions(api, item).await.unwrap_or_else(Outcome::Failed));
                continue;
            }
            let outcome = self.apply(api, item, change).await.unwrap_or_else(Outcome::Failed);
            if matches!(outcome, Outcome::Changed | Outcome::Deleted) {
                done.push((item, change));
            }
            tell(&item.name, outcome);
        }
        if !done.is_empty() {
            tokio::time::sleep(SETTLE).await;
        }
        for (item, change) in done {
            let outcomes = self.verify(api, item, change).await.unwrap_or_else(|why| vec![Outcome::Unverified(why)]);
            outcomes.into_iter().for_each(|outcome| tell(&item.name, outcome));
        }
    }

    async fn apply(&self, api: &Api, item: &Item, Change { before, after, .. }: &Change) -> anyhow::Result<Outcome> {
        for _ in 0..ATTEMPTS {
            let Some(live) = before.reread(api).await? else {
                return Ok(Outcome::Needless);
            };
            let examination = self.examine_again(api, item, Some(&self.search)).await?;
            let is_unverified = examination.unverified().0.iter().any(|why| item.repairs(&why.subject));
            let cases = self.policy.cases(examination.diagnoses);
            if !is_unverified && cases.iter().all(|case| case.decision == Decision::BlocksNothing) {
                return Ok(Outcome::Needless);
            }
            let repaired = cases.iter().filter(|case| item.repairs(&case.cause.subject));
            if let Some(read) = repaired.flat_map(Case::needed_reads).next() {
                bail!("{}", read.message);
            }
            if !live.says_the_same_as(before) || !item.is_still_chosen(&cases) {
                return Ok(Outcome::Outdated);
            }
            // The version is the one just read: a write to the status since the plan is no reason to stop.
            let written = match after {
                Some(after) => update(api, &live, after, Author::Fix).await,
                None => api.delete(&live.collection(), live.name(), &live.meta().resource_version).await,
            };
            match written {
                Ok(()) => return Ok(if after.is_some() { Outcome::Changed } else { Outcome::Deleted }),
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                Err(error) => return Err(error.into()),
            }
        }
        bail!("another writer keeps changing it")
    }

    async fn verify(&self, api: &Api, item: &Item, change: &Change) -> anyhow::Result<Vec<Outcome>> {
        let Some(live) = change.before.reread(api).await? else {
            return Ok(Vec::new());
        };
        let references = live.referrer().references;
        let is_back = |(old, _): (&Finding, _)| {
            references.iter().any(|now| {
                now.webhook == old.subject.webhook
                    && now.backend == old.backend
                    && now.fails_open == old.fails_open
                    && now.unblocked.is_none()
            })
        };
        if item.repaired().filter(|(_, repair)| !repair.breaks_a_deadlock()).any(is_back) {
            return Ok(vec![Outcome::Undone(text::name(live.meta().manager()))]);
        }
        let left = self.policy.cases(self.examine_again(api, item, None).await?.diagnoses).into_iter();
        let is_awaited = |now: &Finding| self.opened.contains(&now.backend.service);
        let left = left.map(|case| case.cause).filter(|now| item.repairs(&now.subject) && !is_awaited(now));
        let left = left.filter(|now| now.severity() == Severity::Error);
        Ok(left.map(|finding| Outcome::StillBroken(finding.into())).collect())
    }

    async fn examine_again(
        &self,
        api: &Api,
        item: &Item,
        search: Option<&BackendSearch>,
    ) -> anyhow::Result<Examination> {
        let loader = Loader::of_referrers(api, std::slice::from_ref(&item.name)).await;
        self.policy.examine(api, loader, Gathering { search, ..Gathering::default() }).await
    }
}

/// The condition suits whatever else has changed in the object, and goes again once the webhook answers.
async fn add_conditions(api: &Api, item: &Item) -> anyhow::Result<Outcome> {
    for _ in 0..ATTEMPTS {
        let Some(live) = Snapshot::read(api, item.name.kind, &item.name.name).await? else {
            return Ok(Outcome::Needless);
        };
        let references = live.referrer().references;
        if !item.repaired().all(|(cause, _)| references.iter().any(|it| it.webhook == cause.subject.webhook)) {
            return Ok(Outcome::Outdated);
        }
        let Some(after) = item.edit(&live, api.now())? else { return Ok(Outcome::Outdated) };
        match update(api, &live, &after, Author::Fix).await {
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            written => return Ok(written.map(|()| Outcome::Changed)?),
        }
    }
    bail!("another writer keeps changing it")
}

/// Leaves each field with its owner, so that the next Helm upgrade or GitOps sync has no conflict.
pub(super) async fn update(api: &Api, live: &Snapshot, after: &Snapshot, author: Author) -> Result<(), Error> {
    let how = Writing { manager: author.field_manager(), dry_run: false };
    let written = api.replace(&live.collection(), live.name(), &after.over(live), how).await?;
    Owners::of(Some(live), None).with_the_record_of(after).hand_back(api, written, how.manager).await
}

impl Item {
    fn repairs(&self, subject: &Subject) -> bool {
        self.repaired().any(|(planned, _)| planned.subject == *subject)
    }

    fn is_still_chosen(&self, now: &[Case]) -> bool {
        self.repaired().all(|(planned, repair)| {
            // A new cause, such as a Service that has just been created, may be a step of an install.
            let has_the_cause =
                |case: &&Case| case.cause.check == planned.check || repair.needs == Some(FixFlag::Unblock);
            now.iter().filter(has_the_cause).any(|case| {
                case.cause.subject == planned.subject && case.chosen().is_some_and(|it| it.edit == repair.edit)
            })
        })
    }
}

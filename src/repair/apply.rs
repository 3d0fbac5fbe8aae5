//! Making one planned change, unless the reason for it has passed.

use std::collections::BTreeSet;

use anyhow::bail;
use serde::de::IgnoredAny;

use super::{ATTEMPTS, Case, Change, Item, Policy, Repair};
use crate::cluster::{Api, Error, Writing};
use crate::evidence::live::Candidates;
use crate::judge::{Finding, Severity, text};

const HOW: Writing = Writing { manager: "undangle-fix", dry_run: false };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Applied {
    Done,
    /// The object is gone, or none of its references is broken any more.
    Needless,
    /// The object or its backend is no longer what the plan saw.
    Outdated,
}

/// The backup must be on disk by now.
pub async fn apply(api: &Api, item: &Item, change: &Change, policy: &Policy) -> anyhow::Result<Applied> {
    let Change { before, after, .. } = change;
    // Listing every Service again for each object would take minutes in a large cluster.
    let targets = item.repaired(policy).filter_map(|(_, repair)| repair.edit.target()).collect();
    for _ in 0..ATTEMPTS {
        let Some(live) = before.reread(api).await? else {
            return Ok(Applied::Needless);
        };
        let (survey, clock) = policy.survey(api, std::slice::from_ref(&item.name), Candidates::Only(&targets)).await?;
        let cases: Vec<_> = survey.referrers.iter().flat_map(|held| Case::all(&survey, held, clock)).collect();
        let still_chosen = |(planned, repair): (&Case, &Repair)| {
            let same = cases.iter().find(|case| case.finding.subject == planned.finding.subject);
            same.and_then(|case| policy.chooses(case)) == Some(repair)
        };
        if cases.is_empty() {
            return Ok(Applied::Needless);
        }
        if !live.says_the_same_as(before) || !item.repaired(policy).all(still_chosen) {
            return Ok(Applied::Outdated);
        }
        // The version is the one just read: a write to the status since the plan is no reason to stop.
        let (collection, name) = (live.collection(), live.name());
        let written = match after {
            Some(after) => api.replace::<IgnoredAny>(&collection, name, &after.over(&live), HOW).await.map(drop),
            None => api.delete(&collection, name, &live.meta().resource_version).await,
        };
        match written {
            Ok(()) => return Ok(Applied::Done),
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            Err(error) => return Err(error.into()),
        }
    }
    bail!("another writer keeps changing it")
}

/// The last writer of the object, if a reference that was repaired is in it again.
pub async fn put_back_by(api: &Api, item: &Item, change: &Change, policy: &Policy) -> Result<Option<String>, Error> {
    let Some(live) = change.before.reread(api).await? else {
        return Ok(None);
    };
    let references = live.referrer().references;
    let is_back = |(case, _): (&Case, _)| {
        let (webhook, backend) = (&case.finding.subject.webhook, &case.finding.backend);
        references.iter().any(|now| now.webhook == *webhook && now.backend == *backend && !now.fails_open)
    };
    Ok(item.repaired(policy).any(is_back).then(|| text::name(live.meta().manager())))
}

/// A repair can bring the next error to light, such as a `caBundle` that does not fit the Service it now points at.
pub async fn errors_left(api: &Api, item: &Item, policy: &Policy) -> anyhow::Result<Vec<Finding>> {
    let names = std::slice::from_ref(&item.name);
    let (survey, clock) = policy.survey(api, names, Candidates::Only(&BTreeSet::new())).await?;
    let cases = survey.referrers.iter().flat_map(|held| Case::all(&survey, held, clock));
    let repaired = |finding: &Finding| item.repaired(policy).any(|(case, _)| case.finding.subject == finding.subject);
    Ok(cases
        .map(|case| case.finding)
        .filter(|finding| finding.severity == Severity::Error && repaired(finding))
        .collect())
}

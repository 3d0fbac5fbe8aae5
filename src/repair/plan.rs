//! The diagnoses of a cluster, gathered into one write for each object.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use jiff::{SignedDuration, Timestamp};

use super::edit::edited;
use super::{Change, Snapshot};
use crate::cluster::Api;
use crate::diagnose::Diagnosis;
use crate::evidence::live::{Candidates, Loader, PROBE_TIME};
use crate::judge::{Clock, Finding, FixFlag, Grace, Referrer, ReferrerName, Repair, Severity, Stage};

/// What the person who runs `fix` has chosen.
#[derive(Clone, Debug)]
pub struct Policy {
    pub grace: SignedDuration,
    pub flags: Vec<FixFlag>,
}

/// A reference that makes requests fail.
#[derive(Debug)]
pub struct Case {
    pub diagnosis: Diagnosis,
    pub cause: Finding,
    pub decision: Decision,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Repair,
    NoSafeRepair,
    /// Deleting the object would neither end it nor be undone.
    HasFinalizer,
    Needs(FixFlag),
    TooEarly(Grace),
    ChangedMeanwhile,
}

/// An object with broken references.
#[derive(Debug)]
pub struct Item {
    pub name: ReferrerName,
    pub cases: Vec<Case>,
    pub change: Option<Change>,
}

/// Webhook configurations come first, because a dead webhook may be refusing the writes to the other kinds.
#[derive(Debug)]
pub struct Plan {
    pub policy: Policy,
    pub items: Vec<Item>,
    /// How many references were checked.
    pub references: usize,
}

impl Policy {
    /// Fails if any read does: what was not read may be just what makes a repair wrong.
    pub(super) async fn load(&self, api: &Api, names: &[ReferrerName], near: Candidates<'_>) -> anyhow::Result<Loader> {
        let mut loader = Loader::load(api, names, near).await;
        if self.flags.contains(&FixFlag::Probe) {
            loader.probe(&api.with_timeout(PROBE_TIME)).await;
        }
        ensure!(loader.failed.is_empty(), Vec::from_iter(loader.failed.iter().map(ToString::to_string)).join("\n"));
        Ok(loader)
    }

    pub(super) fn cases(&self, referrer: &Referrer, loader: &Loader) -> Vec<Case> {
        let case = |diagnosis: Diagnosis| {
            let cause = diagnosis.root_cause()?.clone();
            let decision = match (&cause.repair, cause.grace) {
                (None, _) => Decision::NoSafeRepair,
                (Some(Repair { needs: Some(flag), .. }), _) if !self.flags.contains(flag) => Decision::Needs(*flag),
                (_, Some(grace)) => Decision::TooEarly(grace),
                (_, None) => Decision::Repair,
            };
            Some(Case { diagnosis, cause, decision })
        };
        let clock = Clock { now: Timestamp::now(), grace: self.grace };
        Diagnosis::of(referrer, &loader.evidence, Stage::Scan, clock)
            .map(Diagnosis::reported)
            .filter_map(case)
            .collect()
    }
}

impl Case {
    /// Its repair, if that is to be made.
    pub fn chosen(&self) -> Option<&Repair> {
        self.cause.repair.as_ref().filter(|_| self.decision == Decision::Repair)
    }
}

impl Plan {
    /// For the named objects, or for all if none is named. It only reads.
    pub async fn make(api: &Api, names: &[ReferrerName], policy: Policy) -> anyhow::Result<Self> {
        let none = Candidates::Only(&BTreeSet::new());
        let near = if policy.flags.contains(&FixFlag::IgnoreNearMisses) { none } else { Candidates::All };
        let loader = policy.load(api, names, near).await?;
        if let Some(absent) = loader.absent.first() {
            bail!("{absent} does not exist");
        }
        let mut items = Vec::new();
        for referrer in &loader.evidence.referrers {
            let mut item = Item { name: referrer.into(), cases: policy.cases(referrer, &loader), change: None };
            if item.repaired().next().is_some() {
                let read = Snapshot::read(api, referrer.kind, &referrer.name).await;
                let before = read.with_context(|| format!("cannot get {}", item.name))?;
                match before.filter(|before| before.referrer().references == referrer.references) {
                    Some(before) => item.plan(before),
                    None => item.leave(Decision::ChangedMeanwhile),
                }
            }
            items.extend((!item.cases.is_empty()).then_some(item));
        }
        Ok(Self { policy, items, references: loader.evidence.references().count() })
    }

    pub fn cases(&self) -> impl Iterator<Item = &Case> {
        self.items.iter().flat_map(|item| &item.cases)
    }

    pub fn changes(&self) -> impl Iterator<Item = (&Item, &Change)> {
        self.items.iter().filter_map(|item| Some((item, item.change.as_ref()?)))
    }

    /// Before it is carried out, or after.
    pub fn leaves_errors(&self, carried_out: bool) -> bool {
        self.cases().any(|case| case.cause.severity() == Severity::Error && !(carried_out && case.chosen().is_some()))
    }
}

impl Item {
    /// What its change repairs, and how.
    pub fn repaired(&self) -> impl Iterator<Item = (&Finding, &Repair)> {
        self.cases.iter().filter_map(|case| Some((&case.cause, case.chosen()?)))
    }

    fn leave(&mut self, reason: Decision) {
        self.cases.iter_mut().filter(|case| case.chosen().is_some()).for_each(|case| case.decision = reason);
    }

    fn plan(&mut self, before: Snapshot) {
        let after = edited(&before, self.repaired().map(|(cause, how)| (cause.subject.webhook.as_deref(), &how.edit)));
        if after.is_none() && !before.finalizers().is_empty() {
            return self.leave(Decision::HasFinalizer);
        }
        let repairs = self.repaired().map(|(found, how)| format!("{}: {}: {}", found.subject, found.cause, how.edit));
        self.change = Some(Change { repairs: repairs.collect(), before, after });
    }
}

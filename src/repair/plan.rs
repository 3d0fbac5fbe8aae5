//! The cases of a cluster, gathered into one write for each object.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::{Context, bail};
use jiff::{SignedDuration, Timestamp};

use super::edit::edited;
use super::{Case, Change, Consent, Repair, Snapshot};
use crate::cluster::Api;
use crate::evidence::live::{Candidates, Origin, PROBE_TIME, ReferrerName, Survey};
use crate::judge::checks::Clock;

/// What the person who runs `fix` has chosen.
#[derive(Clone, Debug)]
pub struct Policy {
    pub grace: SignedDuration,
    pub probe: bool,
    pub ignore_near_misses: bool,
    pub consents: Vec<Consent>,
}

impl Policy {
    /// The case's repair, if it is to be made.
    pub fn chooses<'a>(&self, case: &'a Case) -> Option<&'a Repair> {
        let consented = |repair: &&Repair| repair.needs.is_none_or(|consent| self.consents.contains(&consent));
        case.repair.as_ref().filter(consented).filter(|_| case.too_early.is_none())
    }

    /// Fails if any read does: what was not read may be just what makes a repair wrong.
    pub(super) async fn survey(
        &self,
        api: &Api,
        names: &[ReferrerName],
        candidates: Candidates<'_>,
    ) -> anyhow::Result<(Survey, Clock)> {
        let mut survey = Survey::take(api, names, candidates).await;
        if self.probe {
            survey.probe(&api.with_timeout(PROBE_TIME), Timestamp::now()).await;
        }
        if let Some((first, others)) = survey.failed.split_first() {
            let mut message = first.to_string();
            others.iter().try_for_each(|read| write!(message, "\n{read}"))?;
            bail!(message);
        }
        Ok((survey, Clock { now: Timestamp::now(), grace: self.grace }))
    }
}

/// An object with broken references.
#[derive(Debug)]
pub struct Item {
    pub name: ReferrerName,
    pub origin: Option<Origin>,
    pub cases: Vec<Case>,
    pub change: Option<Change>,
}

/// Webhook configurations come first, because a dead webhook may be refusing the writes to the other kinds.
#[derive(Debug)]
pub struct Plan {
    pub items: Vec<Item>,
    /// How many references were checked.
    pub references: usize,
}

impl Plan {
    /// For the named objects, or for all if none is named. It only reads.
    pub async fn make(api: &Api, names: &[ReferrerName], policy: &Policy) -> anyhow::Result<Self> {
        let candidates = if policy.ignore_near_misses { Candidates::Only(&BTreeSet::new()) } else { Candidates::All };
        let (survey, clock) = policy.survey(api, names, candidates).await?;
        if let Some(absent) = survey.absent.first() {
            bail!("{absent} does not exist");
        }
        let mut items = Vec::new();
        for held in &survey.referrers {
            let cases = Case::all(&survey, held, clock);
            let mut item = Item { name: (&held.referrer).into(), origin: held.origin.clone(), cases, change: None };
            if item.cases.iter().any(|case| policy.chooses(case).is_some()) {
                let read = Snapshot::read(api, item.name.kind, &item.name.name).await;
                let before = read.with_context(|| format!("cannot get {}", item.name))?;
                // One that has gone or changed since the survey gets no change: the next run will see it as it is.
                if let Some(before) = before.filter(|before| before.referrer().references == held.referrer.references) {
                    item.plan(before, policy);
                }
            }
            if !item.cases.is_empty() {
                items.push(item);
            }
        }
        Ok(Self { items, references: survey.reference_count() })
    }

    pub fn changes(&self) -> impl DoubleEndedIterator<Item = (&Item, &Change)> {
        self.items.iter().filter_map(|item| Some((item, item.change.as_ref()?)))
    }
}

impl Item {
    /// The cases that its change repairs.
    pub fn repaired<'a>(&'a self, policy: &'a Policy) -> impl Iterator<Item = (&'a Case, &'a Repair)> {
        self.chosen(policy).filter(|_| self.change.is_some())
    }

    fn chosen<'a>(&'a self, policy: &'a Policy) -> impl Iterator<Item = (&'a Case, &'a Repair)> {
        self.cases.iter().filter_map(|case| Some((case, policy.chooses(case)?)))
    }

    fn plan(&mut self, before: Snapshot, policy: &Policy) {
        let edits = self.chosen(policy).map(|(case, repair)| (case.finding.subject.webhook.as_deref(), &repair.edit));
        let after = edited(&before, edits);
        if after.is_none() && !before.finalizers().is_empty() {
            for case in &mut self.cases {
                case.repair = None;
                case.finding.advice = "It has a finalizer, so deleting it would neither end it nor be undone.".into();
            }
            return;
        }
        let describe = |(case, repair): (&Case, &Repair)| {
            format!("{}: {}: {}", case.finding.subject, case.finding.cause, repair.edit)
        };
        self.change = Some(Change { repairs: self.chosen(policy).map(describe).collect(), before, after });
    }
}

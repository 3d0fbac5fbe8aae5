//! The diagnoses of a cluster, gathered into one write for each object.

use anyhow::{Context, bail};
use jiff::{SignedDuration, Timestamp};

use super::edit::edited;
use super::{Change, CustomResources, Snapshot};
use crate::cluster::Api;
use crate::diagnose::Diagnosis;
use crate::evidence::live::{BackendSearch, FailedRead, Loader, PROBE_TIME};
use crate::judge::{
    Clock, Finding, FixFlag, Grace, MissingRead, RbacRules, Referrer, ReferrerName, Repair, Severity, Stage,
};

/// What the person who runs `fix` has chosen.
#[derive(Clone, Debug)]
pub struct Policy {
    pub grace: SignedDuration,
    pub flags: Vec<FixFlag>,
    /// The objects were named on the command line.
    pub named: bool,
}

/// A reference that makes requests fail.
#[derive(Debug)]
pub struct Case {
    pub diagnosis: Diagnosis,
    pub cause: Finding,
    /// The one that is made, or else the one that a flag would make.
    pub repair: Option<Repair>,
    pub decision: Decision,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Repair,
    NoSafeRepair,
    /// A read that could have shown the backend is missing.
    Unproven,
    /// A deletion would leave the object in force until its finalizer goes, and could not be undone.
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
    pub(super) search: BackendSearch,
}

impl Policy {
    pub fn has(&self, flag: FixFlag) -> bool {
        self.flags.contains(&flag)
    }

    /// Naming the object says that it is failing now, so neither the grace nor the kind of fault matters.
    pub fn unblocks_by_name(&self) -> bool {
        self.named && self.has(FixFlag::Unblock)
    }

    /// Fails if a reference, its Service or what that selects cannot be read: that may be just what makes a repair
    /// wrong. A read that only the `search` lacks stops only a removal, and so does having no `search`.
    pub(super) async fn load(
        &self,
        api: &Api,
        names: &[ReferrerName],
        search: Option<&BackendSearch>,
    ) -> anyhow::Result<Loader> {
        let mut loader = Loader::of_referrers(api, names).await;
        loader.read_backends(api).await;
        if let Some(search) = search.filter(|_| loader.failed.is_empty()) {
            loader.search_for_backends(api, search).await;
        }
        let required = loader.failed.len();
        if self.has(FixFlag::Probe) || self.unblocks_by_name() {
            loader.probe(&api.with_timeout(PROBE_TIME)).await;
        } else {
            loader.read_near_miss_certificates(api).await;
        }
        if !self.has(FixFlag::Probe) {
            loader.failed.truncate(required);
        }
        if !loader.failed.is_empty() {
            let rules = RbacRules::allowing(&Vec::from_iter(loader.failed.iter().map(FailedRead::missing)));
            let lines = loader.failed.iter().map(ToString::to_string).chain(rules.map(|rules| rules.to_string()));
            bail!(Vec::from_iter(lines).join("\n"));
        }
        if self.unblocks_by_name() {
            let configurations = loader.evidence.referrers.iter().filter(|referrer| referrer.kind.has_webhooks());
            let unexplained: Vec<_> =
                configurations.filter(|it| self.cases(it, &loader).is_empty()).map(Into::into).collect();
            loader.read_failed_calls(api, &unexplained).await;
        }
        Ok(loader)
    }

    pub(super) fn cases(&self, referrer: &Referrer, loader: &Loader) -> Vec<Case> {
        let clock = Clock { now: Timestamp::now(), grace: self.grace };
        Diagnosis::of(referrer, &loader.evidence, Stage::Scan, clock).filter_map(|one| self.decide(one)).collect()
    }

    fn decide(&self, mut diagnosis: Diagnosis) -> Option<Case> {
        diagnosis.findings.retain(|finding| finding.is_reported() || (self.unblocks_by_name() && !finding.silenced));
        let cause = diagnosis.root_cause()?.clone();
        let decision = match (&cause.repair, cause.grace) {
            (None, _) => Decision::NoSafeRepair,
            (Some(Repair { needs: Some(flag), .. }), _) if !self.has(*flag) => Decision::Needs(*flag),
            (Some(Repair { is_unproven: true, .. }), _) if !self.has(FixFlag::IgnoreNearMisses) => Decision::Unproven,
            (_, Some(grace)) => Decision::TooEarly(grace),
            (_, None) => Decision::Repair,
        };
        let does_more =
            decision == Decision::Repair && cause.repair.iter().any(|it| it.needs != Some(FixFlag::Unblock));
        let (repair, decision) = match cause.unblock_by_name() {
            Some(unblock) if self.unblocks_by_name() && !does_more => (Some(unblock), Decision::Repair),
            _ => (cause.repair.clone(), decision),
        };
        Some(Case { diagnosis, cause, repair, decision })
    }
}

impl Case {
    /// Its repair, if that is to be made.
    pub fn chosen(&self) -> Option<&Repair> {
        self.repair.as_ref().filter(|_| self.decision == Decision::Repair)
    }

    /// The missing reads that keep its reference from being removed.
    pub fn needed_reads(&self) -> &[MissingRead] {
        if self.decision == Decision::Unproven { self.diagnosis.missing_reads() } else { &[] }
    }
}

impl Plan {
    /// For the named objects, or for all if none is named. It only reads.
    pub async fn make(api: &Api, names: &[ReferrerName], policy: Policy) -> anyhow::Result<Self> {
        let search = BackendSearch::ignoring_near_misses(policy.has(FixFlag::IgnoreNearMisses));
        let loader = policy.load(api, names, Some(&search)).await?;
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
                    Some(before) => item.plan(api, before).await,
                    None => item.leave(Decision::ChangedMeanwhile),
                }
            }
            items.extend((!item.cases.is_empty()).then_some(item));
        }
        Ok(Self { policy, items, references: loader.evidence.reference_count(), search })
    }

    pub fn cases(&self) -> impl Iterator<Item = &Case> {
        self.items.iter().flat_map(|item| &item.cases)
    }

    pub fn changes(&self) -> impl Iterator<Item = (&Item, &Change)> {
        self.items.iter().filter_map(|item| Some((item, item.change.as_ref()?)))
    }

    /// The rules without which some reference is not removed.
    pub fn needed_rules(&self) -> Option<RbacRules> {
        RbacRules::allowing(self.cases().flat_map(Case::needed_reads))
    }

    /// A needed read that failed, and that no permission would have helped.
    pub fn failed_read(&self) -> Option<&MissingRead> {
        self.cases().flat_map(Case::needed_reads).find(|read| read.lacks.is_none())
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

    async fn plan(&mut self, api: &Api, before: Snapshot) {
        let now = Timestamp::from_second(Timestamp::now().as_second()).expect("it is a time already");
        let after = edited(&before, self.repaired().map(|(cause, how)| (&cause.subject, cause.check, &how.edit)), now);
        if after.is_none() && !before.finalizers().is_empty() {
            return self.leave(Decision::HasFinalizer);
        }
        let repairs = self.repaired().map(|(found, how)| format!("{}: {}: {}", found.subject, found.cause, how.edit));
        let prunes = self.repaired().any(|(_, how)| how.needs == Some(FixFlag::DropConversion));
        let custom_resources = if prunes { Some(CustomResources::read(api, &before).await) } else { None };
        self.change = Some(Change { repairs: repairs.collect(), before, after, custom_resources });
    }
}

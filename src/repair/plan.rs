//! The diagnoses of a cluster, gathered into one write for each object.

use anyhow::{Context, bail};
use jiff::{SignedDuration, Timestamp};

use super::edit::edited;
use super::{Change, CustomResources, Snapshot};
use crate::cluster::Api;
use crate::diagnose::{Diagnosis, Examination, Unverified};
use crate::evidence::live::{BackendSearch, Calls, FailedRead, Gathering, Loader};
use crate::judge::{Finding, FixFlag, Grace, MissingRead, RbacRules, ReferrerName, Repair, Severity};

/// What the person who runs `fix` has chosen.
#[derive(Clone, Debug)]
pub struct Policy {
    pub grace: SignedDuration,
    pub flags: Vec<FixFlag>,
    pub calls: Calls,
    /// The objects were named on the command line.
    pub named: bool,
}

/// A reference that is broken.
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
    /// The webhook fails open, and holds no request up.
    BlocksNothing,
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
    pub unverified: Unverified,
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
    pub(super) async fn examine(
        &self,
        api: &Api,
        names: &[ReferrerName],
        search: Option<&BackendSearch>,
        progress: &dyn Fn(String),
    ) -> anyhow::Result<Examination> {
        let mut loader = Loader::of_referrers(api, names).await;
        if self.unblocks_by_name() {
            loader.add_claim();
        }
        let (grace, calls) = (self.grace, self.calls);
        let wanted = Gathering { grace, calls, search, progress, requires_workloads: true, ..Gathering::default() };
        let examination = Examination::of(api, loader, &wanted).await;
        let failed = &examination.loader.failed;
        if !failed.is_empty() {
            let rules = RbacRules::allowing(&Vec::from_iter(failed.iter().map(FailedRead::missing)));
            let lines = failed.iter().map(ToString::to_string).chain(rules.map(|rules| rules.to_string()));
            bail!(Vec::from_iter(lines).join("\n"));
        }
        Ok(examination)
    }

    pub(super) fn cases(&self, diagnoses: Vec<Diagnosis>) -> Vec<Case> {
        diagnoses.into_iter().filter_map(|diagnosis| self.decide(diagnosis.reported())).collect()
    }

    fn decide(&self, diagnosis: Diagnosis) -> Option<Case> {
        let cause = diagnosis.root_cause()?.clone();
        if cause.fails_open && !cause.does_harm() {
            return Some(Case { diagnosis, cause, repair: None, decision: Decision::BlocksNothing });
        }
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

    /// What else `scan` shows as an error of this reference.
    pub fn other_errors(&self) -> impl Iterator<Item = &Finding> {
        self.diagnosis.findings.iter().filter(|it| it.severity() == Severity::Error && **it != self.cause)
    }

    /// The missing reads that keep its reference from being removed.
    pub fn needed_reads(&self) -> &[MissingRead] {
        if self.decision == Decision::Unproven { self.diagnosis.missing_reads() } else { &[] }
    }
}

impl Plan {
    /// For the named objects, or for all if none is named. It changes nothing.
    pub async fn make(
        api: &Api,
        names: &[ReferrerName],
        policy: Policy,
        progress: &dyn Fn(String),
    ) -> anyhow::Result<Self> {
        let search = BackendSearch::ignoring_near_misses(policy.has(FixFlag::IgnoreNearMisses));
        let examination = policy.examine(api, names, Some(&search), progress).await?;
        let (unverified, Examination { loader, diagnoses }) = (examination.unverified(), examination);
        if let Some(absent) = loader.absent.first() {
            bail!("{absent} does not exist");
        }
        let mut items = Vec::<Item>::new();
        for case in policy.cases(diagnoses) {
            let name = ReferrerName::from(&case.cause.subject);
            match items.last_mut().filter(|item| item.name == name) {
                Some(item) => item.cases.push(case),
                None => items.push(Item { name, cases: vec![case], change: None }),
            }
        }
        for item in items.iter_mut().filter(|item| item.repaired().next().is_some()) {
            let read = Snapshot::read(api, item.name.kind, &item.name.name).await;
            let before = read.with_context(|| format!("cannot get {}", item.name))?;
            let examined = loader.referrer(&item.name).map(|referrer| &referrer.references);
            match before.filter(|before| Some(&before.referrer().references) == examined) {
                Some(before) => item.plan(api, before).await,
                None => item.leave(Decision::ChangedMeanwhile),
            }
        }
        Ok(Self { policy, items, references: loader.evidence.reference_count(), unverified, search })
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
        let mut left = self.cases().filter(|case| !(carried_out && case.chosen().is_some()));
        left.any(|case| case.cause.severity() == Severity::Error || case.other_errors().next().is_some())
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
        let now = Timestamp::from_second(api.now().as_second()).expect("it is a time already");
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

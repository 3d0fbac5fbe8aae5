//! The diagnoses of a cluster, gathered into one write for each object.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, bail};

use super::{Case, Change, Decision, Item, Policy, Snapshot};
use crate::cluster::Api;
use crate::diagnose::{BackingOff, Examination, Unverified, WaitsFor};
use crate::evidence::live::{BackOffSearch, BackendSearch, FailedRead, Gathering, Loader};
use crate::judge::*;

/// Webhook configurations come first, because a dead webhook may be refusing the writes to the other kinds.
#[derive(Debug)]
pub struct Plan {
    pub policy: Policy,
    pub items: Vec<Item>,
    /// How many references were checked.
    pub references: usize,
    pub unverified: Unverified,
    /// The webhooks that fail closed, and still have the condition of an earlier `fix`.
    pub open: Vec<Subject>,
    /// The configurations that have the record of an earlier `--unblock`, and no broken webhook.
    pub to_restore: Vec<ReferrerName>,
    /// The Services that have to answer before a condition can go.
    pub(super) opened: BTreeSet<ServiceName>,
    /// The workloads whose controllers are to try again.
    pub retries: Vec<BackingOff>,
    /// The workloads that wait for a webhook which stays broken.
    pub blocked: Vec<BackingOff>,
    pub(super) search: BackendSearch,
}

impl Policy {
    /// Fails if a reference, its Service or what that selects cannot be read: that may be just what makes a repair
    /// wrong. A read that only the search lacks stops only a removal, and so does having no search.
    pub(super) async fn examine(
        &self,
        api: &Api,
        mut loader: Loader,
        wanted: Gathering<'_>,
    ) -> anyhow::Result<Examination> {
        if self.unblocks_by_name() {
            loader.add_claim();
        }
        let wanted = Gathering { grace: self.grace, calls: self.calls, requires_workloads: true, ..wanted };
        let examination = Examination::of(api, loader, &wanted).await;
        let failed = &examination.loader.failed;
        if !failed.is_empty() {
            let rules = RbacRules::allowing(&Vec::from_iter(failed.iter().map(FailedRead::missing)));
            let lines = failed.iter().map(ToString::to_string).chain(rules.map(|rules| rules.to_string()));
            bail!(Vec::from_iter(lines).join("\n"));
        }
        Ok(examination)
    }
}

impl Plan {
    /// For the named references, or for all if none is named. It changes nothing.
    pub async fn make(
        api: &Api,
        names: &[ReferenceName],
        policy: Policy,
        progress: &dyn Fn(String),
    ) -> anyhow::Result<Self> {
        let loader = Loader::of_references(api, names).await;
        if let Some(reason) = loader.absent.first().map(|it| format!("{it} does not exist")).or(loader.ambiguity(names))
        {
            bail!(reason);
        }
        let search = BackendSearch::ignoring_near_misses(policy.has(FixFlag::IgnoreNearMisses));
        let back_offs = Some(BackOffSearch::Everywhere);
        let wanted = Gathering { search: Some(&search), back_offs, progress, ..Gathering::default() };
        let examination = policy.examine(api, loader, wanted).await?;
        let (unverified, backing_off) = (examination.unverified(), examination.backing_off());
        let Examination { loader, diagnoses } = examination;

        let mut cases = policy.cases(diagnoses);
        if policy.named {
            cases.iter_mut().filter(|it| needs_others(it, &loader)).for_each(|it| it.decision = Decision::NeedsOthers);
            cases.extend(not_named(api, &policy, &loader, &cases).await);
        }
        let mut items = Item::for_each_object(cases);
        for item in items.iter_mut().filter(|item| item.repaired().next().is_some()) {
            let read = Snapshot::read(api, item.name.kind, &item.name.name).await;
            let stored = read.with_context(|| format!("cannot get {}", item.name))?;
            let examined = loader.referrer(&item.name).map_or(&[][..], |referrer| &referrer.references);
            item.plan(stored, examined, api.now());
            item.save_custom_resources(api).await;
        }
        Ok(Self { unverified, search, ..Self::of(policy, items, &loader.evidence, backing_off) })
    }

    fn of(policy: Policy, items: Vec<Item>, evidence: &Evidence, backing_off: Vec<BackingOff>) -> Self {
        let marked = evidence.referrers.iter().filter(|referrer| referrer.live.has_a_mark).map(ReferrerName::from);
        let to_restore = marked.filter(|name| items.iter().all(|item| item.name != *name)).collect();
        let mut plan = Self {
            to_restore,
            policy,
            items,
            references: evidence.reference_count(),
            unverified: Unverified::default(),
            open: Vec::new(),
            opened: BTreeSet::new(),
            retries: Vec::new(),
            blocked: Vec::new(),
            search: BackendSearch::default(),
        };
        plan.add_recovery(evidence, backing_off);
        plan
    }

    /// Works out what comes back once the changes are made.
    fn add_recovery(&mut self, evidence: &Evidence, backing_off: Vec<BackingOff>) {
        // A webhook that is being unblocked keeps its condition until it is restored.
        let others = self.cases().filter(|case| case.gets_a_lasting_repair());
        let others = HashSet::<_>::from_iter(others.map(|case| case.cause.subject.clone()));
        let is_open = |(of, it): &(&Referrer, &Reference)| {
            it.spares_own_pods && !it.fails_open && !others.contains(&of.subject(it))
        };
        for (referrer, reference) in evidence.references().filter(is_open) {
            self.open.push(referrer.subject(reference));
            self.opened.insert(reference.backend.service.clone());
            let spared = referrer.scope(reference).into_iter().flat_map(|scope| &scope.own_pods);
            self.opened.extend(spared.flat_map(|own| &own.workloads).map(service_of));
        }
        for case in self.items.iter().flat_map(|item| &item.cases).filter(|case| case.breaks_a_deadlock()) {
            self.opened.insert(case.cause.backend.service.clone());
            self.opened.extend(case.diagnosis.to_spare.iter().map(service_of));
        }

        let repaired =
            HashSet::<_>::from_iter(self.cases().filter_map(|it| it.chosen().map(|_| it.cause.subject.clone())));
        let mut coming = self.opened.clone();
        loop {
            let is_cleared =
                |blocker: &Blocker| repaired.contains(&blocker.webhook) || coming.contains(&blocker.service);
            let comes_back = |Case { diagnosis, cause, decision, .. }: &&mut Case| {
                let waits = matches!(
                    diagnosis.workload_status,
                    WorkloadStatus::Exists { trouble: Some(Trouble::BackingOff), .. }
                );
                let is_freed =
                    (waits || diagnosis.victim_of().is_some()) && diagnosis.blocked_by.iter().all(is_cleared);
                !matches!(decision, Decision::Repair | Decision::ComesBack | Decision::NeedsOthers)
                    && cause.check == Check::NoEndpoints
                    && (is_freed || coming.contains(&cause.backend.service))
            };
            let Some(case) = self.items.iter_mut().flat_map(|item| &mut item.cases).find(comes_back) else { break };
            case.decision = Decision::ComesBack;
            coming.insert(case.cause.backend.service.clone());
        }

        let stays_broken = |webhook: &Subject| {
            !self
                .cases()
                .any(|it| it.cause.subject == *webhook && matches!(it.decision, Decision::Repair | Decision::ComesBack))
        };
        (self.blocked, self.retries) = backing_off
            .into_iter()
            .partition(|it| matches!(&it.waits_for, WaitsFor::Webhook(webhook) if stays_broken(webhook)));
    }

    pub fn cases(&self) -> impl Iterator<Item = &Case> {
        self.items.iter().flat_map(|item| &item.cases)
    }

    pub fn changes(&self) -> impl Iterator<Item = (&Item, &Change)> {
        self.items.iter().filter_map(|item| Some((item, item.change.as_ref()?)))
    }

    /// How many objects it writes, those of controllers included.
    pub fn objects_to_write(&self) -> usize {
        let changed = self.changes().map(|(item, _)| item.name.clone());
        let objects = BTreeSet::from_iter(changed.chain(self.open.iter().map(ReferrerName::from)));
        let has_a_backend_to_retry = self.cases().any(|case| case.decision == Decision::ComesBack);
        (objects.len() + self.retries.len()).max(has_a_backend_to_retry.into())
    }

    /// The rules without which some reference is not removed.
    pub fn needed_rules(&self) -> Option<RbacRules> {
        RbacRules::allowing(self.cases().flat_map(Case::needed_reads))
    }

    /// A needed read that failed, and that no permission would have helped.
    pub fn failed_read(&self) -> Option<&MissingRead> {
        self.cases().flat_map(Case::needed_reads).find(|read| read.lacks.is_none())
    }

    /// `up` are the references that came back, if it was carried out.
    pub fn leaves_errors(&self, up: Option<&HashSet<Subject>>) -> bool {
        let is_done =
            |case: &&Case| up.is_some_and(|up| up.contains(&case.cause.subject) || case.gets_a_lasting_repair());
        let mut left = self.cases().filter(|case| !is_done(case));
        left.any(|case| {
            let is_refused = matches!(case.decision, Decision::Unreadable(_));
            is_refused || case.cause.severity() == Severity::Error || case.other_errors().next().is_some()
        })
    }
}

fn service_of(own: &OwnWorkload) -> ServiceName {
    ServiceName::new(&own.namespace, &own.service)
}

/// Letting the pods through some of the webhooks that block them would open those, and start nothing.
fn needs_others(case: &Case, loader: &Loader) -> bool {
    let is_examined = |subject: &Subject| {
        loader
            .referrer(&subject.into())
            .is_some_and(|referrer| referrer.reference(subject.webhook.as_deref()).is_some())
    };
    let is_of_the_deadlock = |it: &&Subject| case.diagnosis.deadlock.iter().any(|all| all.contains(&(*it).into()));
    let is_unblocked = case.gets_a_lasting_repair();
    !is_unblocked && !loader.evidence.deadlocks.to_spare.keys().filter(is_of_the_deadlock).all(is_examined)
}

/// The other webhooks that are broken and fail the same requests, as far as the user may see them.
async fn not_named(api: &Api, policy: &Policy, named: &Loader, cases: &[Case]) -> Vec<Case> {
    let of_case = |case: &Case| {
        let referrer = named.referrer(&(&case.cause.subject).into())?;
        referrer.scopes.get(case.cause.subject.webhook.as_ref()?).filter(|_| case.cause.does_harm())
    };
    let scopes = Vec::from_iter(cases.iter().filter_map(of_case));
    if scopes.is_empty() {
        return Vec::new();
    }
    let mut loader = Loader::of_configurations(api).await;
    let examined = BTreeSet::from_iter(named.evidence.references().map(|(of, it)| of.subject(it)));
    let is_related = |(of, it): &(&Referrer, &Reference)| {
        !it.fails_open && of.scope(it).is_some_and(|scope| scopes.iter().any(|named| scope.overlaps(named)))
    };
    let related = BTreeSet::from_iter(loader.evidence.references().filter(is_related).map(|(of, it)| of.subject(it)));
    loader.narrow_to(&(&related - &examined), &BTreeSet::new());
    let wanted = Gathering { grace: policy.grace, calls: policy.calls, ..Gathering::default() };
    let others = policy.cases(Examination::of(api, loader, &wanted).await.diagnoses);
    others.into_iter().map(|case| Case { decision: Decision::NotNamed, ..case }).collect()
}

#[cfg(test)]
#[path = "plan_tests.rs"]
mod tests;

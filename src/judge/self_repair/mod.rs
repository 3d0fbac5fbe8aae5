//! What the server repairs by itself, and when it undoes that.
//!
//! [`Planner::plan`] compares each object with how it should be, so a step that was interrupted is planned again.

mod deadlocks;
mod orphans;
mod reverts;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

pub use self::orphans::OrphanCause;
use self::orphans::Orphans;
use self::reverts::Reverts;
use crate::judge::*;

/// One change to one reference.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub subject: Subject,
    pub backend: Backend,
    pub action: StepAction,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StepAction {
    SetIgnore(OrphanCause),
    SetFail(Closing),
    /// The webhook's owner has set `Fail` again, so only the record in the annotation goes.
    DropRecord,
    SpareOwnPods(BTreeSet<OwnWorkload>),
    RemoveCondition,
    DeleteApiService(OrphanCause),
}

/// Why a webhook is set to `Fail` again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closing {
    Ready,
    /// It no longer names the backend that had gone.
    Retargeted,
    OptedOut,
}

impl StepAction {
    /// The others only undo what self-repair has done.
    pub fn is_a_repair(&self) -> bool {
        matches!(self, Self::SetIgnore(_) | Self::SpareOwnPods(_) | Self::DeleteApiService(_))
    }

    pub fn gone(&self) -> Option<&OrphanCause> {
        if let Self::SetIgnore(gone) | Self::DeleteApiService(gone) = self { Some(gone) } else { None }
    }
}

pub struct Planner {
    kinds: BTreeSet<SelfRepairKind>,
    orphans: Orphans,
    reverts: Reverts,
    /// The referenced backends that this replica has seen with a ready endpoint.
    have_been_ready: BTreeSet<Backend>,
}

impl Planner {
    pub fn new(kinds: BTreeSet<SelfRepairKind>) -> Self {
        Self { kinds, orphans: Orphans::default(), reverts: Reverts::default(), have_been_ready: BTreeSet::new() }
    }

    /// For each write that a watch shows. `None` is an object that does not exist.
    pub fn note_write(&mut self, before: Option<&Referrer>, after: Option<&Referrer>, now: Timestamp) {
        if let Some(before) = before {
            self.reverts.note_write(before, after, now);
            after.inspect(|after| self.orphans.note_write(before, after, now));
        }
    }

    /// The objects whose owners have reverted a repair too often.
    pub fn left_alone(&self) -> &BTreeSet<ReferrerName> {
        self.reverts.left_alone()
    }

    /// The `evidence` has every referring object, and the workloads of each namespace that a webhook points into.
    pub fn plan(&mut self, evidence: &Evidence, clock: Clock) -> BTreeMap<ReferrerName, Vec<Step>> {
        self.orphans.observe(evidence, clock);
        let backends = evidence.references().map(|(_, reference)| &reference.backend);
        let ready = backends.filter(|it| self.have_been_ready.contains(it) || is_ready(evidence, it));
        self.have_been_ready = ready.cloned().collect();
        let to_spare = match self.kinds.contains(&SelfRepairKind::Deadlocks) {
            true => deadlocks::to_spare(evidence, clock.now),
            false => BTreeMap::new(),
        };

        let mut plan = BTreeMap::new();
        for referrer in evidence.referrers.iter().filter(|it| it.kind != Kind::Crd) {
            let (mut steps, mut needed) = (Vec::new(), Vec::new());
            for reference in &referrer.references {
                let subject = referrer.subject(reference);
                let (gone, workloads) = (self.gone(referrer, reference, evidence), to_spare.get(&subject));
                let mut needs = |change| needed.push(SelfRepaired { subject: subject.clone(), change });
                if gone.is_some() {
                    needs(if subject.webhook.is_some() {
                        SelfRepairChange::SetToIgnore
                    } else {
                        SelfRepairChange::Deleted
                    });
                }
                if workloads.is_some() {
                    needs(SelfRepairChange::SparesOwnPods);
                }
                let gone = gone.filter(|gone| self.orphans.has_waited(referrer, reference, gone, clock));
                let actions = [
                    self.for_an_orphan(referrer, reference, gone, evidence),
                    self.for_a_deadlock(referrer, reference, workloads),
                ];
                let step = |action| Step { subject: subject.clone(), backend: reference.backend.clone(), action };
                steps.extend(actions.into_iter().flatten().map(step));
            }
            if self.reverts.leaves_alone(referrer.into(), &needed, clock.now) {
                steps.retain(|step| !step.action.is_a_repair());
            }
            if !steps.is_empty() {
                plan.insert(referrer.into(), steps);
            }
        }
        self.reverts.forget_old(evidence, clock.now);
        plan
    }

    /// Whether `live` reads, which include the pods and ReplicaSets, show that the backend is gone too.
    pub fn confirms(&mut self, backend: &Backend, gone: &OrphanCause, live: &Evidence) -> bool {
        self.orphans.confirms(backend, gone, live)
    }

    /// The selector with which to look for pods, if the Service itself is gone.
    pub fn last_selector(&self, service: &ServiceName) -> Option<&Labels> {
        self.orphans.last_selector(service)
    }

    fn gone(&self, referrer: &Referrer, reference: &Reference, evidence: &Evidence) -> Option<OrphanCause> {
        let is_on = self.kinds.contains(&SelfRepairKind::Orphans);
        self.orphans.gone(referrer, reference, evidence).filter(|_| is_on)
    }

    fn for_an_orphan(
        &self,
        referrer: &Referrer,
        reference: &Reference,
        gone: Option<OrphanCause>,
        evidence: &Evidence,
    ) -> Option<StepAction> {
        let Some(webhook) = &reference.webhook else {
            return gone
                .filter(|_| referrer.live.not_served.is_some() && !referrer.deleting)
                .map(StepAction::DeleteApiService);
        };
        let is_recorded = referrer.self_repair.recorded.contains(webhook);
        if reference.fails_open {
            let is_retargeted = reference.url.is_some() || self.orphans.was_retargeted(&referrer.subject(reference));
            let reason = if referrer.self_repair.consent == Consent::Off {
                Some(Closing::OptedOut)
            } else if is_ready(evidence, &reference.backend) {
                Some(Closing::Ready)
            } else {
                is_retargeted.then_some(Closing::Retargeted)
            };
            reason.filter(|_| is_recorded).map(StepAction::SetFail)
        } else {
            gone.map(StepAction::SetIgnore).or(is_recorded.then_some(StepAction::DropRecord))
        }
    }

    fn for_a_deadlock(
        &self,
        referrer: &Referrer,
        reference: &Reference,
        wanted: Option<&BTreeSet<OwnWorkload>>,
    ) -> Option<StepAction> {
        // `fix` removes its own condition when it has finished.
        if reference.spares_own_pods || !self.kinds.contains(&SelfRepairKind::Deadlocks) {
            return None;
        }
        match (referrer.scope(reference)?.own_pods.as_ref(), wanted) {
            (None, None) => None,
            (Some(_), None) => Some(StepAction::RemoveCondition),
            (Some(present), Some(wanted)) if present.workloads == *wanted => None,
            // The installer may still be writing this object.
            (None, Some(_)) if !self.have_been_ready.contains(&reference.backend) => None,
            (_, Some(wanted)) => Some(StepAction::SpareOwnPods(wanted.clone())),
        }
    }
}

fn is_ready(evidence: &Evidence, backend: &Backend) -> bool {
    let has_an_endpoint =
        |service: &Service| service.port(backend.port).is_some_and(|it| it.endpoints == Endpoints::Ready);
    evidence.service(&backend.service).present().is_some_and(|service| service.external || has_an_endpoint(service))
}

/// What self-repair would do in a cluster, as far as one look at it can tell.
pub struct Remedies(BTreeMap<(Subject, Check), SelfRepairKind>);

impl Remedies {
    pub fn new(evidence: &Evidence, clock: Clock) -> Self {
        let to_spare = deadlocks::to_spare(evidence, clock.now).into_keys();
        let mut all = BTreeMap::from_iter(to_spare.map(|it| ((it, Check::SelfDeadlock), SelfRepairKind::Deadlocks)));
        let orphans = Orphans::default();
        for (referrer, reference) in evidence.references().filter(|(_, it)| it.url.is_none() && !it.fails_open) {
            let gone = orphans.gone(referrer, reference, evidence);
            if gone.is_some_and(|gone| orphans.has_waited(referrer, reference, &gone, clock)) {
                all.insert((referrer.subject(reference), Check::ServiceMissing), SelfRepairKind::Orphans);
            }
        }
        Self(all)
    }

    pub fn of(&self, finding: &Finding) -> Option<SelfRepairKind> {
        self.0.get(&(finding.subject.clone(), finding.check)).copied()
    }
}

//! All that is concluded about one reference. Every command, and the audit, reads this.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use crate::judge::checks::{calls_failing, deadlock, parameter_missing};
use crate::judge::search::{Caveat, SearchResult};
use crate::judge::*;

/// The one answer about a reference.
#[derive(Clone, Copy, Debug)]
pub enum State<'a> {
    Works(Proof),
    /// With the first fault that a call meets.
    Broken(&'a Finding),
    Unverified(&'a Unchecked),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    /// The API server called it as it does for everyone else.
    RealCall,
    /// No real call was possible or permitted, and each pod answered a probe.
    Probes,
    /// Of a policy binding: its parameter exists.
    Read,
}

#[derive(Clone, Debug)]
pub struct Diagnosis {
    pub subject: Subject,
    pub installed_by: Option<InstalledBy>,
    pub workload_status: WorkloadStatus,
    /// Set if its backend seems gone, and the cluster was searched for it.
    pub search: Option<SearchResult>,
    /// The webhooks that must answer before its backend can start, if that has no ready endpoint.
    pub pods_need: Vec<Blocker>,
    /// Those of them that are known to be broken. In an examination, that is for any reason.
    pub blocked_by: Vec<Blocker>,
    /// The reference at the end of that chain, if this one is only its victim. Only an examination sets it.
    pub root: Option<Subject>,
    /// Set if its backend is in a deadlock: the configurations that have to change.
    pub deadlock: Option<BTreeSet<ReferrerName>>,
    /// If it is broken: what it has to let through, so that it makes no deadlock while it fails closed.
    pub to_spare: BTreeSet<OwnWorkload>,
    /// The writes around its backend that it refuses even then.
    pub still_refused: deadlock::StillRefused,
    /// Also those that an annotation hides.
    pub findings: Vec<Finding>,
    pub unchecked: Vec<Unchecked>,
    /// A clause on failed calls that the API server has counted, and that may be old.
    pub undated_failures: Option<String>,
    /// The proof that it works, or why there is none. A fault outweighs both.
    proof: Result<Proof, Unchecked>,
    grace: SignedDuration,
}

impl Diagnosis {
    /// In the order of the evidence's references, and then one for each policy binding.
    pub fn all(evidence: &Evidence, stage: Stage, clock: Clock) -> impl Iterator<Item = Self> {
        let of_references = evidence.referrers.iter().flat_map(move |it| Self::of(it, evidence, stage, clock));
        of_references.chain(evidence.policy_bindings.iter().map(move |it| Self::of_binding(it, stage, clock)))
    }

    /// One for each reference of `referrer`.
    pub fn of<'a>(
        referrer: &'a Referrer,
        evidence: &'a Evidence,
        stage: Stage,
        clock: Clock,
    ) -> impl Iterator<Item = Self> {
        let routes = referrer.references.iter().map(move |it| Route::new(referrer, it, evidence, clock.now));
        routes.map(move |route| Self::of_route(route, stage, clock))
    }

    fn of_route(route: Route, stage: Stage, clock: Clock) -> Self {
        let is_of_backend = |check: &Check| check.definition().part <= Part::Certificate;
        let findings = own_causes(Check::of(stage).filter(is_of_backend).filter_map(|it| it.test(&route)).collect());
        let is_broken = findings.iter().any(|finding| finding.calls_fail);
        let unchecked = unchecked(&route, stage, is_broken);
        let deadlocks = &route.evidence.deadlocks;
        let certain = |all: Vec<Blocker>| Vec::from_iter(all.into_iter().filter(|blocker| blocker.is_certain));
        let to_spare = if is_broken { deadlock::to_spare_when_closed(&route) } else { BTreeSet::new() };
        let mut diagnosis = Self {
            subject: route.subject(),
            installed_by: route.referrer.live.installed_by.clone(),
            workload_status: route.workload_status.clone(),
            search: route.search().cloned(),
            pods_need: certain(deadlock::blockers(&route)),
            blocked_by: certain(deadlocks.blockers.get(route.name).cloned().unwrap_or_default()),
            root: None,
            deadlock: deadlocks.configurations.get(route.name).cloned(),
            still_refused: if to_spare.is_empty() { Default::default() } else { deadlock::still_refused(&route) },
            to_spare,
            findings,
            proof: proof(&route, &unchecked),
            unchecked,
            undated_failures: calls_failing::undated(&route).filter(|_| !is_broken),
            grace: clock.grace,
        };
        let works = match diagnosis.state() {
            State::Works(_) => Some(true),
            State::Broken(_) => Some(false),
            State::Unverified(_) => None,
        };
        let route = Route { works, ..route };
        diagnosis.findings.extend(Check::of(stage).filter(|it| !is_of_backend(it)).filter_map(|it| it.test(&route)));
        diagnosis.findings.sort_by_key(|finding| finding.check);
        apply_grace(&mut diagnosis.findings, clock);
        diagnosis
    }

    fn of_binding(binding: &PolicyBinding, stage: Stage, clock: Clock) -> Self {
        let unread = parameter_missing::unread(binding);
        Self {
            subject: binding.subject(),
            installed_by: binding.installed_by.clone(),
            workload_status: WorkloadStatus::Unknown,
            search: None,
            pods_need: Vec::new(),
            blocked_by: Vec::new(),
            root: None,
            deadlock: None,
            to_spare: BTreeSet::new(),
            still_refused: Default::default(),
            findings: Check::of(stage).filter_map(|check| check.test_binding(binding)).collect(),
            unchecked: unread.iter().cloned().collect(),
            undated_failures: None,
            proof: unread.map_or(Ok(Proof::Read), Err),
            grace: clock.grace,
        }
    }

    pub fn state(&self) -> State<'_> {
        // Of a webhook that fails open, the fault that holds writes up comes before those that do no harm.
        let failing = self.findings.iter().filter(|finding| finding.calls_fail);
        match (failing.min_by_key(|finding| (!finding.does_harm(), finding.part)), &self.proof) {
            (Some(cause), _) => State::Broken(cause),
            (None, Ok(proof)) => State::Works(*proof),
            (None, Err(why)) => State::Unverified(why),
        }
    }

    pub fn root_cause(&self) -> Option<&Finding> {
        if let State::Broken(cause) = self.state() { Some(cause) } else { None }
    }

    pub fn unverified(&self) -> Option<&Unchecked> {
        if let State::Unverified(why) = self.state() { Some(why) } else { None }
    }

    /// The broken webhook of another backend that keeps this one from starting, unless the two are in one deadlock.
    pub fn victim_of(&self) -> Option<&Blocker> {
        self.blocked_by.first().filter(|_| self.deadlock.is_none())
    }

    /// Less what an annotation hides.
    pub fn reported(mut self) -> Self {
        self.findings.retain(|finding| !finding.silenced);
        self.unchecked.retain(|unchecked| !unchecked.silenced);
        self
    }

    /// The flags with which `fix`, given the object's name, makes a repair that `needs` this one.
    pub fn fix_flags(&self, finding: &Finding, needs: Option<FixFlag>) -> Vec<FixFlag> {
        if needs == Some(FixFlag::Unblock) {
            return vec![FixFlag::Unblock];
        }
        let grace = if finding.grace.is_some() { SignedDuration::ZERO } else { self.grace };
        let grace = (grace != Clock::DEFAULT_GRACE).then_some(FixFlag::Grace(grace));
        [needs, grace].into_iter().flatten().collect()
    }

    /// Whether something looks like the backend that seems gone, or could bring it back.
    pub fn has_near_miss(&self) -> bool {
        self.search.as_ref().is_some_and(SearchResult::has_near_miss)
    }

    /// The reads that the search for its backend lacks.
    pub fn missing_reads(&self) -> &[MissingRead] {
        self.search.as_ref().map_or(&[], SearchResult::missing_reads)
    }

    pub fn caveats(&self) -> &[Caveat] {
        self.search.as_ref().map_or(&[], SearchResult::caveats)
    }

    /// A clause on why the finding's reference cannot be removed, if a missing read is the reason.
    pub fn incomplete_search(&self, finding: &Finding) -> Option<String> {
        let is_unproven = finding.repair.as_ref().is_some_and(|repair| repair.is_unproven);
        let (first, others) = self.missing_reads().split_first().filter(|_| is_unproven)?;
        let more = if others.is_empty() { String::new() } else { format!(", and {} more", others.len()) };
        let service = &finding.backend.service;
        Some(format!("the search for the backend of Service {service} is incomplete ({}{more})", first.message))
    }

    /// The finding's own repair, if there is evidence for it.
    pub fn suggested_repair<'a>(&self, finding: &'a Finding) -> Option<&'a Repair> {
        finding.repair.as_ref().filter(|it| it.suggested && (it.needs.is_some() || !it.is_unproven))
    }

    /// `fix`, unless that would give something up while the backend might still come back.
    pub fn next_command(&self, finding: &Finding) -> Command {
        let repair = self.suggested_repair(finding).filter(|repair| !repair.breaks_a_deadlock());
        let retargets = repair.is_some_and(|repair| repair.needs == Some(FixFlag::Retarget));
        let harmless = retargets || repair.is_some_and(|repair| repair.needs.is_none());
        let is_repaired = self.root_cause() == Some(finding) && (finding.does_harm() || finding.unused || retargets);
        match harmless && finding.grace.is_none() && is_repaired {
            true => Command::Fix(
                vec![(&self.subject).into()],
                self.fix_flags(finding, finding.repair.as_ref().and_then(|it| it.needs)),
            ),
            false => finding.next_command.clone(),
        }
    }
}

/// Less the findings that only follow from another one, and tell of no further harm.
fn own_causes(findings: Vec<Finding>) -> Vec<Finding> {
    let follows = |finding: &Finding| {
        let explains = |other: &Finding| other.calls_fail && (other.does_harm() || !finding.does_harm());
        findings.iter().any(|other| finding.check.follows_from(other.check) && explains(other))
    };
    let kept: Vec<_> = findings.iter().map(|finding| !follows(finding)).collect();
    findings.into_iter().zip(kept).filter_map(|(finding, is_kept)| is_kept.then_some(finding)).collect()
}

/// A backend cannot be expected to answer while a new `caBundle` is awaited.
fn apply_grace(findings: &mut [Finding], clock: Clock) {
    findings.iter_mut().for_each(|finding| finding.apply_grace(clock));
    let Some(awaited) = findings.iter().find(|it| it.check == Check::CaInvalid && it.is_starting()) else { return };
    let since = awaited.since;
    for finding in findings.iter_mut().filter(|it| it.calls_fail && it.part >= Part::Connection) {
        (finding.since, finding.when_new) = (since, WhenNew::MayPass);
        finding.apply_grace(clock);
    }
}

/// The checks that could not be made, as far as that still matters.
fn unchecked(route: &Route, stage: Stage, is_broken: bool) -> Vec<Unchecked> {
    let checks = Vec::from_iter(Check::of(stage));
    let mut all = if stage == Stage::Scan { route.lacking_evidence(&checks) } else { Vec::new() };
    all.extend(checks.iter().filter_map(|check| check.doubt(route)));
    if is_broken {
        all.retain(|unchecked| unchecked.gap == Gap::Minor);
    } else if route.answers_a_real_call() {
        // It may have reached only one of the pods.
        all.iter_mut().filter(|unchecked| unchecked.gap == Gap::Forbidden).for_each(|it| it.gap = Gap::Minor);
        all.retain(|unchecked| matches!(unchecked.gap, Gap::Slow | Gap::Minor));
    } else if let Some(why) = route.real_call().and_then(RealCall::why_it_proves_nothing) {
        let open = all.iter_mut().filter(|it| matches!(it.gap, Gap::Forbidden | Gap::CannotCall | Gap::Partly));
        open.for_each(|unchecked| unchecked.reason += &format!("; {why}"));
    }
    all
}

fn proof(route: &Route, unchecked: &[Unchecked]) -> Result<Proof, Unchecked> {
    let doubt = unchecked.iter().filter(|unchecked| unchecked.gap != Gap::Minor).min_by_key(|it| it.gap);
    let why = match doubt {
        None if route.answers_a_real_call() => return Ok(Proof::RealCall),
        None if route.answers_probes() => return Ok(Proof::Probes),
        None => route.unchecked(Check::Unreachable, "its backend was not called".into(), Gap::NotCalled),
        Some(doubt) => doubt.clone(),
    };
    let counted = calls_failing::undated(route).filter(|_| calls_failing::is_counted_as_failing(route));
    Err(match counted {
        Some(clause) if why.check != Check::CallsFailing => {
            Unchecked { reason: format!("{}; {clause}", why.reason), is_counted_as_failing: true, ..why }
        }
        counted => Unchecked { is_counted_as_failing: counted.is_some(), ..why },
    })
}

#[cfg(test)]
mod tests;

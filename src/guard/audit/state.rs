//! All that the audit remembers, and the findings that follow from it and the cache. Pure.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};

use super::Observation;
use super::call_history::CallHistory;
use super::certificates::{Certificates, Plan};
use super::flapping::Flapping;
use super::inherited::Inherited;
use super::tracker::Tracker;
use crate::diagnose::Diagnosis;
use crate::judge::*;

/// In intervals.
const TIME_TO_FIND_AGAIN: i32 = 5;

pub struct AuditState {
    pub tracker: Tracker,
    pub certificates: Certificates,
    calls: CallHistory,
    /// The references that have been seen without a fault, each with the uid of its object.
    worked: HashMap<(String, Subject), Flapping>,
    /// What an earlier replica reported, and this one has not found again yet.
    inherited: Vec<Inherited>,
    /// By then this replica has had the readings that it needs to find failing calls again.
    inherited_until: Timestamp,
    interval: SignedDuration,
}

impl AuditState {
    pub fn new(interval: SignedDuration) -> Self {
        Self {
            tracker: Tracker::new(interval),
            certificates: Certificates::default(),
            calls: CallHistory::new(interval),
            worked: HashMap::new(),
            inherited: Vec::new(),
            inherited_until: Timestamp::MIN,
            interval,
        }
    }

    /// These findings get no new grace.
    pub fn inherit(&mut self, inherited: Vec<Inherited>, now: Timestamp) {
        (self.inherited, self.inherited_until) = (inherited, now + self.interval * TIME_TO_FIND_AGAIN);
    }

    /// The inherited findings that this replica has looked for and not found, each with whether its reference works.
    pub fn take_not_found_again(&mut self, now: Timestamp) -> Vec<(Inherited, bool)> {
        let is_over = |it: &mut Inherited| match it.check {
            _ if now >= self.inherited_until => true,
            Check::CallsFailing => false,
            Check::Unreachable | Check::TlsMismatch | Check::CertExpiring => self.certificates.has_visited(&it.backend),
            _ => true,
        };
        let works = |subject: &Subject| !self.tracker.all().any(|it| it.subject == *subject && it.calls_fail);
        let over = self.inherited.extract_if(.., is_over).map(|it| (works(&it.subject), it));
        over.map(|(works, it)| (it, works)).collect()
    }

    pub fn observe(&mut self, observation: Observation, clock: Clock) {
        match observation {
            Observation::Counters(counters) => self.calls.add(counters, clock),
            Observation::Certificates(backend, seen) => {
                let was_refusing =
                    self.inherited.iter().any(|it| it.backend == backend && it.check == Check::Unreachable);
                self.certificates.add(backend, if was_refusing { seen.having_connected() } else { seen });
            }
        }
    }

    /// Runs the checks on the cache's `evidence`, to which it adds what the leader has observed.
    pub fn check(&mut self, evidence: &mut Evidence, clock: Clock) {
        evidence.add_audited(self.certificates.chains(), |callee| self.calls.failing(callee, clock.now));
        self.calls.shared = shared_callees(evidence);
        evidence.refusing = self.certificates.newly_refusing();
        let (mut found, mut silenced, mut worked) = (Vec::new(), Vec::new(), std::mem::take(&mut self.worked));
        for referrer in &evidence.referrers {
            for diagnosis in Diagnosis::of(referrer, evidence, Stage::Audit, clock) {
                let key = (referrer.uid.clone(), diagnosis.subject.clone());
                let has_worked = diagnosis.root_cause().is_none() || worked.contains_key(&key);
                let findings = diagnosis.findings.into_iter().map(|it| as_outage_if(has_worked, it, clock));
                let (mut findings, mut flapping) = (Vec::from_iter(findings), worked.remove(&key).unwrap_or_default());
                flapping.update(&mut findings, clock);
                for finding in findings {
                    let is_it = |it: &mut Inherited| {
                        !finding.silenced && it.check == finding.check && it.uid == key.0 && it.subject == key.1
                    };
                    let earlier = self.inherited.extract_if(.., is_it).next();
                    let finding = match earlier {
                        // Its Event shows that it has outlasted its wait.
                        Some(earlier) => Finding { since: Some(earlier.since - clock.grace), ..finding },
                        None => finding,
                    };
                    if finding.silenced { silenced.push(finding) } else { found.push((referrer.uid.clone(), finding)) }
                }
                if has_worked {
                    self.worked.insert(key, flapping);
                }
            }
        }
        self.tracker.update(found, clock);
        let (all, mut explained) = (self.tracker.all().chain(&silenced), HashSet::new());
        for cause in all.filter(|finding| finding.calls_fail && finding.check.can_explain_failed_calls()) {
            if let Some(callee) = Callee::of(&cause.subject) {
                self.calls.explain(&callee, cause.grace != Some(Grace::Starting), clock.now);
                explained.insert(callee);
            }
        }
        self.tracker.withhold_repairs(|finding| match finding.check {
            // The failures of a broken webhook hide those of another with the same name.
            Check::CallsFailing => Callee::of(&finding.subject).is_some_and(|callee| explained.contains(&callee)),
            Check::TlsMismatch | Check::CertExpiring => self.certificates.has_lost_a_pod(&finding.backend),
            _ => false,
        });
    }

    /// The backends that have ready endpoints, and whose certificates the API server verifies.
    pub fn plan(&self, evidence: &Evidence, now: Timestamp) -> Plan {
        let of_certificate =
            |finding: &&Finding| matches!(finding.check, Check::TlsMismatch | Check::CertExpiring | Check::Unreachable);
        let faulty = self.tracker.all().filter(of_certificate).map(|finding| &finding.backend);
        let faulty = BTreeSet::from_iter(faulty.chain(self.inherited.iter().map(|it| &it.backend)));
        let mut plan = Plan::new();
        for (referrer, reference) in evidence.references() {
            let is_wanted = [Check::TlsMismatch, Check::CertExpiring].iter().any(|&it| !referrer.ignore.covers(it));
            let Some(port) = evidence.verified_port(reference).filter(|_| is_wanted) else {
                continue;
            };
            let callee = Callee::of(&referrer.subject(reference));
            let visit = plan.entry(reference.backend.clone()).or_default();
            visit.port_name.clone_from(&port.name);
            visit.is_suspect |= faulty.contains(&reference.backend)
                || callee.is_some_and(|callee| self.calls.has_recent_failures(&callee, now));
        }
        plan
    }
}

/// Of the callees whose calls are failing, those that stand for webhooks with different backends.
fn shared_callees(evidence: &Evidence) -> HashSet<Callee> {
    let is_shared = |calls: &FailedCalls, own: &Reference| calls.same_named.iter().any(|it| it.backend != own.backend);
    let shared = evidence.references().filter_map(|(referrer, reference)| {
        let subject = referrer.subject(reference);
        evidence
            .failed_calls
            .get(&subject)
            .filter(|calls| is_shared(calls, reference))
            .and_then(|_| Callee::of(&subject))
    });
    shared.collect()
}

/// A replica that has just started has seen nothing work. But no install is under way for a reference that is older
/// than the grace, and whose Service, port or endpoints are missing.
fn as_outage_if(has_worked: bool, finding: Finding, clock: Clock) -> Finding {
    let mut undated = Finding { since: None, ..finding.clone() };
    undated.apply_grace(clock);
    let is_left_over = finding.written.is_some() && undated.grace.is_none() && finding.part == Part::Service;
    // No install changes what a webhook matches by waiting.
    let is_settled = finding.part == Part::Scope || (finding.calls_fail && (has_worked || is_left_over));
    let when_new = if is_settled { WhenNew::Outage } else { WhenNew::MayPass };
    // An APIService's condition stays as it was for a moment after its backend has come back, and a write that only
    // removes a caBundle leaves no time on the object.
    let is_misdated = finding.check == Check::Unreachable || (finding.check == Check::CaInvalid && has_worked);
    let since = finding.since.filter(|_| !is_misdated);
    Finding { when_new, since, ..finding }
}

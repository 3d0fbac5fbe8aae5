//! All that the audit remembers, and the findings that follow from it and the cache. Pure.

use std::collections::{BTreeSet, HashSet};

use jiff::{SignedDuration, Timestamp};

use super::Observation;
use super::call_history::CallHistory;
use super::certificates::{Certificates, Plan};
use super::tracker::Tracker;
use crate::diagnose::Diagnosis;
use crate::judge::*;

pub struct State {
    pub tracker: Tracker,
    pub certificates: Certificates,
    calls: CallHistory,
    /// The references that have been seen without a fault, each with the uid of its object.
    worked: HashSet<(String, Subject)>,
}

impl State {
    pub fn new(interval: SignedDuration) -> Self {
        Self {
            tracker: Tracker::new(interval),
            certificates: Certificates::default(),
            calls: CallHistory::new(interval),
            worked: HashSet::new(),
        }
    }

    pub fn observe(&mut self, observation: Observation, clock: Clock) {
        match observation {
            Observation::Counters(counters) => self.calls.add(counters, clock),
            Observation::Certificates(backend, seen) => self.certificates.add(backend, seen),
        }
    }

    /// Runs the checks on the cache's `evidence`, to which it adds what the leader has observed.
    pub fn check(&mut self, evidence: &mut Evidence, clock: Clock) {
        evidence.add_audited(self.certificates.chains(), |callee| self.calls.failing(callee, clock.now));
        evidence.refusing = self.certificates.newly_refusing();
        let (mut found, mut silenced, worked) = (Vec::new(), Vec::new(), std::mem::take(&mut self.worked));
        for referrer in &evidence.referrers {
            for diagnosis in Diagnosis::of(referrer, evidence, Stage::Audit, clock) {
                let key = (referrer.uid.clone(), diagnosis.subject.clone());
                let has_worked = diagnosis.root_cause().is_none() || worked.contains(&key);
                for finding in diagnosis.findings.into_iter().map(|it| as_outage_if(has_worked, it)) {
                    if finding.silenced { silenced.push(finding) } else { found.push((referrer.uid.clone(), finding)) }
                }
                if has_worked {
                    self.worked.insert(key);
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
        let faulty: BTreeSet<_> = self.tracker.all().filter(of_certificate).map(|finding| &finding.backend).collect();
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

/// A replica that has just started has seen nothing work. But no install is under way for a reference that is older
/// than the grace, and whose Service or port is missing.
fn as_outage_if(has_worked: bool, finding: Finding) -> Finding {
    let is_old = finding.written.is_some() && finding.grace.is_none();
    let is_left_over = is_old && matches!(finding.check, Check::ServiceMissing | Check::PortMissing);
    // No install changes what a webhook matches by waiting.
    let is_settled = finding.part == Part::Scope || (finding.calls_fail && (has_worked || is_left_over));
    let when_new = if is_settled { WhenNew::Outage } else { WhenNew::MayPass };
    // An APIService's condition stays as it was for a moment after its backend has come back.
    let since = finding.since.filter(|_| finding.check != Check::Unreachable);
    Finding { when_new, since, ..finding }
}

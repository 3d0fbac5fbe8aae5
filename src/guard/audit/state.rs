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
}

impl State {
    pub fn new(interval: SignedDuration) -> Self {
        Self { tracker: Tracker::default(), certificates: Certificates::default(), calls: CallHistory::new(interval) }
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
        let (mut found, mut silenced) = (Vec::new(), Vec::new());
        for referrer in &evidence.referrers {
            for finding in Diagnosis::of(referrer, evidence, Stage::Audit, clock).flat_map(|one| one.findings) {
                if finding.silenced { silenced.push(finding) } else { found.push((referrer.uid.clone(), finding)) }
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
        let of_certificate = |finding: &&Finding| matches!(finding.check, Check::TlsMismatch | Check::CertExpiring);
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

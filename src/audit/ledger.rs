//! Findings over time. Pure.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::events::Reason;
use crate::judge::checks::Clock;
use crate::judge::{Backend, Check, Finding, Severity, Subject};

/// The API server drops an Event after an hour, so one that still holds is sent again.
const REMIND: SignedDuration = SignedDuration::from_mins(30);

struct Line {
    uid: String,
    finding: Finding,
    since: Timestamp,
    reported: Option<Timestamp>,
}

#[derive(Debug)]
pub struct News {
    pub uid: String,
    pub finding: Finding,
    pub reason: Reason,
    /// Only a reminder.
    pub again: bool,
}

#[derive(Default)]
pub struct Ledger {
    open: BTreeMap<(Subject, Check, Backend), Line>,
    repaired: Vec<Line>,
}

impl Ledger {
    /// Takes all that holds `now`, each with the uid of its holder.
    pub fn update(&mut self, findings: Vec<(String, Finding)>, now: Timestamp) {
        let mut before = std::mem::take(&mut self.open);
        for (uid, mut finding) in findings {
            let key = (finding.subject.clone(), finding.check, finding.backend.clone());
            let (seen, reported) = before.remove(&key).map_or((now, None), |line| (line.since, line.reported));
            // Pods that crash in a loop keep changing their slice, and so look as if they were only starting.
            if finding.since.is_some() && !finding.fails_open {
                finding.severity = Severity::Error;
            }
            let since = finding.since.map_or(seen, |since| since.min(seen));
            self.open.insert(key, Line { uid, finding, since, reported });
        }
        self.repaired.extend(before.into_values().filter(|line| line.reported.is_some()));
    }

    pub fn lasting(&self, clock: Clock) -> impl Iterator<Item = &Finding> {
        self.open.values().filter(move |line| !clock.within_grace(line.since)).map(|line| &line.finding)
    }

    /// What has not been told yet, up to `limit`. The rest keeps.
    pub fn news(&mut self, clock: Clock, limit: usize) -> Vec<News> {
        let repaired = self.repaired.drain(..limit.min(self.repaired.len()));
        let repaired =
            repaired.map(|Line { uid, finding, .. }| News { uid, finding, reason: Reason::Repaired, again: false });
        let due = self.open.values_mut().filter(|line| {
            !clock.within_grace(line.since) && line.reported.is_none_or(|reported| reported + REMIND <= clock.now)
        });
        let dangling = due.map(|line| News {
            uid: line.uid.clone(),
            finding: line.finding.clone(),
            reason: Reason::Dangling,
            again: line.reported.replace(clock.now).is_some(),
        });
        repaired.chain(dangling).take(limit).collect()
    }

    /// Another replica tells the news now.
    pub fn forget_reports(&mut self) {
        self.repaired.clear();
        self.open.values_mut().for_each(|line| line.reported = None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::{Kind, ServiceName};

    fn at(second: i64) -> Clock {
        Clock { now: Timestamp::from_second(second).unwrap(), grace: SignedDuration::from_secs(300) }
    }

    fn unready(since: i64) -> Vec<(String, Finding)> {
        let finding = Finding {
            check: Check::NoEndpoints,
            severity: Severity::Warning,
            subject: Subject { kind: Kind::Crd, name: "a".into(), webhook: None },
            backend: Backend { service: ServiceName::new("b", "c"), port: 443 },
            fails_open: false,
            since: Some(at(since).now),
            cause: String::new(),
            effect: String::new(),
            advice: String::new(),
        };
        vec![("uid".into(), finding)]
    }

    fn news(ledger: &mut Ledger, findings: Vec<(String, Finding)>, second: i64) -> Vec<(Reason, bool)> {
        ledger.update(findings, at(second).now);
        ledger.news(at(second), 10).iter().map(|news| (news.reason, news.again)).collect()
    }

    #[test]
    fn a_crash_loop_is_reported_once_although_it_keeps_starting() {
        let ledger = &mut Ledger::default();
        assert_eq!(news(ledger, unready(0), 0), []);
        assert_eq!(news(ledger, unready(290), 299), []);
        assert_eq!(news(ledger, unready(290), 300), [(Reason::Dangling, false)]);
        assert_eq!(news(ledger, unready(600), 600), []);
        assert_eq!(news(ledger, unready(600), 2100), [(Reason::Dangling, true)]);
        assert_eq!(news(ledger, Vec::new(), 2101), [(Reason::Repaired, false)]);
    }

    #[test]
    fn what_heals_within_the_grace_is_never_mentioned() {
        let ledger = &mut Ledger::default();
        assert_eq!(news(ledger, unready(0), 0), []);
        assert_eq!(news(ledger, Vec::new(), 400), []);
    }
}

//! Findings over time. Pure.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::events::Reason;
use crate::judge::{Check, Clock, Finding, Grace, Kind, Part, Subject, WhenNew};

/// The API server drops an Event after an hour, so one that still holds is sent again.
const REMIND: SignedDuration = SignedDuration::from_mins(30);

/// In place of the grace, for what has worked: enough for a container to restart.
pub(super) const RESTART_TIME: SignedDuration = SignedDuration::from_secs(15);
/// Added to the interval, so that a second handshake can confirm what the first has shown.
const HANDSHAKE_TIME: SignedDuration = SignedDuration::from_secs(5);

/// What is wrong with a reference. Each problem has its own age, which it keeps when its check or its Service changes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Problem {
    NoBackend,
    Other(Check),
}

impl Problem {
    fn of(check: Check) -> Self {
        if check.definition().part == Part::Service { Self::NoBackend } else { Self::Other(check) }
    }

    /// The outages that take its place, because it warned of them or because they hide it.
    fn leads_to(self) -> &'static [Self] {
        use Check::*;
        match self {
            Self::Other(CaExpiring) => &[Self::Other(CaInvalid)],
            Self::Other(Unreachable) => &[Self::NoBackend],
            Self::Other(TlsMismatch) => &[Self::NoBackend, Self::Other(CaInvalid), Self::Other(Unreachable)],
            Self::Other(CertExpiring) => &[Self::NoBackend, Self::Other(TlsMismatch)],
            Self::Other(CallsFailing) => {
                &[Self::NoBackend, Self::Other(CaInvalid), Self::Other(TlsMismatch), Self::Other(Unreachable)]
            }
            _ => &[],
        }
    }
}

struct TrackedFinding {
    uid: String,
    /// Its `since` is the oldest known, so that a crash loop or a new write does not look like a repair.
    finding: Finding,
    reported: Option<Report>,
}

/// The last `Dangling` Event of a finding.
struct Report {
    at: Timestamp,
    /// The finding has since come to another check, cause, Service or object.
    outdated: bool,
}

impl TrackedFinding {
    fn has_lasted(&self) -> bool {
        self.finding.grace != Some(Grace::Starting)
    }

    fn is_due(&self, clock: Clock) -> bool {
        self.has_lasted()
            && self.reported.as_ref().is_none_or(|report| report.outdated || report.at + REMIND <= clock.now)
    }
}

#[derive(Debug)]
pub struct DueEvent {
    pub uid: String,
    pub finding: Finding,
    pub reason: Reason,
    /// Only a reminder.
    pub again: bool,
}

#[derive(Default)]
pub struct Tracker {
    open: BTreeMap<(Subject, Problem), TrackedFinding>,
    repaired: Vec<TrackedFinding>,
    /// The findings whose `Dangling` Event no longer holds, each with the uid of its object.
    ended: Vec<(String, Finding)>,
    /// Between two handshakes with a backend that has a finding.
    interval: SignedDuration,
}

impl Tracker {
    pub fn new(interval: SignedDuration) -> Self {
        Self { interval, ..Self::default() }
    }

    /// Takes all that holds now, each with the uid of its referring object.
    pub fn update(&mut self, findings: Vec<(String, Finding)>, clock: Clock) {
        let mut before = std::mem::take(&mut self.open);
        for (uid, finding) in findings {
            let key = (finding.subject.clone(), Problem::of(finding.check));
            let since = Some(finding.since.unwrap_or(clock.now).min(clock.now));
            let mut entry = TrackedFinding { uid, finding: Finding { since, ..finding }, reported: None };
            if let Some(old) = before.remove(&key) {
                let is_another = old.uid != entry.uid
                    || old.finding.check != entry.finding.check
                    || old.finding.backend.service != entry.finding.backend.service;
                let changed = is_another
                    || old.finding.backend != entry.finding.backend
                    || old.finding.cause != entry.finding.cause;
                if is_another && old.has_lasted() {
                    self.ended.push((old.uid.clone(), old.finding.clone()));
                }
                entry.finding.since = since.min(old.finding.since);
                entry.reported = old.reported.map(|report| Report { outdated: report.outdated || changed, ..report });
            }
            self.open.insert(key, entry);
        }
        self.apply_grace(clock);
        for ((subject, problem), entry) in before {
            // A warning that came true is no repair. It stays until the outage is reported in its place.
            match problem.leads_to().iter().find_map(|&outage| self.open.get(&(subject.clone(), outage))) {
                Some(outage) if entry.has_lasted() && !outage.has_lasted() => {
                    _ = self.open.insert((subject, problem), entry)
                }
                outage if entry.has_lasted() => {
                    self.ended.push((entry.uid.clone(), entry.finding.clone()));
                    if outage.is_none() && entry.reported.is_some() {
                        self.repaired.push(entry);
                    }
                }
                _ => {}
            }
        }
    }

    /// A finding that went only because it can no longer be checked gets no `Repaired` Event.
    pub fn withhold_repairs(&mut self, is_unchecked: impl Fn(&Finding) -> bool) {
        self.repaired.retain(|entry| !is_unchecked(&entry.finding));
    }

    pub fn apply_grace(&mut self, clock: Clock) {
        for TrackedFinding { finding, .. } in self.open.values_mut() {
            let by_handshake = finding.check == Check::TlsMismatch
                || (finding.check == Check::Unreachable && finding.subject.kind != Kind::ApiService);
            let grace = match finding.when_new {
                WhenNew::MayPass => clock.grace,
                WhenNew::Outage if by_handshake => self.interval + HANDSHAKE_TIME,
                WhenNew::Outage => RESTART_TIME,
            };
            finding.apply_grace(Clock { grace: grace.min(clock.grace), ..clock });
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Finding> {
        self.open.values().map(|entry| &entry.finding)
    }

    pub fn lasting(&self) -> impl Iterator<Item = &Finding> {
        self.open.values().filter(|entry| entry.has_lasted()).map(|entry| &entry.finding)
    }

    /// What has not been reported yet, up to `limit`. The others stay due.
    pub fn due_events(&mut self, clock: Clock, limit: usize) -> Vec<DueEvent> {
        let repaired = self.repaired.drain(..limit.min(self.repaired.len()));
        let repaired = repaired.map(|TrackedFinding { uid, finding, .. }| DueEvent {
            uid,
            finding,
            reason: Reason::Repaired,
            again: false,
        });
        let due = self.open.values_mut().filter(|entry| entry.is_due(clock));
        let dangling = due.map(|entry| DueEvent {
            uid: entry.uid.clone(),
            finding: entry.finding.clone(),
            reason: Reason::Dangling,
            again: entry.reported.replace(Report { at: clock.now, outdated: false }).is_some_and(|last| !last.outdated),
        });
        repaired.chain(dangling).take(limit).collect()
    }

    pub fn take_ended(&mut self) -> Vec<(String, Finding)> {
        std::mem::take(&mut self.ended)
    }

    /// Another replica reports now.
    pub fn forget_reports(&mut self) {
        self.repaired.clear();
        self.ended.clear();
        self.open.values_mut().for_each(|entry| entry.reported = None);
    }
}

#[cfg(test)]
mod tests {
    use Check::{CaExpiring, CaInvalid, NoEndpoints, PortMissing, ServiceMissing};
    use Reason::{Dangling, Repaired};

    use super::*;
    use crate::judge::{Endpoints, Port, Service, ServiceName, sample};

    fn at(second: i64) -> Clock {
        Clock { now: Timestamp::from_second(second).unwrap(), grace: SignedDuration::from_secs(300) }
    }

    fn unready(since: i64) -> Vec<(String, Finding)> {
        let endpoints = Endpoints::NoneReady { since: at(since).now, has_unready: false };
        let service = Service { ports: vec![Port { endpoints, ..sample::port() }], ..sample::service() };
        vec![("uid".into(), sample::on_route(&service, &[], |route| NoEndpoints.test(route)).unwrap())]
    }

    fn due_events(tracker: &mut Tracker, findings: Vec<(String, Finding)>, second: i64) -> Vec<(Reason, bool)> {
        tracker.update(findings, at(second));
        tracker.due_events(at(second), 10).iter().map(|event| (event.reason, event.again)).collect()
    }

    #[test]
    fn a_crash_loop_is_reported_once_although_it_keeps_starting() {
        let tracker = &mut Tracker::default();
        assert_eq!(due_events(tracker, unready(0), 0), []);
        assert_eq!(due_events(tracker, unready(290), 299), []);
        assert_eq!(due_events(tracker, unready(290), 300), [(Reason::Dangling, false)]);
        assert_eq!(due_events(tracker, unready(600), 600), []);
        assert_eq!(due_events(tracker, unready(600), 2100), [(Reason::Dangling, true)]);
        assert_eq!(due_events(tracker, Vec::new(), 2101), [(Reason::Repaired, false)]);
    }

    /// At each second, with those findings: the checks that are counted, and the Events.
    type Step<'a> = (i64, &'a [Check], &'a [Check], &'a [(Reason, Check)]);

    #[track_caller]
    fn play(steps: &[Step]) {
        let mut tracker = Tracker::default();
        for &(second, found, counted, events) in steps {
            let (uid, model) = unready(0).remove(0);
            let found = found.iter().map(|&check| (uid.clone(), Finding { check, since: None, ..model.clone() }));
            tracker.update(found.collect(), at(second));
            let lasting: Vec<_> = tracker.lasting().map(|finding| finding.check).collect();
            let due: Vec<_> = tracker.due_events(at(second), 10).iter().map(|n| (n.reason, n.finding.check)).collect();
            assert_eq!((&lasting[..], &due[..]), (counted, events), "at second {second}");
        }
    }

    #[test]
    fn an_outage_keeps_its_age_when_its_check_changes() {
        play(&[
            (0, &[PortMissing], &[], &[]),
            (200, &[NoEndpoints], &[], &[]),
            (300, &[NoEndpoints], &[NoEndpoints], &[(Dangling, NoEndpoints)]),
            (301, &[ServiceMissing], &[ServiceMissing], &[(Dangling, ServiceMissing)]),
            (302, &[ServiceMissing], &[ServiceMissing], &[]),
            (303, &[], &[], &[(Repaired, ServiceMissing)]),
        ]);
    }

    #[test]
    fn pointing_at_another_dead_service_is_no_repair() {
        let tracker = &mut Tracker::default();
        assert_eq!(due_events(tracker, unready(0), 300), [(Dangling, false)]);
        let mut moved = unready(301);
        moved[0].1.backend.service = ServiceName::new("b", "other");
        assert_eq!(due_events(tracker, moved, 301), [(Dangling, false)]);
    }

    #[test]
    fn a_warning_neither_ages_an_outage_nor_hides_its_repair() {
        play(&[
            (0, &[CaExpiring], &[], &[]),
            (300, &[CaExpiring], &[CaExpiring], &[(Dangling, CaExpiring)]),
            (400, &[NoEndpoints, CaExpiring], &[CaExpiring], &[]),
            (700, &[NoEndpoints, CaExpiring], &[NoEndpoints, CaExpiring], &[(Dangling, NoEndpoints)]),
            (701, &[CaExpiring], &[CaExpiring], &[(Repaired, NoEndpoints)]),
        ]);
    }

    #[test]
    fn a_ca_that_expires_is_not_repaired() {
        play(&[
            (0, &[CaExpiring], &[], &[]),
            (300, &[CaExpiring], &[CaExpiring], &[(Dangling, CaExpiring)]),
            (400, &[CaInvalid], &[CaExpiring], &[]),
            (700, &[CaInvalid], &[CaInvalid], &[(Dangling, CaInvalid)]),
            (701, &[CaExpiring], &[], &[(Repaired, CaInvalid)]),
            (1001, &[CaExpiring], &[CaExpiring], &[(Dangling, CaExpiring)]),
            // The bundle is emptied, and its injector puts a new CA there.
            (1002, &[CaInvalid], &[CaExpiring], &[]),
            (1003, &[], &[], &[(Repaired, CaExpiring)]),
        ]);
    }

    #[test]
    fn what_heals_within_the_grace_is_never_mentioned() {
        let tracker = &mut Tracker::default();
        assert_eq!(due_events(tracker, unready(0), 0), []);
        assert_eq!(due_events(tracker, Vec::new(), 400), []);
    }
}

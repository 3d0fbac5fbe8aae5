//! The audit over simulated time, with the default grace and interval.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};

use super::events::Reason::{self, Dangling, Repaired};
use super::options::DEFAULT_INTERVAL;
use super::state::AuditState;
use super::{Observation, TICK};
use crate::cluster::{CallCounters, CallStats};
use crate::judge::Check::{CallsFailing, NoEndpoints, ServiceMissing};
use crate::judge::*;

const HOUR: i64 = 3600;
const GRACE: i64 = Clock::DEFAULT_GRACE.as_secs();
const INTERVAL: i64 = 25;
const RESTART: i64 = super::tracker::RESTART_TIME.as_secs();

/// One webhook, at each second.
struct World {
    /// For the API server that started at some second: whether it makes a call, and whether that is answered.
    call: Box<dyn Fn(i64, i64) -> Option<bool>>,
    /// The start of the API server that answers a reading.
    read_from: fn(i64) -> i64,
    unready: Vec<Range<i64>>,
    /// From when a webhook of the same name exists, and whether its Service does.
    same_named_from: i64,
    same_named_has_a_service: bool,
    /// When the counters go back to zero.
    reset: i64,
}

fn failing(during: Range<i64>) -> World {
    World {
        call: Box::new(move |_, now| Some(!during.contains(&now))),
        read_from: |_| -HOUR,
        unready: Vec::new(),
        same_named_from: HOUR,
        same_named_has_a_service: false,
        reset: -1,
    }
}

fn time(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

impl World {
    fn unready(mut self, during: Range<i64>) -> Self {
        self.unready.push(during);
        self
    }

    /// The Events of one hour, without reminders.
    fn events(&self) -> Vec<(i64, Reason, Check)> {
        let interval: SignedDuration = DEFAULT_INTERVAL.parse().unwrap();
        assert_eq!(interval.as_secs(), INTERVAL, "the simulation must use the default");
        let (mut state, mut events) = (AuditState::new(interval), Vec::new());
        for second in (0..HOUR).step_by(TICK.as_secs() as usize) {
            let clock = Clock { now: time(second), grace: Clock::DEFAULT_GRACE };
            // A reading reaches the audit at its next tick, so some are a second late.
            if second % INTERVAL == (second / INTERVAL + 1) % 2 {
                state.observe(Observation::Counters(self.reading(second)), clock);
            }
            state.check(&mut self.evidence(second), clock);
            let due = state.tracker.due_events(clock, 10).into_iter().filter(|event| !event.again);
            events.extend(due.map(|event| (second, event.reason, event.finding.check)));
        }
        events
    }

    fn reading(&self, now: i64) -> CallCounters {
        let started = (self.read_from)(now);
        let from = if (0..=now).contains(&self.reset) { self.reset } else { started };
        let calls: Vec<_> = (from..=now).filter_map(|second| (self.call)(started, second)).collect();
        let (calls, answered) = (calls.len() as u64, calls.iter().filter(|answered| **answered).count() as u64);
        let counts = Counts { calls, answered, failed: calls - answered, failed_open: 0 };
        let callee = Callee::of(&sample::referrer().subject(&sample::reference())).unwrap();
        let callees = [(callee, CallStats { counts, ..CallStats::default() })].into();
        CallCounters { started: time(started), callees, ..CallCounters::default() }
    }

    fn evidence(&self, now: i64) -> Evidence {
        let endpoints = match self.unready.iter().find(|it| it.contains(&now)) {
            Some(unready) => Endpoints::NoneReady { since: time(unready.start), has_unready: true },
            None => Endpoints::Ready,
        };
        let service = Service { ports: vec![Port { endpoints, ..sample::port() }], ..sample::service() };
        let mut evidence = Evidence { referrers: vec![sample::referrer()], ..sample::evidence(&service, &[]) };
        if now >= self.same_named_from {
            let backend = Backend { service: ServiceName::new("shop", "other"), port: 443 };
            evidence.services.insert(backend.service.clone(), self.same_named_has_a_service.then_some(service).into());
            let references = vec![Reference { backend, ..sample::reference() }];
            evidence.referrers.push(Referrer { name: "other".into(), references, ..sample::referrer() });
        }
        evidence
    }

    /// When the one finding was reported, and when it was cleared.
    #[track_caller]
    fn reported(&self, check: Check) -> (i64, i64) {
        match self.events()[..] {
            [(from, Dangling, first), (until, Repaired, second)] if [first, second] == [check; 2] => (from, until),
            ref other => panic!("expected {check} once, and got {other:?}"),
        }
    }
}

#[test]
fn the_event_comes_within_two_minutes_and_the_repair_within_one() {
    for start in (100..100 + 2 * INTERVAL).step_by(7).chain([102, 151]) {
        let (from, until) = failing(start..1000).reported(CallsFailing);
        // That leaves time to read the counters and send the Event.
        assert!((INTERVAL..=110).contains(&(from - start)), "from {start}: {from}");
        assert!((1000..=1055).contains(&until), "{until}");
    }
}

#[test]
fn a_webhook_that_has_never_answered_keeps_the_grace() {
    let world = World { call: Box::new(|_, now| (now >= 100).then_some(now >= 1000)), ..failing(0..0) };
    assert!(world.reported(CallsFailing).0 >= 100 + GRACE);
    assert_eq!(failing(0..0).unready(0..1000).reported(NoEndpoints), (GRACE, 1000));
}

#[test]
fn old_failures_a_rollout_and_a_rare_failure_raise_nothing() {
    let then_no_calls = World { call: Box::new(|_, now| (now < 115).then_some(now < 100)), ..failing(0..0) };
    let rare = World { call: Box::new(|_, now| Some(now % 170 != 0)), ..failing(0..0) };
    let twice = World { call: Box::new(|_, now| [100, 700].contains(&now).then_some(false)), ..failing(0..0) };
    for world in [failing(-HOUR..0), failing(95..115), then_no_calls, rare, twice] {
        assert_eq!(world.events(), []);
    }
}

#[test]
fn without_calls_the_finding_ends_after_fifteen_minutes() {
    let world = World { call: Box::new(|_, now| (now < 1000).then_some(false)), ..failing(0..0) };
    assert!((900..=901 + INTERVAL).contains(&(world.reported(CallsFailing).1 - 1000)));
}

#[test]
fn a_reset_or_a_restart_is_neither_a_failure_nor_a_repair() {
    let restart = |now: i64| if now < 700 { -HOUR } else { 700 };
    for (read_from, reset) in [(restart as fn(i64) -> i64, -1), (|_| -HOUR, 700)] {
        assert_eq!(World { read_from, reset, ..failing(-HOUR..-1) }.events(), []);
        for end in [800, 2000] {
            let (_, until) = World { read_from, reset, ..failing(100..end) }.reported(CallsFailing);
            assert!((end..=end + 2 + 2 * INTERVAL).contains(&until), "{until}");
        }
    }
}

#[test]
fn api_servers_behind_one_address_are_not_compared_with_each_other() {
    let read_from = |now| -HOUR - now / INTERVAL % 3;
    let of_one = |during: Range<i64>| World {
        call: Box::new(move |started, now| Some(started != -HOUR || !during.contains(&now))),
        read_from,
        ..failing(0..0)
    };
    assert_eq!(of_one(-HOUR..0).events(), []);
    assert_eq!(World { read_from, ..failing(200..240) }.events(), []);
    assert!(of_one(100..2000).reported(CallsFailing).1 >= 2000);
}

#[test]
fn failures_that_another_finding_explains_are_not_reported_during_it_or_after_it() {
    assert_eq!(failing(100..1010).unready(100..990).reported(NoEndpoints), (100 + RESTART, 990));
    // A restart that does not help is no repair.
    assert!(failing(100..2000).unready(800..810).reported(CallsFailing).1 >= 2000);
    let events = failing(100..2000).unready(800..2000).events();
    assert_eq!(events[1..], [(800 + RESTART, Dangling, NoEndpoints), (2000, Repaired, NoEndpoints)]);
}

#[test]
fn a_broken_webhook_of_the_same_name_is_no_repair() {
    let events = World { same_named_from: 800, ..failing(100..HOUR) }.events();
    let events = Vec::from_iter(events.into_iter().map(|(_, reason, check)| (reason, check)));
    assert_eq!(events, [(Dangling, CallsFailing), (Dangling, ServiceMissing)]);
}

#[test]
fn calls_that_may_have_gone_to_a_healthy_webhook_of_the_same_name_are_no_repair() {
    let events = World { same_named_from: 0, same_named_has_a_service: true, ..failing(100..1000) }.events();
    let (reported, cleared): (Vec<_>, Vec<_>) = events.into_iter().partition(|(_, reason, _)| *reason == Dangling);
    assert_eq!(reported.len(), 2);
    assert!(cleared.iter().all(|(second, ..)| *second >= 1000 + 15 * 60), "{cleared:?}");
}

/// From second 100, and calls fail whenever it is down.
fn flapping(down: i64, up: i64, times: i64) -> World {
    let unready = Vec::from_iter((0..times).map(|n| 100 + n * (down + up)).map(|start| start..start + down));
    let outages = unready.clone();
    let call = Box::new(move |_, now| Some(!outages.iter().any(|it| it.contains(&now))));
    World { call, unready, ..failing(0..0) }
}

#[test]
fn a_backend_that_flaps_is_reported_once_and_until_it_has_stopped() {
    for (down, up, reported_after) in [(12, 2, 28), (1, 1, 30), (5, 5, 30), (10, 30, 80)] {
        let end = 100 + 20 * (down + up) - up;
        assert_eq!(flapping(down, up, 20).reported(NoEndpoints), (100 + reported_after, end + 40), "{down}, {up}");
    }
}

#[test]
fn two_restarts_or_rare_ones_or_one_after_a_long_outage_are_not_flapping() {
    assert_eq!(flapping(14, 5, 2).events(), []);
    assert_eq!(flapping(10, 200, 10).events(), []);
    assert_eq!(failing(0..0).unready(100..200).unready(210..215).reported(NoEndpoints), (100 + RESTART, 200));
}

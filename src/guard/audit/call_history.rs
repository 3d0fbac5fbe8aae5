//! From readings of the API servers' counters to the callees whose calls keep failing. Pure.
//!
//! Each API server counts for itself, so a reading is compared only with the last one of the same API server.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};

use crate::cluster::CallCounters;
use crate::judge::{Callee, Clock, Period, Tally};

/// Without a call, nothing shows a repair. So a failure counts only for this long.
const FORGET: SignedDuration = SignedDuration::from_mins(15);
/// Two failures of a webhook that is rarely called may well be unrelated.
const MIN_FAILURES: u64 = 3;
/// A restarted API server counts as a new one. The one that was read longest ago makes room.
const MAX_API_SERVERS: usize = 6;

pub struct CallHistory {
    interval: SignedDuration,
    /// By the time at which each started.
    api_servers: BTreeMap<Timestamp, ApiServer>,
    /// Their counts hold the calls to several backends, so a success may be another's than the one that fails.
    pub shared: HashSet<Callee>,
}

#[derive(Default)]
struct ApiServer {
    read_at: Timestamp,
    totals: HashMap<Callee, Tally>,
    streaks: HashMap<Callee, Streak>,
}

/// Readings that showed new failures, with none between them that showed a recovery.
#[derive(Default)]
struct Streak {
    first_seen: Timestamp,
    last_seen: Timestamp,
    /// The last such reading's calls, and the time that they span.
    latest: (Tally, SignedDuration),
    /// Only a failure after this time shows that calls keep failing.
    proof_from: Timestamp,
    failures: u64,
    keeps_failing: bool,
}

impl CallHistory {
    pub fn new(interval: SignedDuration) -> Self {
        Self { interval, api_servers: BTreeMap::new(), shared: HashSet::new() }
    }

    pub fn add(&mut self, reading: CallCounters, Clock { now, grace }: Clock) {
        let started = reading.started;
        let last_read = self.api_servers.values().map(|server| server.read_at).max();
        // The totals of an API server that has only just started are all recent. Any other's may be old.
        let new = last_read.filter(|&at| at <= started).map(|_| ApiServer { read_at: started, ..Default::default() });
        let before = self.api_servers.remove(&started).or(new);
        let totals = reading.callees.keys().map(|callee| (callee.clone(), reading.tally(callee))).collect();
        let mut server = ApiServer { read_at: now, totals, streaks: HashMap::new() };
        if let Some(before) = before {
            server.streaks = before.streaks;
            server.streaks.retain(|_, streak| streak.is_current(now));
            for (callee, total) in &server.totals {
                let recent = total.since(before.totals.get(callee).unwrap_or(&Tally::default()));
                if recent.is_failing() {
                    // Two intervals, because the few failures of a restart can fall on both sides of one reading.
                    let grace = if total.counts.answered > 0 { grace.min(self.interval * 2) } else { grace };
                    // The reading that ends the grace covers its last interval.
                    let proof_from = now + (grace - self.interval).max(SignedDuration::ZERO);
                    let new = || Streak { first_seen: now, proof_from, ..Streak::default() };
                    let streak = server.streaks.entry(callee.clone()).or_insert_with(new);
                    streak.failures = streak.failures.saturating_add(recent.counts.failed);
                    streak.keeps_failing |= before.read_at >= streak.proof_from && streak.failures >= MIN_FAILURES;
                    (streak.last_seen, streak.latest) = (now, (recent, now.duration_since(before.read_at)));
                } else if recent.counts.answered > 0 {
                    let was_failing = server.streaks.get(callee).is_some_and(|streak| streak.keeps_failing);
                    if was_failing && self.shared.contains(callee) {
                        continue;
                    }
                    server.streaks.remove(callee);
                    // A firewall may stop one API server only. So this one's success speaks for another only if it
                    // failed too, or if it may be that other one after a restart.
                    for other in self.api_servers.values_mut().filter(|it| was_failing || it.read_at <= started) {
                        other.streaks.remove(callee);
                    }
                }
            }
        }
        if self.api_servers.len() >= MAX_API_SERVERS {
            let oldest = self.api_servers.values().map(|server| server.read_at).min();
            self.api_servers.retain(|_, server| Some(server.read_at) != oldest);
        }
        self.api_servers.insert(started, server);
    }

    /// Another finding explains the failures up to now, so they must not be reported once that is repaired. One that
    /// has not `lasted` for the grace, such as a restart, does not end what is reported already.
    pub fn explain(&mut self, callee: &Callee, lasted: bool, now: Timestamp) {
        let streaks = self.api_servers.values_mut().filter_map(|server| server.streaks.get_mut(callee));
        for streak in streaks.filter(|streak| lasted || !streak.keeps_failing) {
            (streak.keeps_failing, streak.proof_from) = (false, streak.proof_from.max(now + self.interval));
        }
    }

    pub fn has_recent_failures(&self, callee: &Callee, now: Timestamp) -> bool {
        self.streaks(callee, now).next().is_some()
    }

    /// The latest figures of a callee whose calls keep failing.
    pub fn failing(&self, callee: &Callee, now: Timestamp) -> Option<(Tally, Period)> {
        let streak = self.streaks(callee, now).filter(|it| it.keeps_failing).max_by_key(|it| it.last_seen)?;
        let (tally, length) = streak.latest.clone();
        Some((tally, Period::Recent { length, failing_since: Some(streak.first_seen) }))
    }

    fn streaks(&self, callee: &Callee, now: Timestamp) -> impl Iterator<Item = &Streak> {
        let all = self.api_servers.values().filter_map(|server| server.streaks.get(callee));
        all.filter(move |streak| streak.is_current(now))
    }
}

impl Streak {
    fn is_current(&self, now: Timestamp) -> bool {
        now.duration_since(self.last_seen) < FORGET
    }
}

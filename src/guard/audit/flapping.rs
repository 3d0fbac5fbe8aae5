//! A backend that keeps failing, each time too briefly to be reported. Pure.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};

use super::tracker::RESTART_TIME;
use crate::judge::{Clock, Finding, WhenNew};

/// Brief outages add up over this time.
const WINDOW: SignedDuration = SignedDuration::from_mins(2);
/// Longer than a readiness probe takes to fail again by default, and short enough to clear within a minute.
const HOLD: SignedDuration = SignedDuration::from_secs(40);
const ADVICE: &str = " It has failed several times in two minutes, so it may work at this moment.";

/// The recent outages of one reference.
#[derive(Default)]
pub struct Flapping {
    down_since: Option<Timestamp>,
    up_since: Timestamp,
    /// Those that ended before they were reported.
    brief: Vec<Range<Timestamp>>,
    /// It stays open between two outages, so that its Event and metric do not flap too.
    held: Option<Finding>,
}

impl Flapping {
    /// Takes the reference's findings. Once its brief outages add up to a long one, the next is reported at once.
    pub fn update(&mut self, findings: &mut Vec<Finding>, Clock { now, grace }: Clock) {
        self.brief.retain(|outage| now < outage.end + WINDOW);
        if let Some(outage) = findings.iter_mut().find(|it| it.calls_fail && it.when_new == WhenNew::Outage) {
            self.down_since.get_or_insert(now);
            let downtime: SignedDuration = self.brief.iter().map(|it| it.end.duration_since(it.start)).sum();
            if self.held.is_some() || downtime >= RESTART_TIME {
                outage.since = outage.since.into_iter().chain(self.brief.first().map(|it| it.start)).min();
                outage.advice.push_str(ADVICE);
                self.held = Some(outage.clone());
            }
            return;
        }
        if let Some(since) = self.down_since.take() {
            self.up_since = now;
            self.brief.extend((now < since + RESTART_TIME.min(grace)).then_some(since..now));
        }
        // A finding about the same part, such as a Service that is still starting, takes its place.
        self.held.take_if(|held| now >= self.up_since + HOLD || findings.iter().any(|it| it.part == held.part));
        findings.extend(self.held.clone());
    }
}

//! How long pre-registrations wait for the policy, and when they are too slow to be relied on.
//!
//! Each API server feeds the policy from a watch of its own, which undangle cannot see and which falls behind when
//! that server is short of CPU. So after each round of writes, its reviews and the next round wait a little.

use std::time::Duration;

use crate::evidence::cache::View;

/// A review waits for up to two rounds of writes, so rounds this slow are close to its limit.
const SLOW: Duration = Duration::from_millis(300);
const LONGEST_SHORT_DELAY: Duration = Duration::from_millis(100);
/// With two saturated API servers, 50 ms lost the race 11 times in 800, and 100 ms or more never in 4,000.
const LONG_DELAY: Duration = Duration::from_millis(200);
/// Only a webhook configuration can overtake the index, and one seldom comes alone.
const RECENT: Duration = Duration::from_secs(5);

/// Whether a webhook configuration has just got a new reference: on any port, and on a plain-text one.
#[derive(Clone, Copy, Debug, Default)]
pub struct NewReferences {
    pub any: bool,
    pub plain_text: bool,
}

impl NewReferences {
    pub fn of(view: &View) -> Self {
        let is_recent = |plain_text| view.since_new_webhook_reference(plain_text).is_some_and(|since| since < RECENT);
        Self { any: is_recent(false), plain_text: is_recent(true) }
    }

    /// Whether a configuration that names a new Service of this sort is likely to follow.
    pub fn may_name(self, is_plain_text: bool) -> bool {
        if is_plain_text { self.plain_text } else { self.any }
    }
}

pub fn delay(round: Duration, may_be_named: bool) -> Duration {
    if may_be_named { LONG_DELAY } else { round.min(LONGEST_SHORT_DELAY) }
}

/// Rises with slow rounds of writes and falls with quick ones, so that one slow round changes nothing.
#[derive(Default)]
pub struct Strain(u8);

impl Strain {
    pub fn note(&mut self, round: Duration) {
        self.0 = if round > SLOW { (self.0 + 1).min(5) } else { self.0.saturating_sub(1) };
    }

    pub fn is_high(&self) -> bool {
        self.0 >= 3
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_is_long_only_while_configurations_are_being_written() {
        let delay = |round, may_be_named| delay(Duration::from_millis(round), may_be_named).as_millis();
        assert_eq!([delay(7, false), delay(400, false), delay(7, true)], [7, 100, 200]);
    }

    #[test]
    fn strain_takes_more_than_one_slow_round_and_passes() {
        let mut strain = Strain::default();
        let after = [900, 5, 900, 900, 900, 5].map(|millis| {
            strain.note(Duration::from_millis(millis));
            strain.is_high()
        });
        assert_eq!(after, [false, false, false, false, true, false]);
    }
}

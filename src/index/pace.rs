//! How long announcements wait for the policy, and when they are too slow to be relied on.
//!
//! Each API server feeds the policy from a watch of its own, which undangle cannot see and which falls behind when
//! that server is short of CPU. So after each round of writes, its reviews and the next round rest.

use std::time::Duration;

/// A review waits for up to two rounds of writes, so rounds this slow are close to its limit.
const SLOW: Duration = Duration::from_millis(300);
const LONGEST_USUAL_REST: Duration = Duration::from_millis(100);
/// With two saturated API servers, 50 ms lost the race 11 times in 800, and 100 ms or more never in 4,000.
const CAREFUL_REST: Duration = Duration::from_millis(200);
/// Only a webhook configuration can overtake the index, and one seldom comes alone.
const CAREFUL_FOR: Duration = Duration::from_secs(5);

/// `since_reference` is the time since a webhook configuration last got a new reference.
pub fn rest(round: Duration, since_reference: Option<Duration>) -> Duration {
    if since_reference.is_some_and(|since| since < CAREFUL_FOR) { CAREFUL_REST } else { round.min(LONGEST_USUAL_REST) }
}

/// Rises with slow rounds of writes and falls with quick ones, so that one hiccup changes nothing.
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
    fn the_rest_is_long_only_while_configurations_are_being_written() {
        let rest =
            |round, since: Option<u64>| rest(Duration::from_millis(round), since.map(Duration::from_secs)).as_millis();
        assert_eq!([rest(7, None), rest(400, None), rest(7, Some(60)), rest(7, Some(1))], [7, 100, 7, 200]);
    }

    #[test]
    fn strain_takes_more_than_a_hiccup_and_passes() {
        let mut strain = Strain::default();
        let after = [900, 5, 900, 900, 900, 5].map(|millis| {
            strain.note(Duration::from_millis(millis));
            strain.is_high()
        });
        assert_eq!(after, [false, false, false, false, true, false]);
    }
}

//! A limit on the live reads that reviews may cause: any pod can send reviews.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// One every 50 ms, and 200 at once.
const INTERVAL: Duration = Duration::from_millis(50);
const BURST: u32 = 200;

pub struct Budget {
    /// When all that was spent will have been earned back.
    even_at: Mutex<Instant>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { even_at: Mutex::new(Instant::now()) }
    }
}

impl Budget {
    pub fn spend(&self, count: usize) -> bool {
        count <= BURST as usize && self.spend_at(count as u32, Instant::now())
    }

    fn spend_at(&self, count: u32, now: Instant) -> bool {
        let mut even_at = self.even_at.lock();
        let next = (*even_at).max(now) + INTERVAL * count;
        let affordable = next <= now + INTERVAL * BURST;
        if affordable {
            *even_at = next;
        }
        affordable
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_followed_by_a_steady_rate() {
        let budget = Budget::default();
        let now = Instant::now();
        let spent = |at| (0..1000).filter(|_| budget.spend_at(1, at)).count();
        assert_eq!(spent(now), 200);
        assert_eq!(spent(now + Duration::from_secs(1)), 20);
        assert_eq!(spent(now + Duration::from_secs(3600)), 200);
    }
}

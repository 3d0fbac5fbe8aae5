//! Admission requests that wait for a watch to show their write. Only the request names the user, and only the watch
//! proves that the request was not forged.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Entry;
use crate::guard::index::digest;
use crate::judge::{Finding, Referrer, Verdict};

/// Past either limit, a request counts as unconfirmed.
const WAIT: Duration = Duration::from_secs(10);
const MAX_WAITING: usize = 256;

#[derive(Default)]
pub struct Reviews(Mutex<VecDeque<Review>>);

pub struct Review {
    write: String,
    received: Instant,
    /// The first for which `enforce` rejects it.
    pub finding: Finding,
    pub entry: Entry,
}

/// The same for a request and for the object that it stores.
fn write_of(referrer: &Referrer) -> String {
    let backends = Vec::from_iter(referrer.references.iter().map(|it| (&it.webhook, &it.backend, it.fails_open)));
    digest(&[referrer.kind.name(), &referrer.name, &referrer.uid, &format!("{backends:?}")])
}

impl Reviews {
    pub(super) fn add(&self, referrer: &Referrer, entry: Entry, verdicts: &[Verdict]) {
        let Some(verdict) = verdicts.iter().find(|verdict| verdict.would_reject) else { return };
        let (write, mut waiting) = (write_of(referrer), self.0.lock());
        // After a conflict, the API server asks again about the same write.
        waiting.retain(|review| review.write != write);
        waiting.push_back(Review { write, received: Instant::now(), finding: verdict.finding.clone(), entry });
    }

    pub fn confirm(&self, stored: &Referrer) -> Option<Review> {
        let (write, mut waiting) = (write_of(stored), self.0.lock());
        let place = waiting.iter().position(|review| review.write == write)?;
        waiting.remove(place).map(|review| Review { entry: Entry { confirmed: true, ..review.entry }, ..review })
    }

    /// Takes the entry of one that has waited in vain.
    pub(super) fn give_up(&self) -> Option<Entry> {
        let mut waiting = self.0.lock();
        let is_full = waiting.len() > MAX_WAITING;
        waiting.pop_front_if(|oldest| is_full || oldest.received.elapsed() > WAIT).map(|review| review.entry)
    }
}

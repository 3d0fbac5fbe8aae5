//! Admission requests that wait for a watch to show their write. Only the request names the user, and only the watch
//! proves that the request was not forged.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::RecordedWrite;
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
    /// With the first finding for which `enforce` rejects the write. `None` if an allowance lets it through.
    pub rejection: Option<(Finding, RecordedWrite)>,
}

/// The same for a request and for the object that it stores.
fn write_of(referrer: &Referrer) -> String {
    let backends = Vec::from_iter(referrer.references.iter().map(|it| (&it.webhook, &it.backend, it.fails_open)));
    digest(&[referrer.kind.name(), &referrer.name, &referrer.uid, &format!("{backends:?}")])
}

impl Reviews {
    pub(super) fn add(&self, referrer: &Referrer, entry: Option<RecordedWrite>, verdicts: &[Verdict]) {
        let finding = verdicts.iter().find(|verdict| verdict.would_reject).map(|verdict| verdict.finding.clone());
        let (write, mut waiting) = (write_of(referrer), self.0.lock());
        // After a conflict, the API server asks again about the same write.
        waiting.retain(|review| review.write != write);
        waiting.push_back(Review { write, received: Instant::now(), rejection: finding.zip(entry) });
    }

    pub fn confirm(&self, stored: &Referrer) -> Option<Review> {
        let (write, mut waiting) = (write_of(stored), self.0.lock());
        let place = waiting.iter().position(|review| review.write == write)?;
        let mut review = waiting.remove(place)?;
        review.rejection.iter_mut().for_each(|(_, entry)| entry.confirmed = true);
        Some(review)
    }

    /// Takes the entries of those that have waited in vain.
    pub(super) fn give_up(&self) -> Vec<RecordedWrite> {
        let mut waiting = self.0.lock();
        let too_old = waiting.partition_point(|review| review.received.elapsed() > WAIT);
        let count = too_old.max(waiting.len().saturating_sub(MAX_WAITING));
        waiting.drain(..count).filter_map(|review| Some(review.rejection?.1)).collect()
    }
}

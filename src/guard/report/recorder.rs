//! Adds this replica's entries to the record, and notes how each ended.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use super::outcome::outcome;
use super::reviews::Reviews;
use super::store::Stored;
use super::{Entry, Outcome, Record, Writer};
use crate::cluster::Api;
use crate::evidence::cache::Cache;
use crate::guard::Install;
use crate::guard::webhook::{AdmissionRequest, RequestSubject};
use crate::judge::Verdict;

const TICK: Duration = Duration::from_millis(500);
/// The least time between two writes by one replica. Forged requests can cause only the slower rate.
const AFTER_CONFIRMED: Duration = Duration::from_secs(2);
const AFTER_UNCONFIRMED: Duration = Duration::from_secs(30);
/// So that a record which someone has removed begins again.
const READ_AGAIN: Duration = Duration::from_secs(30);

pub struct Recorder {
    /// The entries that are not stored yet, within the record's own limits.
    new: Mutex<Record>,
    pub reviews: Reviews,
}

impl Default for Recorder {
    fn default() -> Self {
        Self { new: Record::new(Timestamp::MIN).into(), reviews: Reviews::default() }
    }
}

impl Recorder {
    pub fn add(&self, entry: Entry) {
        self.new.lock().add(entry);
    }

    /// For each admission request.
    pub fn reviewed(&self, request: &AdmissionRequest, verdicts: &[Verdict]) {
        let entry = Entry::of(verdicts, Writer::User(request.user.clone()), false, Timestamp::now());
        match (entry.filter(|_| !request.dry_run), &request.subject) {
            (None, _) => {}
            (Some(entry), RequestSubject::Referrer { referrer, .. }) if !entry.rejected => {
                self.reviews.add(referrer, entry, verdicts);
                self.reviews.give_up().into_iter().for_each(|entry| self.add(entry));
            }
            (Some(entry), _) => self.add(entry),
        }
    }

    pub async fn run(self: Arc<Self>, api: Api, install: Install, cache: Arc<Cache>, grace: SignedDuration) {
        let outcome = |entry: &Entry| outcome(entry, &cache.view(), grace);
        // The record as this replica last saw it.
        let mut seen: Option<Record> = None;
        let (mut confirmed_at, mut unconfirmed_at, mut has_failed) = (Instant::now(), Instant::now(), false);
        let mut read_at = Instant::now();
        loop {
            tokio::time::sleep(TICK).await;
            std::iter::from_fn(|| self.reviews.give_up()).for_each(|entry| self.add(entry));
            self.new.lock().settle(outcome);
            let has_news = |confirmed| {
                let open = seen.iter().flat_map(|seen| &seen.entries).filter(|it| it.outcome.is_open());
                let mut ended = open.filter(|it| it.confirmed == confirmed && outcome(it) != it.outcome);
                ended.next().is_some() || self.new.lock().entries.iter().any(|it| it.confirmed == confirmed)
            };
            let for_unconfirmed = Instant::now() >= unconfirmed_at && has_news(false);
            if Instant::now() < confirmed_at || !(Instant::now() >= read_at || has_news(true) || for_unconfirmed) {
                continue;
            }
            let new = std::mem::replace(&mut *self.new.lock(), Record::new(Timestamp::MIN));
            match store(&api, &install, &new, outcome).await {
                Ok(Some(stored)) => {
                    (seen, has_failed, confirmed_at) = (Some(stored), false, Instant::now() + AFTER_CONFIRMED);
                    read_at = Instant::now() + READ_AGAIN;
                    if for_unconfirmed {
                        unconfirmed_at = Instant::now() + AFTER_UNCONFIRMED;
                    }
                    continue;
                }
                // Another replica wrote first.
                Ok(None) => {}
                Err(error) => {
                    if !std::mem::replace(&mut has_failed, true) {
                        tracing::warn!(error = format!("{error:#}"), "cannot update the record for `undangle report`");
                    }
                    confirmed_at = Instant::now() + AFTER_UNCONFIRMED;
                }
            }
            self.new.lock().merge(&new);
        }
    }
}

/// Gives the record as it is stored now, or `None` after a conflict.
async fn store(
    api: &Api,
    install: &Install,
    new: &Record,
    outcome: impl Fn(&Entry) -> Outcome,
) -> anyhow::Result<Option<Record>> {
    let stored = Stored::read(api, install).await?;
    let mut record = stored.record.clone().unwrap_or_else(|| Record::new(Timestamp::now()));
    record.settle(outcome);
    record.merge(new);
    if stored.record.as_ref() == Some(&record) {
        return Ok(Some(record));
    }
    match stored.replace(api, install, &record).await {
        Err(error) if error.is_conflict() => Ok(None),
        written => Ok(written.map(|()| Some(record))?),
    }
}

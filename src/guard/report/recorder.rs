//! Adds this replica's entries to the record, and notes how each ended.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use super::outcome::outcome;
use super::reviews::Reviews;
use super::store::Stored;
use super::{Outcome, Record, RecordedWrite, Writer};
use crate::cluster::{Api, Meta};
use crate::evidence::cache::Cache;
use crate::guard::Install;
use crate::guard::index::digest;
use crate::guard::webhook::{AdmissionRequest, RequestSubject};
use crate::judge::{Action, Verdict};

const TICK: Duration = Duration::from_millis(500);
/// The least time between two writes by one replica. After a burst, forged requests can cause only the slower rate.
const AFTER_CONFIRMED: Duration = Duration::from_secs(2);
const AFTER_UNCONFIRMED: Duration = Duration::from_secs(30);
const UNCONFIRMED_BURST: u32 = 15;
/// So that a record which someone has removed begins again.
const READ_AGAIN: Duration = Duration::from_secs(30);
/// How long a replica that is shutting down tries to store what it still has.
const LAST_TRY: Duration = Duration::from_secs(3);
const MAX_WAITING: usize = 1024;

pub struct Recorder {
    api: Api,
    install: Install,
    cache: Arc<Cache>,
    grace: SignedDuration,
    /// The unconfirmed entries that are not stored yet, within the record's own limits.
    unconfirmed: Mutex<Record>,
    watched: Mutex<VecDeque<WatchedWrite>>,
    /// Held while the record is being updated, so that a shutdown waits for that.
    storing: tokio::sync::Mutex<()>,
    pub reviews: Reviews,
}

/// A write that a watch has shown, and that the record may lack.
#[derive(Clone)]
struct WatchedWrite {
    id: String,
    entry: Option<RecordedWrite>,
    due: Instant,
}

impl Recorder {
    pub fn new(api: Api, install: Install, cache: Arc<Cache>, grace: SignedDuration) -> Self {
        let (unconfirmed, watched) = (Record::new(Timestamp::MIN).into(), Mutex::default());
        Self {
            api,
            install,
            cache,
            grace,
            unconfirmed,
            watched,
            storing: Default::default(),
            reviews: Reviews::default(),
        }
    }

    /// For the write that stored the object with this `meta`. Another replica can be first during the `delay`.
    pub fn watched(&self, meta: &Meta, entry: Option<RecordedWrite>, delay: Duration) {
        let (id, mut watched) = (digest(&[&meta.uid, &meta.resource_version]), self.watched.lock());
        if watched.len() >= MAX_WAITING {
            watched.pop_front();
            self.unconfirmed.lock().complete_since = Timestamp::now();
        }
        watched.push_back(WatchedWrite { id, entry, due: Instant::now() + delay });
    }

    /// For each admission request.
    pub fn reviewed(&self, request: &AdmissionRequest, verdicts: &[Verdict]) {
        if request.dry_run || verdicts.is_empty() {
            return;
        }
        let entry = RecordedWrite::of(verdicts, Writer::User(request.user.clone()), false, Timestamp::now());
        match &request.subject {
            RequestSubject::Referrer { referrer, .. } if verdicts.iter().all(|it| it.action != Action::Deny) => {
                self.reviews.add(referrer, entry, verdicts);
                self.add_unconfirmed(self.reviews.give_up());
            }
            _ => self.add_unconfirmed(entry),
        }
    }

    fn add_unconfirmed(&self, entries: impl IntoIterator<Item = RecordedWrite>) {
        entries.into_iter().for_each(|entry| self.unconfirmed.lock().add(entry));
    }

    fn outcome(&self, entry: &RecordedWrite) -> Outcome {
        outcome(entry, &self.cache.view(), self.grace)
    }

    pub async fn run(self: Arc<Self>) {
        // The record as this replica last saw it.
        let mut seen: Option<Record> = None;
        let (mut confirmed_at, mut earned_back_at, mut has_failed) = (Instant::now(), Instant::now(), false);
        let mut read_at = Instant::now();
        loop {
            tokio::time::sleep(TICK).await;
            self.add_unconfirmed(self.reviews.give_up());
            self.settle();
            let has_ended = |confirmed| {
                let mut open = seen.iter().flat_map(|seen| &seen.entries).filter(|it| it.outcome.is_open());
                open.any(|it| it.confirmed == confirmed && self.outcome(it) != it.outcome)
            };
            let now = Instant::now();
            let for_confirmed = has_ended(true) || self.watched.lock().iter().any(|write| write.due <= now);
            let is_allowed = now + AFTER_UNCONFIRMED * (UNCONFIRMED_BURST - 1) >= earned_back_at;
            let for_unconfirmed = is_allowed && (has_ended(false) || !self.unconfirmed.lock().entries.is_empty());
            if now < confirmed_at || !(now >= read_at || for_confirmed || for_unconfirmed) {
                continue;
            }
            match self.store().await {
                Ok(Some(stored)) => {
                    (seen, has_failed, confirmed_at) = (Some(stored), false, Instant::now() + AFTER_CONFIRMED);
                    read_at = Instant::now() + READ_AGAIN;
                    if for_unconfirmed {
                        earned_back_at = earned_back_at.max(now) + AFTER_UNCONFIRMED;
                    }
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
        }
    }

    /// For a replica that takes no more requests.
    pub async fn finish(&self) {
        let store = async {
            while self.store().await?.is_none() {}
            anyhow::Ok(())
        };
        if !matches!(tokio::time::timeout(LAST_TRY, store).await, Ok(Ok(()))) {
            tracing::warn!("cannot update the record for `undangle report` before shutting down");
        }
    }

    fn settle(&self) {
        self.unconfirmed.lock().settle(|entry| self.outcome(entry));
        let mut watched = self.watched.lock();
        for entry in watched.iter_mut().flat_map(|write| &mut write.entry).filter(|it| it.outcome.is_open()) {
            entry.outcome = self.outcome(entry);
        }
    }

    /// Gives the record as it is stored now, or `None` after a conflict. What is not stored stays for the next try.
    async fn store(&self) -> anyhow::Result<Option<Record>> {
        let _storing = self.storing.lock().await;
        let due = Vec::from_iter(self.watched.lock().iter().filter(|write| write.due <= Instant::now()).cloned());
        let unconfirmed = std::mem::replace(&mut *self.unconfirmed.lock(), Record::new(Timestamp::MIN));
        let result = self.update(&unconfirmed, &due).await;
        match &result {
            Ok(Some(_)) => self.watched.lock().retain(|write| due.iter().all(|stored| stored.id != write.id)),
            _ => self.unconfirmed.lock().merge(&unconfirmed),
        }
        result
    }

    async fn update(&self, unconfirmed: &Record, watched: &[WatchedWrite]) -> anyhow::Result<Option<Record>> {
        let stored = Stored::read(&self.api, &self.install).await?;
        let mut record = stored.record.clone().unwrap_or_else(|| Record::new(Timestamp::now()));
        record.settle(|entry| self.outcome(entry));
        record.merge(unconfirmed);
        watched.iter().for_each(|write| record.add_once(&write.id, write.entry.as_ref()));
        if stored.record.as_ref() == Some(&record) {
            return Ok(Some(record));
        }
        match stored.replace(&self.api, &self.install, &record).await {
            Err(error) if error.is_conflict() => Ok(None),
            written => Ok(written.map(|()| Some(record))?),
        }
    }
}

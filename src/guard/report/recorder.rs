//! Adds this replica's entries to the record, and notes how each ended.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use super::reviews::Reviews;
use super::store::Stored;
use super::{Entry, Fault, Outcome, Record, Writer};
use crate::cluster::{Api, Health};
use crate::evidence::cache::{Cache, View};
use crate::guard::Install;
use crate::guard::webhook::{AdmissionRequest, RequestSubject};
use crate::judge::{Check, Endpoints, Verdict};

const TICK: Duration = Duration::from_millis(500);
/// The least time between two writes by one replica. Forged requests can cause only the slower rate.
const AFTER_CONFIRMED: Duration = Duration::from_secs(2);
const AFTER_UNCONFIRMED: Duration = Duration::from_secs(30);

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
        loop {
            tokio::time::sleep(TICK).await;
            std::iter::from_fn(|| self.reviews.give_up()).for_each(|entry| self.add(entry));
            self.new.lock().settle(outcome);
            let has_news = |confirmed| {
                let open = seen.iter().flat_map(|seen| &seen.entries).filter(|it| it.outcome == Outcome::Dangling);
                let mut ended = open.filter(|it| it.confirmed == confirmed && outcome(it) != Outcome::Dangling);
                ended.next().is_some() || self.new.lock().entries.iter().any(|it| it.confirmed == confirmed)
            };
            let for_unconfirmed = Instant::now() >= unconfirmed_at && has_news(false);
            if Instant::now() < confirmed_at || !(seen.is_none() || has_news(true) || for_unconfirmed) {
                continue;
            }
            let new = std::mem::replace(&mut *self.new.lock(), Record::new(Timestamp::MIN));
            match store(&api, &install, &new, outcome).await {
                Ok(Some(stored)) => {
                    (seen, has_failed, confirmed_at) = (Some(stored), false, Instant::now() + AFTER_CONFIRMED);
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

fn outcome(entry: &Entry, view: &View, grace: SignedDuration) -> Outcome {
    if view.health() != Health::Current {
        return Outcome::Dangling;
    }
    let (now, referrer) = (Timestamp::now(), view.referrer(entry.kind, &entry.name));
    let is_referenced = |fault: &Fault| {
        let mut backends = referrer.iter().flat_map(|it| &it.references).map(|reference| &reference.backend);
        backends.any(|it| (it.service.to_string(), it.port) == (fault.service_name().to_string(), fault.port))
    };
    let ended = |fault: &Fault| {
        let key = fault.service_name().key();
        let service = view.service(&key);
        let endpoints = service.as_ref().and_then(|service| match service.external {
            true => Some(Endpoints::Ready),
            false => Some(service.port(fault.port)?.endpoints),
        });
        match fault.check {
            // In a healthy uninstall, the reference goes next.
            Check::ServiceInUse | Check::BreaksReference => (!is_referenced(fault)).then_some(now),
            Check::NoEndpoints => (endpoints? == Endpoints::Ready).then_some(now),
            Check::ServiceMissing => endpoints.and(view.created(&key)).map(|created| created.at),
            _ => endpoints.and(Some(now)),
        }
    };
    match entry.faults.iter().map(ended).collect::<Option<Vec<_>>>().and_then(|times| times.into_iter().max()) {
        Some(at) => Outcome::resolved(at.duration_since(entry.first), grace),
        // Without a watch, nothing says that the object ever existed.
        None if !entry.confirmed || entry.faults.iter().any(|it| ended(it).is_none() && is_referenced(it)) => {
            Outcome::Dangling
        }
        None if referrer.is_some() => Outcome::Changed,
        None => Outcome::Deleted,
    }
}

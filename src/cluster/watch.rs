//! Watches that say when they may be behind.
//!
//! kube's own watcher cannot: it reconnects after a silence without an event, and has none for a watch that has caught
//! up. It also ignores `Retry-After`, and never lists again for a version that the API server does not have yet.

use std::cmp::Ordering;
use std::convert::Infallible;
use std::io;
use std::time::Duration;

use futures::{AsyncBufReadExt, TryStreamExt};
use http_body_util::BodyExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use tokio::time::{Instant, sleep, timeout};

use super::retry::{Backoff, Failure};
use super::{Api, Collection, Error, Object};

/// The API server ends each watch after this long. One that outlasts it by the margin has lost its connection.
const WATCH: Duration = Duration::from_secs(20);
const MARGIN: Duration = Duration::from_secs(5);
/// The length of a watch while catching up. A watch that ends even sooner, with no change, has failed.
const SHORT_WATCH: Duration = Duration::from_secs(1);
/// After so many failures to resume, the version may be the cause. A 429 does not count: a list would add to the load.
const FAILURES_BEFORE_A_LIST: u32 = 5;

#[derive(Debug)]
pub enum Change<T> {
    /// A list begins. Once it is `Listed`, it replaces all that was known.
    Listing,
    Item(T),
    Listed,
    Applied(T),
    Deleted(T),
    /// What is known may be behind until the next `Listed` or `Resumed`. Changes can still arrive meanwhile.
    Broken,
    /// The changes that were missed have all been reported, with no new list.
    Resumed,
}

impl<T> Change<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Change<U> {
        match self {
            Self::Listing => Change::Listing,
            Self::Item(object) => Change::Item(convert(object)),
            Self::Listed => Change::Listed,
            Self::Applied(object) => Change::Applied(convert(object)),
            Self::Deleted(object) => Change::Deleted(convert(object)),
            Self::Broken => Change::Broken,
            Self::Resumed => Change::Resumed,
        }
    }
}

/// Which objects of a collection to watch.
#[derive(Clone, Debug)]
pub enum Only {
    All,
    Named(String),
    Labelled(String),
}

impl Api {
    /// Reports every change for ever. After a failure it resumes where it was, and lists again only if it has to.
    pub async fn watch<T: Object>(&self, collection: Collection, only: Only, mut report: impl FnMut(Change<T>)) {
        let (label_selector, field_selector) = match only {
            Only::All => (None, None),
            Only::Named(name) => (None, Some(format!("metadata.name={name}"))),
            Only::Labelled(labels) => (Some(labels), None),
        };
        // A server's memory limit must hold its largest page, so it takes smaller ones than a command does.
        let list =
            ListParams { label_selector, field_selector, ..Default::default() }.limit(collection.page_size() / 5);
        let mut watcher =
            Watcher { api: self, collection, list, version: None, failures: 0, backoff: Backoff::default() };
        loop {
            let Err(Failure { error, retry_after }) = watcher.run(&mut report).await;
            report(Change::Broken);
            watcher.failures += u32::from(error.code() != Some(429));
            if needs_a_list(&error) || watcher.failures >= FAILURES_BEFORE_A_LIST {
                watcher.version = None;
            }
            let next = if watcher.version.is_some() { "resuming" } else { "listing again" };
            tracing::warn!(collection = %watcher.collection, %error, "a watch broke; {next}");
            sleep(watcher.backoff.next(retry_after)).await;
        }
    }
}

/// Whether the API server says that it no longer has the version, or does not have it yet.
fn needs_a_list(error: &Error) -> bool {
    let Error::Refused(status) = error else { return false };
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    status.code == 410 || causes.any(|cause| cause.reason == "ResourceVersionTooLarge")
}

struct Watcher<'a> {
    api: &'a Api,
    collection: Collection,
    list: ListParams,
    /// Everything up to this version has been reported. `None` when a list is needed.
    version: Option<String>,
    /// Since it was last current.
    failures: u32,
    backoff: Backoff,
}

impl Watcher<'_> {
    /// Becomes current, and then makes one watch after another until one fails.
    async fn run<T: Object>(&mut self, report: &mut impl FnMut(Change<T>)) -> Result<Infallible, Failure> {
        if self.version.is_some() {
            self.catch_up(report).await?;
            report(Change::Resumed);
        } else {
            report(Change::Listing);
            let listed = self.api.pages(&self.collection, self.list.clone(), |item| report(Change::Item(item)));
            self.version = Some(listed.await?);
            report(Change::Listed);
        }
        self.failures = 0;
        let began = Instant::now();
        loop {
            self.watch_for(WATCH, report).await?;
            if began.elapsed() >= WATCH {
                self.backoff = Backoff::default();
            }
        }
    }

    /// An accepted watch is not yet a current one, and no event marks the end of the changes that were missed. They
    /// have ended when the latest version is reached, or when a watch has nothing more to send.
    async fn catch_up<T: Object>(&mut self, report: &mut impl FnMut(Change<T>)) -> Result<(), Failure> {
        // This comes first, so that an API server that refuses watches gets no other request.
        self.watch_for(SHORT_WATCH, report).await?;
        let latest = self.api.latest_version(&self.collection, self.list.clone()).await?;
        // The API server accepts a watch from a future version, and sends nothing until it gets there.
        if self.compared_to(&latest) == Some(Ordering::Greater) {
            self.version = None;
            return Err(Error::Failed("the resource version went back, as after a restore of etcd".into()).into());
        }
        while self.compared_to(&latest) == Some(Ordering::Less) && self.watch_for(SHORT_WATCH, report).await? > 0 {}
        Ok(())
    }

    fn compared_to(&self, other: &str) -> Option<Ordering> {
        Some(self.version.as_ref()?.parse::<u128>().ok()?.cmp(&other.parse().ok()?))
    }

    /// One watch, to its end. Gives the number of changes.
    async fn watch_for<T: Object>(
        &mut self,
        length: Duration,
        report: &mut impl FnMut(Change<T>),
    ) -> Result<usize, Failure> {
        let ListParams { label_selector, field_selector, .. } = self.list.clone();
        let params = WatchParams { label_selector, field_selector, ..Default::default() };
        let version = self.version.as_deref().unwrap_or_default();
        let request = self.collection.requests().watch(&params.timeout(length.as_secs() as u32), version);
        let (began, limit) = (Instant::now(), length + MARGIN);
        let read = timeout(limit, self.read(request.map_err(Error::from)?, report));
        let changes = read.await.map_err(|_| Error::Timeout(limit))??;
        if changes == 0 && began.elapsed() < SHORT_WATCH {
            return Err(Error::Failed("the API server ended the watch at once".into()).into());
        }
        Ok(changes)
    }

    async fn read<T: Object>(
        &mut self,
        request: http::Request<Vec<u8>>,
        report: &mut impl FnMut(Change<T>),
    ) -> Result<usize, Failure> {
        let body = self.api.open(request).await?;
        let mut lines = body.into_data_stream().map_err(io::Error::other).into_async_read().lines();
        let lost = |error| Error::Failed(format!("lost the connection to the API server: {error}"));
        let mut changes = 0;
        while let Some(line) = lines.try_next().await.map_err(lost)? {
            let (object, change): (T, fn(T) -> Change<T>) = match serde_json::from_str(&line).map_err(Error::from)? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, Change::Applied),
                WatchEvent::Deleted(object) => (object, Change::Deleted),
                WatchEvent::Bookmark(bookmark) => {
                    self.version = Some(bookmark.metadata.resource_version);
                    continue;
                }
                WatchEvent::Error(status) => {
                    let asked = status.details.as_ref().map(|details| details.retry_after_seconds.into());
                    return Err(Failure { error: Error::Refused(status), retry_after: asked.map(Duration::from_secs) });
                }
            };
            self.version = Some(object.meta().resource_version.clone());
            report(change(object));
            changes += 1;
        }
        Ok(changes)
    }
}

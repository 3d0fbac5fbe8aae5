//! Watches that say when they may be behind.
//!
//! kube's own watcher reconnects after a silence without a word, and undangle must not take silence for "no change".

use std::time::Duration;

use futures::StreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Api, Collection, Error};
use crate::objects::Object;

/// The API server ends each watch after this long. One that outlasts it by the margin has lost its connection.
const WATCH_SECONDS: u32 = 20;
const PATIENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
const RETRY: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub enum Change<T> {
    /// A list begins. Once it is `Listed`, it replaces all that was known.
    Listing,
    Item(T),
    Listed,
    Applied(T),
    Deleted(T),
    /// Changes are being missed until the next `Listed`.
    Broken,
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
    /// Reports every change for ever, and lists again after any error.
    pub async fn watch<T: Object>(&self, collection: Collection, only: Only, mut report: impl FnMut(Change<T>)) {
        let (label_selector, field_selector) = match only {
            Only::All => (None, None),
            Only::Named(name) => (None, Some(format!("metadata.name={name}"))),
            Only::Labelled(labels) => (Some(labels), None),
        };
        // A server's memory limit must hold its largest page, so it takes smaller ones than a command does.
        let list =
            ListParams { label_selector, field_selector, ..Default::default() }.limit(collection.page_size() / 5);
        let mut pause = RETRY;
        loop {
            report(Change::Listing);
            let error = match self.pages(&collection, list.clone(), |item| report(Change::Item(item))).await {
                Ok(version) => {
                    report(Change::Listed);
                    pause = RETRY;
                    self.follow(&collection, &list, version, &mut report).await
                }
                Err(error) => error,
            };
            report(Change::Broken);
            tracing::warn!(%collection, %error, "a watch broke; listing again");
            sleep(pause).await;
            pause = (pause * 2).min(8 * RETRY);
        }
    }

    /// One watch after another, until one fails.
    async fn follow<T: Object>(
        &self,
        collection: &Collection,
        list: &ListParams,
        mut version: String,
        report: &mut impl FnMut(Change<T>),
    ) -> Error {
        let (label_selector, field_selector) = (list.label_selector.clone(), list.field_selector.clone());
        let params = WatchParams { label_selector, field_selector, ..Default::default() }.timeout(WATCH_SECONDS);
        loop {
            let earliest_next = Instant::now() + RETRY;
            let one = async {
                let request = collection.requests().watch(&params, &version)?;
                let mut events = std::pin::pin!(self.client().request_events::<T>(request).await?);
                while let Some(event) = events.next().await.transpose()? {
                    let (object, change): (_, fn(T) -> Change<T>) = match event {
                        WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, Change::Applied),
                        WatchEvent::Deleted(object) => (object, Change::Deleted),
                        WatchEvent::Error(status) => return Err(Error::Refused(status)),
                        WatchEvent::Bookmark(bookmark) => {
                            version = bookmark.metadata.resource_version;
                            continue;
                        }
                    };
                    version.clone_from(&object.meta().resource_version);
                    report(change(object));
                }
                Ok(())
            };
            if let Err(error) = timeout(PATIENCE, one).await.unwrap_or(Err(Error::Timeout(PATIENCE))) {
                return error;
            }
            sleep_until(earliest_next).await;
        }
    }
}

//! Watches that yield undangle's own slim types.

use std::borrow::Cow;
use std::time::Duration;

use futures::StreamExt;
use kube::core::{ApiResource, DynamicResourceScope, ObjectMeta, Resource};
use kube::runtime::watcher;
use serde::{Deserialize, Deserializer};

use super::{Api, Collection};
use crate::judge::text;
use crate::objects::Object;

/// The API server ends each watch after this long, so a connection that went silent is noticed soon after.
const WATCH_SECONDS: u32 = 50;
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
        let api: kube::Api<Watched<T>> = match collection.namespace() {
            Some(namespace) => kube::Api::namespaced_with(self.client().clone(), namespace, &collection.resource),
            None => kube::Api::all_with(self.client().clone(), &collection.resource),
        };
        // A server's memory limit must hold its largest page, so it takes smaller ones than a command does.
        let config = watcher::Config::default().timeout(WATCH_SECONDS).page_size(collection.page_size() / 5);
        let config = match only {
            Only::All => config,
            Only::Named(name) => config.fields(&format!("metadata.name={name}")),
            Only::Labelled(labels) => config.labels(&labels),
        };
        let mut pause = RETRY;
        loop {
            let mut events = std::pin::pin!(watcher(api.clone(), config.clone()));
            let mut listing = true;
            let error = loop {
                // The watcher bounds its own silence, but not that of a list.
                let next = events.next();
                let next =
                    if listing { tokio::time::timeout(self.timeout(), next).await.ok() } else { Some(next.await) };
                match next.flatten() {
                    Some(Ok(watcher::Event::Init)) => {
                        listing = true;
                        report(Change::Listing);
                    }
                    Some(Ok(watcher::Event::InitApply(item))) => report(Change::Item(item.object)),
                    Some(Ok(watcher::Event::InitDone)) => {
                        (listing, pause) = (false, RETRY);
                        report(Change::Listed);
                    }
                    Some(Ok(watcher::Event::Apply(item))) => report(Change::Applied(item.object)),
                    Some(Ok(watcher::Event::Delete(item))) => report(Change::Deleted(item.object)),
                    Some(Err(error)) => break error.to_string(),
                    None => break "the list timed out".into(),
                }
            };
            report(Change::Broken);
            tracing::warn!(%collection, error = text::printable(&error), "a watch broke; listing again");
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(8 * RETRY);
        }
    }
}

/// What the watcher needs to know of an object, around the little that undangle keeps of it.
#[derive(Clone, Debug)]
struct Watched<T> {
    meta: ObjectMeta,
    object: T,
}

impl<'de, T: Object> Deserialize<'de> for Watched<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let object = T::deserialize(input)?;
        let resource_version = Some(object.meta().resource_version.clone());
        Ok(Self { meta: ObjectMeta { resource_version, ..Default::default() }, object })
    }
}

impl<T> Resource for Watched<T> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

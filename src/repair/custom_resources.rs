//! Saving a CRD's objects before its conversion is dropped, after which a write prunes their fields.

use std::time::Duration;

use futures::StreamExt;
use serde::Serialize;
use serde_json::Value;

use super::Snapshot;
use crate::cluster::{Api, Collection, Error, Plain};

/// A list that needs the dead conversion webhook may hang.
const LIST_TIME: Duration = Duration::from_secs(10);
const CONCURRENCY: usize = 12;

#[derive(Clone, Debug, Default, Serialize)]
pub struct CustomResources {
    /// Each in the version in which it is stored, or in which the API server still had it cached.
    pub items: Vec<Value>,
    pub unreadable: Vec<Unreadable>,
}

/// Where at least one object could not be read.
#[derive(Clone, Debug, Serialize)]
pub struct Unreadable {
    /// `None` stands for the whole cluster.
    pub namespace: Option<String>,
    pub error: String,
}

impl CustomResources {
    pub(super) async fn read(api: &Api, crd: &Snapshot) -> Self {
        let (api, spec) = (&api.with_timeout(LIST_TIME), &crd.content()["spec"]);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut served: Vec<_> =
            spec["versions"].as_array().into_iter().flatten().filter(|it| it["served"] == true).collect();
        served.sort_by_key(|version| version["storage"] != true);
        let api_version = |version: &Value| format!("{}/{}", text(&spec["group"]), text(&version["name"]));
        let versions =
            served.into_iter().map(|version| Collection::new(&api_version(version), &text(&spec["names"]["plural"])));
        let versions: &Vec<_> = &versions.collect();

        let whole = read_in(api, versions, None).await;
        // Nothing can be listed past an object whose version is no longer served, so the namespaces are tried one by one.
        let namespaces = match &whole.1 {
            Some(error) if spec["scope"] == "Namespaced" && !error.is_forbidden() => {
                api.list::<Plain>(&Collection::namespaces(), None).await.ok()
            }
            _ => None,
        };
        let Some(namespaces) = namespaces else { return Self::of(vec![(None, whole)]) };
        let reads = namespaces.into_iter().map(async |Plain { metadata }| {
            let read = read_in(api, versions, Some(&metadata.name)).await;
            (Some(metadata.name), read)
        });
        Self::of(futures::stream::iter(reads).buffered(CONCURRENCY).collect().await)
    }

    fn of(reads: Vec<(Option<String>, Read)>) -> Self {
        let mut all = Self::default();
        for (namespace, (items, error)) in reads {
            all.items.extend(items);
            all.unreadable.extend(error.map(|error| Unreadable { namespace, error: error.to_string() }));
        }
        all
    }
}

/// The objects that could be read, and an error if there are others.
type Read = (Vec<Value>, Option<Error>);

async fn read_in(api: &Api, versions: &[Collection], namespace: Option<&str>) -> Read {
    let within = |all: &Collection| namespace.map_or(all.clone(), |namespace| all.clone().within(namespace));
    let mut found = Vec::new();
    let listed = api.pages_in_any_version(versions.iter().map(within), |object| found.push(object)).await;
    (found, listed.err())
}

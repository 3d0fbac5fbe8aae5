//! Saving a CRD's objects before its conversion is dropped, after which a write prunes their fields.

use std::collections::VecDeque;
use std::time::Duration;

use futures::StreamExt;
use kube::api::ListParams;
use serde::Serialize;
use serde_json::Value;

use super::Snapshot;
use crate::cluster::{Api, Collection, Error, Page, Plain};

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
            Some(error) if spec["scope"] == "Namespaced" && error.code() != Some(403) => {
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

/// A list fails at the first object that is stored in another version. A `continue` token only names a place in etcd,
/// so it works in every version, and pages of one can each be read in the version that needs no conversion.
async fn read_in(api: &Api, versions: &[Collection], namespace: Option<&str>) -> Read {
    let within = |all: &Collection| namespace.map_or(all.clone(), |namespace| all.clone().within(namespace));
    let mut versions: VecDeque<_> = versions.iter().map(within).collect();
    let (mut found, mut params) =
        (Vec::new(), ListParams::default().limit(versions.front().map_or(1, Collection::page_size)));
    loop {
        match page_in_any(api, &mut versions, &params).await {
            Ok(page) => {
                params.continue_token = page.continue_token();
                found.extend(page.items);
                if params.continue_token.is_none() {
                    return (found, None);
                }
            }
            Err(error) if params.limit == Some(1) => return (found, Some(error)),
            Err(_) => params = params.limit(1),
        }
    }
}

/// Leaves the version that worked in front, since the next page is likely to be in it too.
async fn page_in_any(
    api: &Api,
    versions: &mut VecDeque<Collection>,
    params: &ListParams,
) -> Result<Page<Value>, Error> {
    let mut failure = Error::Failed("no version is served".into());
    for _ in 0..versions.len() {
        match api.send(versions[0].requests().list(params)?).await {
            Ok(page) => return Ok(page),
            Err(error) => failure = error,
        }
        versions.rotate_left(1);
    }
    Err(failure)
}

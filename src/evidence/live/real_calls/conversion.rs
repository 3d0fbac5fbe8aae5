//! A read that makes the API server call a CRD's conversion webhook.

use futures::future::join_all;
use kube::api::{GetParams, ListParams};
use serde::de::IgnoredAny;

use super::Attempt;
use crate::cluster::{Api, Collection, Error, Page, Plain};
use crate::judge::{CustomResource, FailedCall, RealCall, text};

/// A list may come from the API server's cache, which holds objects that were converted long ago. So the list only
/// finds an object, and that is then read in two versions, of which at most one is the one that it is stored in.
pub async fn read(api: &Api, defined: &CustomResource, is_from_a_backup: bool) -> Attempt {
    let mut versions = Vec::from_iter(&defined.served_versions);
    versions.sort_by_key(|version| defined.stored_version.as_ref() != Some(version));
    let [usual, other, ..] = versions[..] else { return Err("it serves only one version".into()) };
    let collection = |version: &str| Collection::new(&format!("{}/{version}", defined.group), &defined.plural);
    let plural = text::name(&defined.plural);

    let list = async { api.send(collection(usual).requests().list_metadata(&ListParams::default().limit(1))?).await };
    let page: Page<Plain> = match list.await {
        Ok(page) => page,
        Err(error) => return shown(&format!("listing its {plural}"), &error),
    };
    let Plain { metadata } = page.items.first().ok_or("it has no object to convert")?;
    let get = async |version: &String| {
        let all = collection(version);
        let from = if metadata.namespace.is_empty() { all } else { all.within(&metadata.namespace) };
        let read = async {
            api.send::<IgnoredAny>(from.requests().get_metadata(&metadata.name, &GetParams::default())?).await
        };
        let request = format!("reading one of its {plural} in version {}", text::name(version));
        read.await.err().map(|error| match error {
            Error::Timeout(limit) => {
                Ok(RealCall::Failed(FailedCall::new(&request, &format!("no answer within {limit:?}"))))
            }
            error => shown(&request, &error),
        })
    };
    match join_all([usual, other].map(get)).await.into_iter().flatten().next() {
        Some(failed) => failed,
        None if is_from_a_backup => Ok(RealCall::Unclear("the CRD does not have this conversion now".into())),
        None => Ok(RealCall::Answered),
    }
}

fn shown(request: &str, error: &Error) -> Attempt {
    let message = error.to_string();
    match message.split_once("conversion webhook for ") {
        Some((_, rest)) => {
            let error = rest.split_once(" failed: ").map_or(rest, |(_, error)| error);
            Ok(RealCall::Failed(FailedCall::new(request, error)))
        }
        None if matches!(error, Error::Timeout(_)) || error.code() == Some(504) => {
            Ok(RealCall::Stalled(format!("{request} timed out, as it does if the conversion hangs")))
        }
        None if error.is_forbidden() => Err("a real call needs `list` and `get` on its custom resources".into()),
        None => Err(format!("{request} failed ({message})")),
    }
}

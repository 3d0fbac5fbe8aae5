//! Making a controller try again at once.

use std::time::Duration;

use futures::StreamExt;
use kube::api::Patch;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Event, Recovery};
use crate::cluster::{Api, Collection, Error, Writing};
use crate::evidence::live::controller_collection;
use crate::judge::{RETRY_ANNOTATION, WorkloadName};
use crate::repair::Author;

/// A try can come before the API server has seen the repair, so it is repeated, but not more often than this.
const LEAST_GAP: Duration = Duration::from_secs(1);
const AT_ONCE: usize = 8;

impl Recovery<'_> {
    /// An object that cannot be written is reported once, and then left alone.
    pub(super) async fn retry(&mut self, mut objects: Vec<WorkloadName>) {
        objects.retain(|it| self.retried.get(it).is_none_or(|last| last.is_some_and(|at| at.elapsed() >= LEAST_GAP)));
        let api = self.api;
        let writes = objects.into_iter().map(async |object| (touch(api, &object).await, object));
        for (written, object) in futures::stream::iter(writes).buffered(AT_ONCE).collect::<Vec<_>>().await {
            // The API server may not have seen the condition yet, which spares this write too.
            let failure = written.err().filter(|it| !it.is_not_found() && !it.may_come_from_a_webhook());
            if let Some(error) = &failure {
                (self.tell)(Event::NotRetried(format!("cannot patch {object}: {error}")));
            }
            self.retried.insert(object, failure.is_none().then(Instant::now));
        }
    }
}

/// Any write to its object ends a controller's back-off. An annotation outside the pod template restarts no pod.
async fn touch(api: &Api, WorkloadName { kind, namespace, name }: &WorkloadName) -> Result<(), Error> {
    let of_service = || (kind == "Service").then(|| Collection::services().within(namespace));
    let Some(collection) = controller_collection(kind, Some(namespace)).or_else(of_service) else { return Ok(()) };
    for value in [json!(api.now()), Value::Null] {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {RETRY_ANNOTATION: value}}}));
        api.patch::<IgnoredAny>(
            &collection,
            name,
            &patch,
            Writing { manager: Author::Fix.field_manager(), dry_run: false },
        )
        .await?;
    }
    Ok(())
}

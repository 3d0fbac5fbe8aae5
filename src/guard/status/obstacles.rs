//! Which of other products' webhooks holds up undangle's own writes.

use std::time::{Duration, Instant};

use futures::future::join_all;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::cluster::{Api, Collection, Error, Reply, nullable};
use crate::evidence::objects::{Labelled, ReferrerObject, ScopesObject};
use crate::guard::Install;
use crate::guard::index::Shard;
use crate::judge::checks::unreachable::Answer;
use crate::judge::{Kind, Match, Operation, Reference, Request, Subject};

/// A backend that takes longer to answer a GET counts as hanging.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

struct Suspect {
    subject: Subject,
    timeout: Duration,
    /// `None` for a `url`.
    reference: Option<Reference>,
}

#[derive(Deserialize)]
struct Timeouts {
    #[serde(default, deserialize_with = "nullable")]
    webhooks: Vec<Timeout>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Timeout {
    name: String,
    timeout_seconds: u64,
}

/// The webhooks that intercept writes to the index or the Lease, or the canary, less those that are shown not to be the cause.
pub async fn find(api: &Api, install: &Install, shard: Option<&Shard>) -> Result<Vec<Subject>, Error> {
    let mut suspects = intercepting(api, install).await?;
    if suspects.len() > 1 {
        let began = Instant::now();
        if let Some(shard) = shard {
            shard.try_write(api).await.ok();
        }
        let delay = began.elapsed();
        // A probe passes through admission too, and may be held up just as long.
        let api = api.with_timeout(delay + PROBE_TIMEOUT);
        let answers = async |suspect: &Suspect| {
            let Some(to) = &suspect.reference else { return false };
            let reply = api.probe_service(&to.backend, to.path.as_deref()).await;
            matches!(reply, Ok(Reply::Backend(Answer::Given | Answer::NotFound)))
        };
        let mut answered = join_all(suspects.iter().map(answers)).await.into_iter();
        narrow(&mut suspects, |_| answered.next() == Some(false));
        // A webhook that hangs holds a write for the whole of its timeout.
        narrow(&mut suspects, |suspect| suspect.timeout <= delay);
    }
    Ok(suspects.into_iter().map(|suspect| suspect.subject).collect())
}

/// Keeps those that pass the test, unless none does.
fn narrow(suspects: &mut Vec<Suspect>, test: impl FnMut(&Suspect) -> bool) {
    let (kept, others): (Vec<_>, Vec<_>) = suspects.drain(..).partition(test);
    *suspects = if kept.is_empty() { others } else { kept };
}

async fn intercepting(api: &Api, install: &Install) -> Result<Vec<Suspect>, Error> {
    let namespace: Option<Labelled> = api.get(&Collection::namespaces(), &install.namespace).await.unwrap_or_default();
    let lease = Request {
        namespace: Some(&install.namespace),
        namespace_labels: namespace.as_ref().map(|namespace| &namespace.metadata.labels),
        labels: Some(&Default::default()),
        ..Request::new(Operation::Update, "coordination.k8s.io", "leases")
    };
    let canary = Request { labels: None, group: "", resource: "services", ..lease };
    let labels = Shard::own_labels(install);
    let index = Request { labels: Some(&labels), ..Request::new(Operation::Update, "undangle.dev", "backendindexes") };
    let mut suspects = Vec::new();
    for kind in [Kind::Mutating, Kind::Validating] {
        for raw in api.list::<Box<RawValue>>(&Collection::of(kind), None).await? {
            let referrer = serde_json::from_str::<ReferrerObject>(raw.get())?.referrer(kind);
            if kind == Kind::Validating && [&install.name, &install.fence()].contains(&&referrer.name) {
                continue;
            }
            let scopes = serde_json::from_str::<ScopesObject>(raw.get())?.scopes();
            for Timeout { name, timeout_seconds } in serde_json::from_str::<Timeouts>(raw.get())?.webhooks {
                if scopes
                    .get(&name)
                    .is_some_and(|scope| [index, lease, canary].iter().any(|own| scope.matches(own) != Match::No))
                {
                    let (reference, timeout) =
                        (referrer.reference(Some(&name)).cloned(), Duration::from_secs(timeout_seconds));
                    let subject = Subject { kind, name: referrer.name.clone(), webhook: Some(name) };
                    suspects.push(Suspect { subject, timeout, reference });
                }
            }
        }
    }
    Ok(suspects)
}

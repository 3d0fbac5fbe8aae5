//! Which of other products' webhooks holds up undangle's own writes.

use std::time::{Duration, Instant};

use futures::future::join_all;

use crate::cluster::{Api, Error, ProbeKind};
use crate::evidence::live::Loader;
use crate::guard::Install;
use crate::guard::index::Shard;
use crate::judge::{Kind, Match, Operation, Reference, Request, Subject};

/// A backend that takes longer to answer a GET counts as hanging.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

struct Suspect {
    subject: Subject,
    timeout: Duration,
    /// `None` for a `url`.
    reference: Option<Reference>,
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
            let reply = api.probe_backend(&to.backend, None, to.path.as_deref(), ProbeKind::Webhook).await;
            reply.is_ok_and(|reply| reply.reached_the_pod())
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
    let mut loader = Loader::default();
    loader.read_namespace_labels(api, [install.namespace.clone()].into()).await;
    let lease = Request {
        namespace: Some(&install.namespace),
        namespace_labels: loader.evidence.namespace_labels.get(&install.namespace),
        labels: Some(&Default::default()),
        ..Request::new(Operation::Update, "coordination.k8s.io", "leases")
    };
    let canary = Request { labels: None, group: "", resource: "services", ..lease };
    let labels = Shard::own_labels(install);
    let index = Request { labels: Some(&labels), ..Request::new(Operation::Update, "undangle.dev", "backendindexes") };
    let mut suspects = Vec::new();
    for kind in [Kind::Mutating, Kind::Validating] {
        for referrer in api.referrers(kind).await? {
            let is_own = kind == Kind::Validating && install.configurations().contains(&referrer.name);
            for (name, scope) in &referrer.scopes {
                if !is_own && [index, lease, canary].iter().any(|own| scope.matches(own) != Match::No) {
                    let subject = Subject { kind, name: referrer.name.clone(), webhook: Some(name.clone()) };
                    suspects.push(Suspect {
                        subject,
                        timeout: scope.timeout,
                        reference: referrer.reference(Some(name)).filter(|it| it.url.is_none()).cloned(),
                    });
                }
            }
        }
    }
    Ok(suspects)
}

//! Which of other products' webhooks holds up undangle's own writes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::bail;

use crate::cluster::Api;
use crate::diagnose::Examination;
use crate::evidence::live::{Gathering, Loader};
use crate::guard::Install;
use crate::guard::index::Shard;
use crate::judge::{Finding, Kind, Match, Operation, Request, Subject};

/// A backend that takes longer to answer counts as hanging.
const CALL_TIME: Duration = Duration::from_secs(2);

/// Each webhook with its `timeoutSeconds`.
type Suspects = BTreeMap<Subject, Duration>;

/// The webhooks that intercept writes to the index or the Lease, or the canary, less those that are shown not to be the
/// cause.
pub async fn find(api: &Api, install: &Install, shard: Option<&Shard>) -> anyhow::Result<Vec<Subject>> {
    let mut loader = Loader::of_configurations(api).await;
    if let Some(read) = loader.failed.first() {
        bail!("{}", read.error);
    }
    loader.read_namespace_labels(api, [install.namespace.clone()].into()).await;
    let mut suspects = intercepting(&loader, install);
    if suspects.len() > 1 {
        let began = Instant::now();
        if let Some(shard) = shard {
            shard.try_write(api).await.ok();
        }
        let delay = began.elapsed();
        loader.narrow_to(&suspects.keys().cloned().collect(), &BTreeSet::new());
        // A probe passes through admission too, and may be held up just as long.
        let wanted = Gathering { longest_call: delay + CALL_TIME, overrides_annotation: true, ..Gathering::default() };
        let diagnoses = Examination::of(api, loader, &wanted).await.diagnoses;
        let diagnosis = |subject: &Subject| diagnoses.iter().find(|diagnosis| diagnosis.subject == *subject);
        narrow(&mut suspects, |it, _| diagnosis(it).and_then(|it| it.root_cause()).is_some_and(Finding::does_harm));
        // A webhook that hangs holds a write for the whole of its timeout.
        narrow(&mut suspects, |_, timeout| timeout <= delay);
    }
    Ok(suspects.into_keys().collect())
}

/// Keeps those that pass the test, unless none does.
fn narrow(suspects: &mut Suspects, test: impl Fn(&Subject, Duration) -> bool) {
    if suspects.iter().any(|(subject, timeout)| test(subject, *timeout)) {
        suspects.retain(|subject, timeout| test(subject, *timeout));
    }
}

fn intercepting(Loader { evidence, .. }: &Loader, install: &Install) -> Suspects {
    let lease = Request {
        namespace: Some(&install.namespace),
        namespace_labels: evidence.namespace_labels.get(&install.namespace),
        labels: Some(&Default::default()),
        ..Request::new(Operation::Update, "coordination.k8s.io", "leases")
    };
    let canary = Request { labels: None, group: "", resource: "services", ..lease };
    let labels = Shard::own_labels(install);
    let index = Request { labels: Some(&labels), ..Request::new(Operation::Update, "undangle.dev", "backendindexes") };
    let suspects = evidence.references().filter_map(|(referrer, reference)| {
        let is_own = referrer.kind == Kind::Validating && install.configurations().contains(&referrer.name);
        let scope = referrer.scope(reference).filter(|_| !is_own)?;
        let intercepts = [index, lease, canary].iter().any(|own| scope.matches(own) != Match::No);
        intercepts.then(|| (referrer.subject(reference), scope.timeout))
    });
    suspects.collect()
}

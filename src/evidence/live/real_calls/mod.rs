//! Requests that make the API server call a backend for real, and that change nothing.

mod conversion;
mod dry_run;
mod made_up;
mod model;

use std::collections::HashSet;

use self::dry_run::DryRuns;
use self::model::Model;
use super::calls::{Progress, SLOW};
use super::probes::PROBE_TIME;
use super::{Gathering, Loader};
use crate::cluster::Api;
use crate::judge::{Check, Failure, Kind, Match, RealCall, Reference, Referrer, Scope, Subject, Trust, bundle};

/// The requests that reached the API server's admission or conversion.
#[derive(Default)]
pub(super) struct Sent {
    /// The references for which one was made.
    pub subjects: HashSet<Subject>,
    made_up: Vec<Model>,
}

impl Sent {
    /// How many of the made-up objects a webhook may have been called for.
    pub fn made_up_objects_for(&self, scope: &Scope) -> u64 {
        self.made_up.iter().filter(|model| scope.matches(&model.request()) != Match::No).count() as u64
    }
}

/// The result of a request that was made, or the reason why none was.
type Attempt = Result<RealCall, String>;

impl Loader {
    /// An APIService needs none: its probe is a real call.
    pub(super) async fn make_real_calls(
        &self,
        api: &Api,
        references: &[(&Referrer, &Reference)],
        wanted: &Gathering<'_>,
        progress: &Progress<'_>,
    ) -> (Vec<(Subject, RealCall)>, Sent) {
        let is_wanted = |(referrer, reference): &&(&Referrer, &Reference)| {
            let is_ignored = referrer.ignore.covers(Check::CallsFailing) && !wanted.overrides_annotation;
            // undangle tests its own webhooks itself, and `status` shows the result.
            referrer.kind != Kind::ApiService && !is_ignored && !reference.is_undangles_own() && has_a_bundle(reference)
        };
        let dry_runs = DryRuns::new(self, api.with_timeout(wanted.longest_call));
        let reads = api.with_timeout(wanted.longest_call.min(PROBE_TIME));
        let call = async |referrer: &Referrer, reference: &Reference| match &referrer.defines {
            Some(defined) => conversion::read(&reads, defined, self.is_from_a_backup).await,
            None => dry_runs.test(referrer, reference).await,
        };
        let attempts = progress.each(references.iter().filter(is_wanted).collect(), async |(referrer, reference)| {
            let first = call(referrer, reference).await;
            if !may_be_a_late_cache(&first) {
                return first;
            }
            tokio::time::sleep(SLOW).await;
            call(referrer, reference).await
        });

        let (mut results, mut subjects) = (Vec::new(), HashSet::new());
        for ((referrer, reference), attempt) in attempts.await {
            if attempt.is_ok() {
                subjects.insert(referrer.subject(reference));
            }
            results.push((referrer.subject(reference), attempt.unwrap_or_else(RealCall::Unclear)));
        }
        (results, Sent { subjects, made_up: dry_runs.into_made_up_objects() })
    }
}

/// Without one the call is sure to fail, and would only add to the API server's counts. A `url` needs none.
fn has_a_bundle(reference: &Reference) -> bool {
    match &reference.trust {
        _ if reference.url.is_some() || reference.backend.is_api_server() => true,
        Trust::Bundle(encoded) => bundle::certificates(encoded).is_ok(),
        Trust::Empty => false,
        Trust::Unchecked => true,
    }
}

/// The API server may not have seen yet what undangle has just read: a new endpoint, or a new `caBundle`.
fn may_be_a_late_cache(attempt: &Attempt) -> bool {
    matches!(attempt, Ok(RealCall::Failed(call)) if matches!(call.failure(), Failure::NotReady | Failure::Refused | Failure::Certificate))
}

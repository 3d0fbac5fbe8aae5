//! Judges a write to a Service, a workload or a pod that a reference needs.

use std::collections::BTreeSet;

use super::backend_request::BackendRequest;
use super::gate::{Gate, REFERRERS_CONFIRMED, SHORT_TIMEOUT, confirmed};
use crate::evidence::cache::{Cached, WriteEvidence};
use crate::judge::checks::breaks_reference::{self, needs_its_backend};
use crate::judge::checks::service_in_use::is_clean_up;
use crate::judge::*;

/// Of the Services that select one workload, so many are judged.
const SERVICES: usize = 8;

impl Gate {
    pub(super) async fn backend_change(&self, request: &BackendRequest, write: Write<'_>) -> Vec<Verdict> {
        let mut known = self.backends.concerned_by(&request.namespace, &request.write);
        known.truncate(SERVICES);
        let mut cached = self.referrers_of(&Vec::from_iter(known.iter().map(|it| &it.name)), &request.uid);
        if cached.is_empty() || !self.is_on(Check::BreaksReference) || is_clean_up(write.user) {
            return Vec::new();
        }
        // Only a webhook can keep a backend from coming back, and only the live read has its rules.
        cached.sort_by_key(|cached| !cached.referrer.kind.has_webhooks());
        let (first, rest) = cached.split_at(REFERRERS_CONFIRMED.min(cached.len()));
        let read = WriteEvidence::read(&self.api, &known, first, &request.namespace, &request.write);
        let live = self.confirm(known.len() + first.len(), SHORT_TIMEOUT, read).await;
        let WriteEvidence { serving, evidence } = match &live {
            Some((facts, _)) => facts.clone().with_cached(rest),
            None => WriteEvidence::new(known).with_cached(&cached),
        };
        // If all that were read are gone, an uninstall is under way, and the cache is likely behind on the others too.
        let live = live.filter(|(facts, _)| !facts.evidence.referrers.is_empty());

        let ports: BTreeSet<_> = evidence.references().map(|(_, reference)| reference.backend.port).collect();
        let losses = serving.iter().flat_map(|it| {
            ports.iter().filter_map(|port| what_if::loss(it, *port, std::slice::from_ref(&request.write)))
        });
        let losses = Vec::from_iter(losses.map(|(loss, _)| loss));
        let write = confirmed(write, &live);
        let must_be_admitted =
            matches!(request.write, BackendWrite::Eviction { .. }) || is_cluster_controller(write.user);
        let mut verdicts = Vec::new();
        for referrer in &evidence.referrers {
            let own = cached.iter().find(|it| (it.referrer.kind, &it.referrer.name) == (referrer.kind, &referrer.name));
            let installer = own.and_then(|own| own.meta.installed_by(|_| false));
            let in_release = installer.is_some() && installer == request.release && !is_manual_edit(write.manager);
            for loss in &losses {
                // No later step of a release brings back pods that their own webhook keeps from starting.
                let is_stuck = matches!(request.write, BackendWrite::Workload { .. }) && loss.is_permanent(&evidence);
                let (within_release, must_be_admitted) = (in_release && !is_stuck, must_be_admitted || in_release);
                let write = Write { within_release, must_be_admitted, ..write };
                let findings = breaks_reference::check(referrer, loss, &evidence).into_iter();
                verdicts.extend(findings.filter_map(|found| self.rules.verdict(found, referrer, &write, &evidence)));
            }
        }
        Verdict::widest_first(verdicts)
    }

    /// The garbage collector takes along what the object with the `deleted_uid` owns.
    fn referrers_of(&self, services: &[&ServiceName], deleted_uid: &Option<String>) -> Vec<Cached> {
        let is_concerned = |Cached { referrer, meta }: &&Cached| {
            let needs = |it: &Reference| services.contains(&&it.backend.service) && needs_its_backend(referrer, it);
            referrer.references.iter().any(needs)
                && meta.owner_references.iter().all(|owner| Some(&owner.uid) != deleted_uid.as_ref())
        };
        self.cache.view().referrers().filter(is_concerned).cloned().collect()
    }
}

//! The gate's part in a new Service, port or namespace. It never rejects one.

use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use tokio::time::timeout;

use super::Gate;
use super::gate::SHORT_TIMEOUT;
use super::request::RequestSubject;
use crate::cluster::Meta;
use crate::evidence::objects::ServiceObject;
use crate::guard::index::PreRegistration;
use crate::judge::{Check, Kind, NearMisses, Verdict, checks};

/// An installer sends its Services within this time of its CRDs and early hooks.
const INSTALL_TIME: SignedDuration = SignedDuration::from_mins(1);
/// Each takes a live read.
const MAX_NEAR_MISSES: usize = 4;

impl Gate {
    /// The references to a missing Service that may mean the one that is being created.
    pub(super) async fn near_misses(&self, created: &ServiceObject) -> Vec<Verdict> {
        let (name, service, now) = (created.name(), created.service(), Timestamp::now());
        let mut verdicts = Vec::new();
        {
            let view = self.cache.view();
            for referrer in
                view.referrers().map(|cached| &cached.referrer).filter(|h| !h.ignore.covers(Check::ServiceMissing))
            {
                let comes_first = referrer.kind == Kind::Crd || referrer.installation.is_early_hook;
                let is_on_its_way =
                    comes_first && referrer.written.is_some_and(|at| now.duration_since(at) < INSTALL_TIME);
                let meant = referrer.references.iter().filter(|reference| {
                    view.uid(&reference.backend.service.key()).is_none()
                        && NearMisses::is_meant(&reference.backend, &name, &service, is_on_its_way)
                });
                let findings =
                    meant.filter_map(|reference| checks::resolve(referrer, reference, &view.evidence(referrer)));
                verdicts.extend(findings.filter_map(|found| self.rules.near_miss(found, referrer, &name)));
            }
        }
        let mut verdicts = Verdict::grouped(verdicts);
        verdicts.truncate(MAX_NEAR_MISSES);
        let is_expected = || {
            let view = self.cache.view();
            view.referrers()
                .flat_map(|cached| &cached.referrer.references)
                .any(|reference| reference.backend.service == name)
        };
        if verdicts.is_empty() || is_expected() {
            return Vec::new();
        }
        let reads = verdicts.iter().map(|verdict| self.api.service_object(&verdict.finding.backend.service));
        let (found, exemptions) =
            self.confirm(verdicts.len(), SHORT_TIMEOUT, try_join_all(reads)).await.unwrap_or_default();
        let still_missing = verdicts.into_iter().zip(found).filter(|(_, found)| found.is_none());
        let mut verdicts: Vec<_> = still_missing.map(|(verdict, _)| verdict).collect();
        verdicts.retain(|verdict| !self.rules.exempts(&verdict.finding.backend.service, &exemptions, now));
        verdicts
    }

    pub(super) async fn pre_register(&self, subject: &RequestSubject) {
        let Some(index_writer) = &self.index_writer else { return };
        let work = async {
            let registration = match subject {
                RequestSubject::Service { new, old } => self.service_entry(new, old.as_deref()).await,
                RequestSubject::Namespace(meta) => self.namespace_entry(meta).await,
                _ => None,
            };
            if let Some(registration) = registration {
                index_writer.pre_register(registration).await;
            }
        };
        // The leader's watch will publish it, only later.
        timeout(SHORT_TIMEOUT, work).await.ok();
    }

    /// What exists is not pre-registered, or a creation that is bound to fail would make a dead Service look new.
    async fn service_entry(&self, new: &ServiceObject, old: Option<&ServiceObject>) -> Option<PreRegistration> {
        let name = new.name();
        let known = old.is_some() || self.cache.view().uid(&name.key()).is_some();
        let live = if known { self.live(1, SHORT_TIMEOUT / 3, self.api.service_object(&name)).await } else { None };
        let before = match (&live, old) {
            (Some(Some(_)), None) | (Some(None), Some(_)) => return None,
            (Some(live), _) => live.as_ref(),
            (None, old) => old,
        };
        PreRegistration::service(
            &new.metadata,
            new.service(),
            before.map(ServiceObject::service).as_ref(),
            Timestamp::now(),
        )
    }

    async fn namespace_entry(&self, meta: &Meta) -> Option<PreRegistration> {
        let known = self.cache.view().namespace_created(&meta.name).is_some();
        let exists = known
            && matches!(self.live(1, SHORT_TIMEOUT / 3, self.api.namespace_created(&meta.name)).await, Some(Some(_)));
        PreRegistration::namespace(meta, Timestamp::now()).filter(|_| !exists)
    }
}

//! Judges a write. The cache only raises suspicions: what is reported has been read live, or says that it has not.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join, join_all, try_join_all};
use jiff::Timestamp;
use tokio::time::timeout;

use super::notices::ShownNotices;
use super::request::RequestSubject;
use super::{AdmissionRequest, Decision, ServingPodsCache};
use crate::cluster::{Api, Error};
use crate::evidence::cache::{Cache, Cached, Created};
use crate::evidence::live;
use crate::guard::index::IndexWriter;
use crate::guard::{Budget, Install};
use crate::judge::checks::service_in_use::{self, Deletion};
use crate::judge::checks::{self, conversion_broken};
use crate::judge::*;

/// The API server waits 2 s for referring objects and the fence, and 1 s for Services and namespaces.
const TIMEOUT: Duration = Duration::from_millis(1500);
pub(super) const SHORT_TIMEOUT: Duration = Duration::from_millis(850);
/// Of the referring objects that a deletion leaves behind, so many are read live. The rest only add to the count.
pub(super) const REFERRERS_CONFIRMED: usize = 4;

pub struct Gate {
    pub rules: Rules,
    pub api: Api,
    pub cache: Arc<Cache>,
    pub backends: Arc<ServingPodsCache>,
    pub budget: Budget,
    /// None without the policy gate.
    pub index_writer: Option<IndexWriter>,
    /// Where the exemptions of `undangle allow` are. None without any gate.
    pub install: Option<Install>,
    pub shown_notices: ShownNotices,
}

impl Gate {
    /// What may wait for the API server is boxed. Those futures are large, and every review would allocate and copy them.
    pub async fn decide(&self, request: &AdmissionRequest) -> Decision {
        let AdmissionRequest { user, manager, dry_run, subject, .. } = request;
        let write = Write { user, manager, dry_run: *dry_run, ..Write::new(Origin::Admission, Timestamp::now()) };
        let mut verdicts = match subject {
            RequestSubject::Canary => return Decision::Canary,
            RequestSubject::Backend(change) => {
                return Decision::Verdicts(Box::pin(self.backend_change(change, write)).await);
            }
            RequestSubject::Referrer { referrer, before, by_velero } => {
                let (creates, before) = (before.is_none(), before.as_deref());
                let write = Write { creates, before, by_velero: *by_velero, ..write };
                let (dangling, bundles) =
                    tokio::join!(self.referrer(referrer, write, |_| ()), self.bundle_change(referrer, write));
                [dangling, bundles].concat()
            }
            RequestSubject::CustomResource { crd, by_velero } => {
                Box::pin(self.custom_resource(crd, Write { by_velero: *by_velero, ..write })).await
            }
            RequestSubject::Deletion { deletion, uid, release } => {
                Box::pin(self.deletion(deletion, uid, Write { deletes_from: release.as_ref(), ..write })).await
            }
            _ if *dry_run => Vec::new(),
            RequestSubject::Service { new, old: None } => {
                Box::pin(join(self.near_misses(new), self.pre_register(subject))).await.0
            }
            _ => {
                Box::pin(self.pre_register(subject)).await;
                Vec::new()
            }
        };
        self.shown_notices.hide_repeats(&write, &mut verdicts, &self.cache).await;
        Decision::Verdicts(verdicts)
    }

    /// For a write that a watch shows. By now its Service may exist, though it did not when the write was admitted.
    pub async fn stored_referrer(&self, Cached { referrer, meta }: &Cached, write: Write<'_>) -> Vec<Verdict> {
        let was_missing = async |name: &ServiceName| {
            let cached = self.cache.view().created(&name.key());
            let created = match cached {
                Some(created) => Some(created),
                None => self.live(1, TIMEOUT, self.api.service_object(name)).await?.map(|it| Created::of(&it.metadata)),
            };
            Some(created.is_none_or(|created| created.is_after(meta)))
        };
        let names: BTreeSet<_> = referrer.references.iter().map(|reference| &reference.backend.service).collect();
        let answers = join_all(names.iter().map(|name| was_missing(name))).await;
        let missing = Vec::from_iter(names.into_iter().zip(answers).filter(|it| it.1 == Some(true)).map(|it| it.0));
        let dangling =
            self.referrer(referrer, write, |evidence| self.cache.view().forget(evidence, &missing, meta)).await;
        [dangling, self.bundle_change(referrer, write).await].concat()
    }

    async fn referrer(&self, referrer: &Referrer, write: Write<'_>, adjust: impl Fn(&mut Evidence)) -> Vec<Verdict> {
        let Some((mut evidence, services)) = self.suspected_services(referrer, write.before, &adjust) else {
            return Vec::new();
        };
        let live = self.refresh(&mut evidence, &services, TIMEOUT).await;
        adjust(&mut evidence);
        let write = confirmed(write, &live);
        self.verdicts(
            checks::dangling(referrer, &evidence).into_iter().map(|found| (referrer, found)),
            write,
            &evidence,
        )
    }

    /// The Services to read live because the cache shows a fault, and what the cache shows.
    fn suspected_services(
        &self,
        referrer: &Referrer,
        before: Option<&Referrer>,
        adjust: impl Fn(&mut Evidence),
    ) -> Option<(Box<Evidence>, BTreeSet<ServiceName>)> {
        let mut evidence = self.cache.view().evidence_of(before.into_iter().chain([referrer]));
        adjust(&mut evidence);
        let mut services = BTreeSet::new();
        for found in checks::dangling(referrer, &evidence).into_iter().filter(|found| self.is_on(found.check)) {
            let old = before.and_then(|before| before.reference(found.subject.webhook.as_deref()));
            services.extend(old.map(|old| old.backend.service.clone()));
            services.insert(found.backend.service);
        }
        (!services.is_empty()).then(|| (Box::new(evidence), services))
    }

    async fn custom_resource(&self, crd: &str, write: Write<'_>) -> Vec<Verdict> {
        let suspected = {
            let view = self.cache.view();
            let crd = view.referrer(Kind::Crd, crd).filter(|_| self.is_on(Check::ConversionBroken));
            crd.and_then(|crd| conversion_broken::check(crd, &view.evidence(crd)).map(|found| (crd.clone(), found)))
        };
        let Some(suspected) = suspected else {
            return Vec::new();
        };
        // The repair may have been to the CRD as well as to the Service.
        let check = async {
            let mut evidence = Evidence::default();
            let service = [suspected.1.backend.service.clone()].into();
            let (crd, ()) =
                tokio::try_join!(self.api.referrer(Kind::Crd, crd), live::refresh(&self.api, &mut evidence, &service))?;
            Ok(crd.and_then(|crd| conversion_broken::check(&crd, &evidence).map(|found| (crd, found))))
        };
        let live = self.confirm(1, TIMEOUT, check).await;
        let found = live.as_ref().map_or(Some(&suspected), |(found, _)| found.as_ref());
        self.verdicts(found.map(|(crd, found)| (crd, found.clone())), confirmed(write, &live), &Evidence::default())
    }

    async fn deletion(&self, deletion: &Deletion, uid: &str, write: Write<'_>) -> Vec<Verdict> {
        if !self.is_on(Check::ServiceInUse) || service_in_use::is_clean_up(write.user) {
            return Vec::new();
        }
        let evidence = match deletion {
            Deletion::Namespace(name) => self.cache.view().namespace_evidence(name),
            Deletion::Service(_) => Evidence::default(),
        };
        let findings = |referrer: &Referrer| service_in_use::check(referrer, deletion, &evidence);
        let blocks_the_deletion = |of: &Referrer| {
            let blocks = |it: &Reference| {
                deletion.takes(&it.backend.service) && service_in_use::blocks_its_namespace(of, it, &evidence)
            };
            matches!(deletion, Deletion::Namespace(_)) && of.references.iter().any(blocks)
        };
        let mut left: Vec<Referrer> = {
            let view = self.cache.view();
            // The garbage collector takes along what the deleted object owns, but only once that is gone.
            let staying = view.referrers().filter(|cached| {
                cached.meta.owner_references.iter().all(|owner| owner.uid != uid)
                    || blocks_the_deletion(&cached.referrer)
            });
            staying.map(|cached| &cached.referrer).filter(|referrer| !findings(referrer).is_empty()).cloned().collect()
        };
        if left.is_empty() {
            return Vec::new();
        }
        left.sort_by_cached_key(|referrer| {
            let findings = findings(referrer);
            (findings.iter().all(|it| it.fails_open), std::cmp::Reverse(findings.iter().map(|it| it.breadth).max()))
        });
        let rest = left.split_off(REFERRERS_CONFIRMED.min(left.len()));
        let reads = left.iter().map(|referrer| self.api.referrer(referrer.kind, &referrer.name));
        let mut live = self.confirm(left.len(), SHORT_TIMEOUT, try_join_all(reads)).await;
        if let Some((referrers, _)) = &mut live {
            left = referrers.drain(..).flatten().filter(|referrer| !findings(referrer).is_empty()).collect();
        }
        let live = live.filter(|_| !left.is_empty());
        let found =
            left.iter().chain(&rest).flat_map(|referrer| findings(referrer).into_iter().map(move |f| (referrer, f)));
        let write = confirmed(write, &live);
        Verdict::widest_first(found.filter_map(|(of, it)| self.rules.verdict(it, of, &write, &Evidence::default())))
    }

    /// Confirms what `evidence` holds of these Services.
    pub(super) async fn refresh(
        &self,
        evidence: &mut Evidence,
        services: &BTreeSet<ServiceName>,
        limit: Duration,
    ) -> Option<((), Vec<Exemption>)> {
        Box::pin(self.confirm(services.len(), limit, live::refresh(&self.api, evidence, services))).await
    }

    /// The live reads that a rejection needs, together with the exemptions as they are now.
    pub(super) async fn confirm<T>(
        &self,
        count: usize,
        limit: Duration,
        read: impl Future<Output = Result<T, Error>>,
    ) -> Option<(T, Vec<Exemption>)> {
        self.live(count, limit, async { tokio::try_join!(read, self.exemptions()) }).await
    }

    async fn exemptions(&self) -> Result<Vec<Exemption>, Error> {
        let Some(install) = &self.install else { return Ok(Vec::new()) };
        Ok(install.stored_exemptions(&self.api).await?.and_then(|stored| stored.read().ok()).unwrap_or_default())
    }

    /// `None` if the budget does not allow that many look-ups, or they fail, or take too long.
    pub(super) async fn live<T>(
        &self,
        count: usize,
        limit: Duration,
        read: impl Future<Output = Result<T, Error>>,
    ) -> Option<T> {
        if !self.budget.spend(count) {
            return None;
        }
        let result = timeout(limit, read).await.unwrap_or(Err(Error::Timeout(limit)));
        result.inspect_err(|error| tracing::warn!(%error, "cannot confirm with a live read")).ok()
    }

    pub(super) fn is_on(&self, check: Check) -> bool {
        self.rules.action(check) != Action::Off
    }

    fn verdicts<'a>(
        &self,
        findings: impl IntoIterator<Item = (&'a Referrer, Finding)>,
        write: Write,
        evidence: &Evidence,
    ) -> Vec<Verdict> {
        let verdict = |(referrer, finding)| self.rules.verdict(finding, referrer, &write, evidence);
        Verdict::grouped(findings.into_iter().filter_map(verdict))
    }
}

pub(super) fn confirmed<'a, T>(write: Write<'a>, live: &'a Option<(T, Vec<Exemption>)>) -> Write<'a> {
    Write { confirmed: live.is_some(), exemptions: live.as_ref().map_or(&[], |(_, exemptions)| exemptions), ..write }
}

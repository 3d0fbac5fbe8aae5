//! Judges a write. The cache only raises suspicions: what is reported has been read live, or says that it has not.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use jiff::Timestamp;
use tokio::time::timeout;

use super::question::Matter;
use super::{Decision, Question};
use crate::cluster::{Api, Budget, Cache, Collection, Error};
use crate::index::{Announcement, Announcer};
use crate::judge::checks::service_in_use::{self, Deletion};
use crate::judge::checks::{self, Clock, conversion_broken};
use crate::judge::{Action, Check, Facts, Finding, Holder, Kind, Rules, ServiceName, Verdict, Write, is_dns_label};
use crate::objects::{Meta, Plain, ServiceObject};

/// The API server waits 2 s for holders and the fence, and 1 s for Services and namespaces.
const PATIENCE: Duration = Duration::from_millis(1500);
const SHORT_PATIENCE: Duration = Duration::from_millis(850);
/// Of the holders that a deletion leaves behind, so many are read live. The rest only add to the count.
const HOLDERS_CONFIRMED: usize = 4;

pub struct Gate {
    pub rules: Rules,
    pub api: Api,
    pub cache: Arc<Cache>,
    pub budget: Budget,
    /// None without the policy gate.
    pub announcer: Option<Announcer>,
}

impl Gate {
    pub async fn decide(&self, question: &Question) -> Decision {
        let write = |by_velero, before| Write {
            user: &question.user,
            manager: &question.manager,
            dry_run: question.dry_run,
            by_velero,
            before,
            confirmed: false,
            at: Timestamp::now(),
        };
        let verdicts = match &question.matter {
            Matter::Canary => return Decision::Canary,
            Matter::Holder { holder, before, by_velero } => {
                self.holder(holder, write(*by_velero, before.as_deref())).await
            }
            Matter::CustomResource { crd, by_velero } => self.custom_resource(crd, write(*by_velero, None)).await,
            Matter::Deletion { deletion, uid } => self.deletion(deletion, uid, write(false, None)).await,
            matter => {
                if !question.dry_run {
                    self.announce(matter).await;
                }
                Vec::new()
            }
        };
        Decision::Verdicts(verdicts)
    }

    pub async fn holder(&self, holder: &Holder, write: Write<'_>) -> Vec<Verdict> {
        let clock = Clock { now: write.at, grace: self.rules.grace };
        let mut facts = self.cache.view().facts(holder);
        let suspected = checks::dangling(holder, &facts, clock).into_iter().filter(|found| self.is_on(found.check));
        let services: BTreeSet<_> = suspected.map(|finding| finding.backend.service).collect();
        if services.is_empty() {
            return Vec::new();
        }
        let confirmed = self.live(services.len(), PATIENCE, self.refresh(&mut facts, &services)).await.is_some();
        self.verdicts(checks::dangling(holder, &facts, clock), Write { confirmed, ..write }, &facts)
    }

    async fn custom_resource(&self, crd: &str, write: Write<'_>) -> Vec<Verdict> {
        let suspected = {
            let view = self.cache.view();
            view.holder(Kind::Crd, crd).and_then(|crd| conversion_broken::check(crd, &view.facts(crd)))
        };
        let Some(suspected) = suspected.filter(|finding| self.is_on(finding.check)) else {
            return Vec::new();
        };
        // The repair may have been to the CRD as well as to the Service.
        let check = async {
            let mut facts = Facts::default();
            let service = &suspected.backend.service;
            let (crd, found) = tokio::try_join!(self.api.holder(Kind::Crd, crd), self.api.service(service))?;
            facts.set_service(service.clone(), found.into());
            Ok(crd.and_then(|crd| conversion_broken::check(&crd, &facts)))
        };
        let live = self.live(1, PATIENCE, check).await;
        let write = Write { confirmed: live.is_some(), ..write };
        self.verdicts(live.unwrap_or(Some(suspected)), write, &Facts::default())
    }

    async fn deletion(&self, deletion: &Deletion, uid: &str, write: Write<'_>) -> Vec<Verdict> {
        if !self.is_on(Check::ServiceInUse) || service_in_use::is_clean_up(write.user) {
            return Vec::new();
        }
        let mut left: Vec<Vec<Finding>> = {
            let view = self.cache.view();
            // The garbage collector takes along what the deleted object owns.
            let staying = view.holders().filter(|held| held.meta.owner_references.iter().all(|owner| owner.uid != uid));
            staying
                .map(|held| service_in_use::check(&held.holder, deletion))
                .filter(|found| !found.is_empty())
                .collect()
        };
        if left.is_empty() {
            return Vec::new();
        }
        left.sort_by_key(|findings| findings.iter().all(|finding| finding.fails_open));
        let rest = left.split_off(HOLDERS_CONFIRMED.min(left.len()));
        let reads = left.iter().map(|findings| self.api.holder(findings[0].subject.kind, &findings[0].subject.name));
        let live = self.live(left.len(), SHORT_PATIENCE, try_join_all(reads)).await;
        let confirmed = live.is_some_and(|holders| {
            left = holders.iter().flatten().map(|holder| service_in_use::check(holder, deletion)).collect();
            left.iter().any(|findings| !findings.is_empty())
        });
        self.verdicts(left.into_iter().chain(rest).flatten(), Write { confirmed, ..write }, &Facts::default())
    }

    async fn announce(&self, matter: &Matter) {
        let Some(announcer) = &self.announcer else { return };
        let work = async {
            let announcement = match matter {
                Matter::Service { new, old } => self.news_of_service(new, old.as_deref()).await,
                Matter::Namespace(meta) => self.news_of_namespace(meta).await,
                _ => None,
            };
            if let Some(announcement) = announcement {
                announcer.announce(announcement).await;
            }
        };
        // The leader's watch will publish it, only later.
        timeout(SHORT_PATIENCE, work).await.ok();
    }

    /// What exists already is not announced, or a creation that is bound to fail would make a dead Service look new.
    async fn news_of_service(&self, new: &ServiceObject, old: Option<&ServiceObject>) -> Option<Announcement> {
        let name = new.name();
        let known = old.is_some() || self.cache.view().uid(&name.key()).is_some();
        let live = if known { self.live(1, SHORT_PATIENCE / 3, self.api.service_object(&name)).await } else { None };
        let before = match (&live, old) {
            (Some(Some(_)), None) | (Some(None), Some(_)) => return None,
            (Some(live), _) => live.as_ref(),
            (None, old) => old,
        };
        Announcement::service(
            &new.metadata,
            new.service(),
            before.map(ServiceObject::service).as_ref(),
            Timestamp::now(),
        )
    }

    async fn news_of_namespace(&self, meta: &Meta) -> Option<Announcement> {
        let known = self.cache.view().namespace_created(&meta.name).is_some();
        let exists = known && matches!(self.live(1, SHORT_PATIENCE / 3, self.created(&meta.name)).await, Some(Some(_)));
        Announcement::namespace(meta, Timestamp::now()).filter(|_| !exists)
    }

    async fn refresh(&self, facts: &mut Facts, services: &BTreeSet<ServiceName>) -> Result<(), Error> {
        let reads = services
            .iter()
            .map(|name| async { tokio::try_join!(self.api.service(name), self.created(&name.namespace)) });
        for (name, (service, created)) in services.iter().zip(try_join_all(reads).await?) {
            facts.set_service(name.clone(), service.into());
            created.into_iter().for_each(|created| facts.set_namespace(name.namespace.clone(), created));
        }
        Ok(())
    }

    async fn created(&self, namespace: &str) -> Result<Option<Timestamp>, Error> {
        if !is_dns_label(namespace) {
            return Ok(None);
        }
        let found: Option<Plain> = self.api.get(&Collection::namespaces(), namespace).await?;
        Ok(found.and_then(|namespace| namespace.metadata.creation_timestamp))
    }

    /// `None` if the budget does not allow that many look-ups, or they fail, or take too long.
    async fn live<T>(
        &self,
        count: usize,
        patience: Duration,
        read: impl Future<Output = Result<T, Error>>,
    ) -> Option<T> {
        if !self.budget.spend(count) {
            return None;
        }
        let result = timeout(patience, read).await.unwrap_or(Err(Error::Timeout(patience)));
        result.inspect_err(|error| tracing::warn!(%error, "cannot confirm with a live read")).ok()
    }

    fn is_on(&self, check: Check) -> bool {
        self.rules.action(check) != Action::Off
    }

    fn verdicts(&self, findings: impl IntoIterator<Item = Finding>, write: Write, facts: &Facts) -> Vec<Verdict> {
        Verdict::grouped(findings.into_iter().filter_map(|f| self.rules.verdict(f, &write, facts)).collect())
    }
}

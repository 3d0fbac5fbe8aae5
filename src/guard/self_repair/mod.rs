//! The loop of self-repair. Every replica runs it, because the outage that it ends may block the Lease too.

mod announce;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::SignedDuration;
use tokio::sync::mpsc;

use self::announce::Announcer;
use crate::cluster::{Api, Error};
use crate::evidence::cache::{Cache, Rewritten, WorkloadCache};
use crate::guard::audit::Events;
use crate::guard::metrics::Metrics;
use crate::guard::{Install, Leadership};
use crate::judge::self_repair::{OrphanCause, Planner, Step};
use crate::judge::{Clock, Evidence, Kind, ReferrerName, SelfRepairChange, SelfRepairKind};
use crate::repair::{StoredBackups, automatic};

const TICK: Duration = Duration::from_secs(1);
/// Workloads change, and waits end, with no signal from the cache.
const RECHECK: Duration = Duration::from_secs(4);
const AFTER_A_FAILURE: Duration = Duration::from_secs(15);
/// One write that another webhook holds up must not hold up the repair of that webhook for long.
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct SelfRepair {
    api: Api,
    install: Install,
    cache: Arc<Cache>,
    leadership: Leadership,
    announcer: Announcer,
    grace: SignedDuration,
    planner: Planner,
    /// When to try again, for each object whose last repair failed.
    failed: BTreeMap<ReferrerName, Instant>,
    left_alone: BTreeSet<ReferrerName>,
    backups_may_be_outdated: bool,
}

pub struct Parts {
    pub api: Api,
    pub install: Install,
    pub cache: Arc<Cache>,
    pub leadership: Leadership,
    pub metrics: Arc<Metrics>,
    pub events: Arc<Events>,
}

impl SelfRepair {
    pub fn new(parts: Parts, kinds: BTreeSet<SelfRepairKind>, grace: SignedDuration) -> Self {
        let Parts { api, install, cache, leadership, metrics, events } = parts;
        Self {
            api: api.with_timeout(TIMEOUT),
            install,
            cache,
            leadership,
            announcer: Announcer::new(metrics, events),
            grace,
            backups_may_be_outdated: kinds.contains(&SelfRepairKind::Orphans),
            planner: Planner::new(kinds),
            failed: BTreeMap::new(),
            left_alone: BTreeSet::new(),
        }
    }

    pub async fn run(mut self, workloads: Arc<WorkloadCache>, mut writes: mpsc::Receiver<Rewritten>) {
        let (mut changes, mut checked, keeps_backups) =
            (self.cache.changes(), Instant::now(), self.backups_may_be_outdated);
        loop {
            tokio::time::sleep(TICK).await;
            if !changes.has_changed().unwrap_or_default() && checked.elapsed() < RECHECK {
                continue;
            }
            changes.mark_unchanged();
            checked = Instant::now();
            let (cache, now) = (self.cache.clone(), self.api.now());
            let (evidence, versions, interrupted) = {
                // While the view is held no write is added, so the planner knows of exactly those that it shows.
                let view = cache.view();
                while let Ok(Rewritten { before, after }) = writes.try_recv() {
                    let [before, after] = [&before, &after].map(|it| it.as_ref().map(|it| &it.referrer));
                    self.planner.note_write(before, after, now);
                    let is_a_new_api_service = before.is_none() && after.is_some_and(|it| it.kind == Kind::ApiService);
                    self.backups_may_be_outdated |= keeps_backups && is_a_new_api_service;
                }
                let versions = view.referrers().map(|it| ((&it.referrer).into(), it.meta.resource_version.clone()));
                let interrupted = view.referrers().filter(|it| automatic::was_interrupted(&it.meta, now));
                let interrupted = Vec::from_iter(interrupted.map(|it| ReferrerName::from(&it.referrer)));
                (workloads.evidence(&view), BTreeMap::<ReferrerName, _>::from_iter(versions), interrupted)
            };
            let Some(evidence) = evidence else { continue };
            let plan = self.planner.plan(&evidence, Clock { now, grace: self.grace });
            self.failed.retain(|name, _| plan.contains_key(name));
            for (name, steps) in plan {
                self.repair(&evidence, &name, &versions[&name], steps).await;
            }
            self.tidy_up(&interrupted).await;
            self.publish(&evidence);
        }
    }

    fn backups(&self) -> StoredBackups<'_> {
        StoredBackups { api: &self.api, undangle: self.install.service() }
    }

    async fn repair(&mut self, evidence: &Evidence, name: &ReferrerName, version: &str, steps: Vec<Step>) {
        if self.failed.get(name).is_some_and(|next_try| Instant::now() < *next_try) {
            return;
        }
        let Some(referrer) = evidence.referrers.iter().find(|it| ReferrerName::from(*it) == *name) else { return };
        let result = async {
            let steps = self.confirmed(steps).await?;
            let is_done = !steps.is_empty() && automatic::carry_out(&self.backups(), name, version, &steps).await?;
            anyhow::Ok(if is_done { steps } else { Vec::new() })
        };
        match result.await {
            Ok(done) => {
                self.failed.remove(name);
                done.iter().for_each(|step| self.announcer.done(referrer, step));
            }
            Err(error) => {
                if self.failed.insert(name.clone(), Instant::now() + AFTER_A_FAILURE).is_none() {
                    self.announcer
                        .stopped(referrer, &format!("it cannot repair this object, and keeps trying: {error:#}"));
                }
            }
        }
    }

    /// A watch may be behind, so only live reads can show that a backend is gone.
    async fn confirmed(&mut self, steps: Vec<Step>) -> Result<Vec<Step>, Error> {
        let (mut confirmed, mut answers) = (Vec::new(), BTreeMap::new());
        for step in steps {
            if let Some(gone) = step.action.gone().filter(|_| !answers.contains_key(&step.backend)) {
                let service = &step.backend.service;
                let live = match (gone, self.planner.last_selector(service)) {
                    (OrphanCause::WorkloadDeleted { .. }, Some(selector)) => {
                        Evidence::of_backend(&self.api, service, selector).await?
                    }
                    _ => Evidence::of_service(&self.api, service).await?,
                };
                answers.insert(step.backend.clone(), self.planner.confirms(&step.backend, gone, &live));
            }
            if step.action.gone().is_none() || answers[&step.backend] {
                confirmed.push(step);
            }
        }
        Ok(confirmed)
    }

    /// What fails here is tried again at the next pass, and blocks nothing meanwhile.
    async fn tidy_up(&mut self, interrupted: &[ReferrerName]) {
        for name in interrupted {
            if let Err(error) = automatic::release_fields(&self.api, name).await {
                tracing::debug!(%error, %name, "cannot give up the fields that self-repair has written");
            }
        }
        if self.backups_may_be_outdated {
            let result = self.backups().drop_outdated().await;
            self.backups_may_be_outdated =
                result.inspect_err(|error| tracing::debug!(%error, "cannot drop old backups")).is_err();
        }
    }

    fn publish(&mut self, evidence: &Evidence) {
        let left_alone = self.planner.left_alone();
        let is_new = |name: &ReferrerName| left_alone.contains(name) && !self.left_alone.contains(name);
        for referrer in evidence.referrers.iter().filter(|it| is_new(&(*it).into())) {
            let reason = "it leaves this object alone, because its repair was reverted twice within an hour. Repair it \
                          where its owner gets it from";
            self.announcer.stopped(referrer, reason);
        }
        self.left_alone.clone_from(left_alone);

        let repaired = evidence.referrers.iter().flat_map(|referrer| referrer.self_repaired());
        let open = repaired.filter(|it| it.change == SelfRepairChange::SetToIgnore).count();
        let stopped = self.left_alone.len() + self.failed.len();
        // As with the audit's findings, a sum over the replicas is right while there is a leader.
        let (open, stopped) = if self.leadership.reports() { (open, stopped) } else { (0, 0) };
        self.announcer.set_gauges(open, stopped);
    }
}

//! Writes healthy and dangling webhook configurations during a fault, and notes what becomes of them.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::thread::{self, Scope, sleep};
use std::time::{Duration, Instant};

use lab::{Cluster, Kind, Target, objects, wait_for};
use serde_json::json;

use crate::bench::stage::INDEX;

const POLL: Duration = Duration::from_millis(200);
/// With no fault too, a Service's readiness reaches the index only after its creation.
const READINESS_DELAY: Duration = Duration::from_millis(500);
/// A fault is over once every answer has been right for this long.
const STEADY: Duration = Duration::from_secs(5);
const RECOVERY_LIMIT: Duration = Duration::from_secs(120);

pub struct Observed {
    pub wrong: Option<Wrong>,
    pub recovery: Recovery,
    /// From the start of the fault.
    pub cause_gone: Duration,
    pub services: usize,
    /// Whether slow writes made the index only warn. A machine that is short of CPU causes that too.
    pub strained: bool,
}

/// The rejections of healthy configurations.
#[derive(Clone, Copy, Default)]
pub struct Wrong {
    /// From the start of the fault to the last one.
    pub until: Duration,
    /// The most from a Service's creation to a rejection that names it.
    pub longest: Duration,
}

/// When a dangling configuration is rejected again, from the time when the cause was gone.
#[derive(Clone, Copy)]
pub enum Recovery {
    NeverStopped,
    After(Duration),
    NotWithin(Duration),
}

#[derive(PartialEq)]
enum WriteResult {
    Admitted,
    NoEndpoints,
    ServiceMissing,
    /// Not undangle's doing: the API server is down, for example.
    Failed,
}

#[derive(Default)]
struct Log {
    /// The ready Services that no configuration has been admitted for yet, and when each was created.
    waiting: VecDeque<(Target, Instant)>,
    services: usize,
    admitted: usize,
    wrong: Option<Wrong>,
    stopped_rejecting: bool,
    strained: bool,
    rejecting_since: Option<Instant>,
}

struct Shared<'a> {
    cluster: &'a Cluster,
    prefix: &'a str,
    began: Instant,
    next_service: AtomicUsize,
    done: AtomicBool,
    log: Mutex<Log>,
}

/// Dropping it ends the probes, also after a panic.
pub struct Probes<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    shared: &'env Shared<'env>,
}

impl Probes<'_, '_> {
    /// Adds a Service in each `interval`, until undangle has recovered. `fault` gives the time when its cause was gone.
    pub fn during(
        cluster: &Cluster,
        prefix: &str,
        interval: Duration,
        fault: impl FnOnce(&Probes) -> Instant,
    ) -> Observed {
        let began = Instant::now();
        let log = Mutex::new(Log { rejecting_since: Some(began), ..Log::default() });
        let shared = &Shared { cluster, prefix, began, next_service: 0.into(), done: false.into(), log };
        let (gone, recovery) = thread::scope(|scope| {
            let probes = Probes { scope, shared };
            // Each on a thread of its own, because a fault can hold a creation up for many seconds.
            scope.spawn(move || shared.repeat(interval, || drop(scope.spawn(|| shared.add_service()))));
            scope.spawn(|| shared.repeat(POLL, || shared.try_waiting_services()));
            scope.spawn(|| shared.repeat(POLL, || shared.try_dangling()));
            let gone = fault(&probes);
            (gone, shared.wait_for_recovery(gone))
        });
        let log = shared.log();
        assert!(log.admitted > 0 || log.wrong.is_some(), "no healthy configuration was judged in the fault {prefix}");
        Observed {
            wrong: log.wrong,
            recovery,
            cause_gone: gone - began,
            services: log.services,
            strained: log.strained,
        }
    }

    /// One more, at once, for a fault that is over before the next is due.
    pub fn add_service(&self) {
        self.scope.spawn(|| self.shared.add_service());
    }
}

impl Drop for Probes<'_, '_> {
    fn drop(&mut self) {
        self.shared.done.store(true, Relaxed);
    }
}

impl Shared<'_> {
    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().expect("nothing panics while it is held")
    }

    fn repeat(&self, pause: Duration, work: impl Fn()) {
        while !self.done.load(Relaxed) {
            work();
            sleep(pause);
        }
    }

    /// Its EndpointSlice goes first, so the Service is ready from the start.
    fn add_service(&self) {
        let target = Target::new("default", format!("{}-{}", self.prefix, self.next_service.fetch_add(1, Relaxed)));
        let slice = objects::endpoint_slice(&target, &self.cluster.unused_ip().to_string(), true);
        let mut service = objects::service(&target);
        service["spec"]["selector"] = json!(null);
        // Behind a hung webhook, many creations that need a cluster IP time out.
        service["spec"]["clusterIP"] = json!("None");
        if [slice, service].iter().all(|object| self.cluster.client().create(object).is_success()) {
            let created = Instant::now();
            self.try_healthy(&target, created);
            let mut log = self.log();
            log.services += 1;
            log.waiting.push_back((target, created));
        }
    }

    /// The oldest goes first, and is tried until it is admitted.
    fn try_waiting_services(&self) {
        let oldest = || self.log().waiting.front().cloned();
        while let Some((target, created)) = oldest().filter(|(_, created)| created.elapsed() >= READINESS_DELAY) {
            if self.try_healthy(&target, created) != WriteResult::Admitted {
                return;
            }
            let mut log = self.log();
            log.waiting.pop_front();
            log.admitted += 1;
        }
    }

    fn try_healthy(&self, target: &Target, created: Instant) -> WriteResult {
        let (since_fault, age) = (self.began.elapsed(), created.elapsed());
        let answer = write_configuration(self.cluster, target);
        if answer == WriteResult::ServiceMissing || (answer == WriteResult::NoEndpoints && age >= READINESS_DELAY) {
            let mut log = self.log();
            let wrong = log.wrong.get_or_insert_default();
            *wrong = Wrong { until: wrong.until.max(since_fault), longest: wrong.longest.max(age) };
        }
        answer
    }

    fn try_dangling(&self) {
        let rejected = rejects_dangling(self.cluster);
        let strained = !rejected && is_strained(self.cluster);
        let mut log = self.log();
        log.strained |= strained;
        log.stopped_rejecting |= !rejected;
        log.rejecting_since = rejected.then(|| log.rejecting_since.unwrap_or_else(Instant::now));
    }

    fn wait_for_recovery(&self, gone: Instant) -> Recovery {
        while gone.elapsed() < RECOVERY_LIMIT {
            sleep(POLL);
            let log = self.log();
            let Some(rejecting) = log.rejecting_since else { continue };
            let last_wrong = self.began + log.wrong.unwrap_or_default().until;
            if gone.max(rejecting).max(last_wrong).elapsed() >= STEADY {
                let delay = rejecting.saturating_duration_since(gone);
                return if log.stopped_rejecting { Recovery::After(delay) } else { Recovery::NeverStopped };
            }
        }
        Recovery::NotWithin(RECOVERY_LIMIT)
    }
}

pub fn wait_until_rejecting(cluster: &Cluster) {
    wait_for("a dangling configuration to be rejected", || rejects_dangling(cluster));
}

fn rejects_dangling(cluster: &Cluster) -> bool {
    write_configuration(cluster, &Target::new("default", "missing")) == WriteResult::ServiceMissing
}

/// False while the API server is down.
fn is_strained(cluster: &Cluster) -> bool {
    cluster.client().get(INDEX).items().iter().any(|shard| shard["spec"]["pending"].get("strained").is_some())
}

/// As a dry run, which `strict` judges like any other write.
fn write_configuration(cluster: &Cluster, target: &Target) -> WriteResult {
    let answer = cluster.client().with_query("dryRun=All").create(&Kind::Validating.object("probe", target));
    match answer.status {
        201 => WriteResult::Admitted,
        403 if answer.message().contains("service-missing") => WriteResult::ServiceMissing,
        403 if answer.message().contains("no-endpoints") => WriteResult::NoEndpoints,
        _ => WriteResult::Failed,
    }
}

//! Which pods and workloads serve the Services that references need. Every replica keeps its own copy.
//!
//! No pod is watched: a Service's pods are read again when its EndpointSlices have changed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::cluster::{Api, Health, Store};
use crate::evidence::cache::Cache;
use crate::guard::Configuration;
use crate::judge::checks::breaks_reference::needs_its_backend;
use crate::judge::{BackendWrite, Check, Known, ServiceName, ServingPods};

/// The cache does not signal a change from one ready pod to another.
const TICK: Duration = Duration::from_secs(1);
/// Before each read, so that a replica reads at most 40 Services a second; and after each pass.
const PAUSE: Duration = Duration::from_millis(25);
/// A Service is not read again for this long for each of its pods: those of a large DaemonSet change all the time.
const DELAY_FOR_A_POD: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(10);

pub type ByService = BTreeMap<ServiceName, LastServed>;

#[derive(Clone)]
pub struct LastServed {
    pub serving: Arc<ServingPods>,
    /// None of these pods is ready now. The Service stays listed, so that a restart causes no write of the list.
    pub is_down: bool,
}

#[derive(Default)]
pub struct ServingPodsCache {
    /// `None` until each Service has been read once.
    known: watch::Sender<Option<ByService>>,
    /// There is nothing to read them for, because their webhook configuration does not exist.
    is_unused: AtomicBool,
}

struct Reading {
    /// `None` if the read failed.
    version: Option<u64>,
    next: Instant,
}

impl ServingPodsCache {
    pub fn all(&self) -> Option<ByService> {
        self.known.borrow().clone()
    }

    /// Until then a change to a backend would pass unchecked.
    pub fn is_being_read(&self) -> bool {
        self.known.borrow().is_none() && !self.is_unused.load(Ordering::Relaxed)
    }

    pub fn changes(&self) -> watch::Receiver<Option<ByService>> {
        self.known.subscribe()
    }

    pub fn concerned_by(&self, namespace: &str, write: &BackendWrite) -> Vec<Arc<ServingPods>> {
        let all = self.known.borrow();
        let from_here = all.iter().flat_map(|all| all.range(ServiceName::new(namespace, "")..)).map(|(_, it)| it);
        let here = from_here.take_while(|it| it.serving.name.namespace == namespace);
        here.filter(|it| !it.is_down && write.concerns(&it.serving)).map(|it| it.serving.clone()).collect()
    }

    /// It reads nothing unless `configuration` exists: manifests without it do not grant these reads.
    pub async fn follow(self: Arc<Self>, api: Api, cache: Arc<Cache>, configuration: Arc<Store<Configuration>>) {
        let (mut readings, mut changes) = (BTreeMap::<ServiceName, Reading>::new(), cache.changes());
        loop {
            sleep(PAUSE * 10).await;
            timeout(TICK, changes.changed()).await.ok();
            let is_installed = matches!(configuration.single(), Known::Present(_));
            self.is_unused.store(!is_installed, Ordering::Relaxed);
            let Some(needed) = is_installed.then(|| needed(&cache)).flatten() else { continue };
            let known = self.all();
            let mut is_changed = known.iter().all(|known| known.keys().any(|name| !needed.contains_key(name)));
            let mut all = known.unwrap_or_default();
            all.retain(|name, _| needed.contains_key(name));
            readings.retain(|name, _| needed.contains_key(name));
            for (name, version) in needed {
                let Some(version) = version else {
                    if let Some(known) = all.get_mut(&name).filter(|it| !it.is_down) {
                        (known.is_down, is_changed) = (true, true);
                    }
                    readings.remove(&name);
                    continue;
                };
                let last = readings.get(&name);
                if last.is_some_and(|last| last.version == Some(version) || Instant::now() < last.next) {
                    continue;
                }
                sleep(PAUSE).await;
                let (version, delay) = match ServingPods::read(&api, &name).await {
                    Ok(serving) => {
                        let pods = serving.as_ref().map_or(0, |serving| serving.ready.len());
                        match serving.filter(|_| pods > 0) {
                            Some(it) => _ = all.insert(name.clone(), LastServed { serving: it.into(), is_down: false }),
                            None => _ = all.entry(name.clone()).and_modify(|known| known.is_down = true),
                        }
                        is_changed = true;
                        (Some(version), DELAY_FOR_A_POD * pods as u32)
                    }
                    Err(error) => {
                        if last.is_none_or(|last| last.version.is_some()) {
                            tracing::warn!(%error, service = %name, "cannot read the pods behind a Service");
                        }
                        (None, RETRY)
                    }
                };
                readings.insert(name, Reading { version, next: Instant::now() + delay });
            }
            if is_changed {
                self.known.send_replace(Some(all));
            }
        }
    }
}

/// Each with the version of its ready EndpointSlices, if it has any. `None` while the cache may be behind.
fn needed(cache: &Cache) -> Option<BTreeMap<ServiceName, Option<u64>>> {
    let view = cache.view();
    let referrers =
        view.referrers().map(|cached| &cached.referrer).filter(|it| !it.ignore.covers(Check::BreaksReference));
    let references = referrers.flat_map(|of| of.references.iter().filter(move |it| needs_its_backend(of, it)));
    let services = references.map(|reference| &reference.backend.service);
    let existing = services.filter(|name| view.uid(&name.key()).is_some());
    let versions = existing.map(|name| (name.clone(), view.ready_slices_version(&name.key())));
    (view.health() == Health::Current).then(|| versions.collect())
}

//! The leader's loop that keeps the index current.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::api::Patch;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::layout::Layout;
use super::listing::Listing;
use super::pending::{self, Wildcard, came_true, split_key};
use super::plan::{Goal, Heartbeat, Step};
use super::shard::{API_VERSION, Spec};
use super::{Mirror, Settings, Shard, ShardState, exemptions};
use crate::cluster::{Api, Error, Health, Plain, Store, Writing};
use crate::evidence::cache::Cache;
use crate::guard::metrics::Metrics;
use crate::guard::{Install, Leadership, StoredExemptions};
use crate::judge::Action;

/// How often changes that only make the policy reject more are written.
const LAZY: Duration = Duration::from_secs(1);
/// The least time between two passes, so that a storm of changes makes few writes.
const MIN_PAUSE: Duration = Duration::from_millis(20);
/// Where nothing is rejected, the pause is so many times as long as the pass, to leave the API server to others.
const PAUSE_FACTOR: u32 = 20;
const STAGING: Duration = Duration::from_secs(1);
/// Long enough for a write that another product's webhook holds up for its default timeout of 10 s.
pub(super) const WRITE_TIMEOUT: Duration = Duration::from_secs(12);
const CONCURRENCY: usize = 4;

pub struct Publisher {
    pub api: Api,
    pub install: Install,
    pub cache: Arc<Cache>,
    pub mirror: Arc<Mirror>,
    pub leadership: Leadership,
    pub metrics: Arc<Metrics>,
    pub settings: Settings,
    pub exemptions: Arc<Store<StoredExemptions>>,
    pub heartbeat: watch::Receiver<Heartbeat>,
    pub paused: watch::Receiver<bool>,
    pub ttl: Duration,
    pub max_shards: usize,
}

/// What a leader remembers from one pass to the next.
struct Term {
    layout: Layout,
    listing: Listing,
    pending: Ages,
    staging: Ages,
    wrote_everything: Instant,
}

/// For how long each of a changing set of names has been there, by this replica's own steady clock.
#[derive(Default)]
struct Ages(HashMap<String, Instant>);

impl Ages {
    fn update<'a>(&mut self, present: impl Iterator<Item = &'a String>) {
        let now = Instant::now();
        self.0 = present.map(|name| (name.clone(), self.0.get(name).copied().unwrap_or(now))).collect();
    }

    fn of(&self, name: &str) -> Duration {
        self.0.get(name).map(Instant::elapsed).unwrap_or_default()
    }
}

impl Publisher {
    pub async fn run(self) {
        let (mut evidence, mut index) = (self.cache.changes(), self.mirror.changes());
        let (mut exemptions, mut paused, mut term) = (self.exemptions.changes(), self.paused.clone(), None);
        loop {
            paused.wait_for(|paused| !paused).await.ok();
            // A leader that cannot see the index leaves it to expire.
            if !(self.mirror.health() == Health::Current && self.leadership.leads()) {
                term = None;
                self.leadership.acquired().await;
                index.wait_for(|index| index.health == Health::Current).await.ok();
                continue;
            }
            evidence.mark_unchanged();
            index.mark_unchanged();
            let began = Instant::now();
            let steps = self.plan(term.get_or_insert_with(|| self.begin()));
            let writes = futures::stream::iter(steps).map(|step| self.take(step)).buffer_unordered(CONCURRENCY);
            let failures = tokio::select! {
                failures = writes.filter(|&written| std::future::ready(!written)).count() => failures,
                // The API server gives up a request whose client has gone.
                Ok(_) = paused.wait_for(|&paused| paused) => continue,
            };
            let pause = match self.settings.strongest_action() {
                _ if failures > 0 => LAZY,
                Action::Deny => MIN_PAUSE,
                _ => (began.elapsed() * PAUSE_FACTOR).clamp(MIN_PAUSE, LAZY),
            };
            sleep(pause).await;
            tokio::select! {
                _ = evidence.changed() => {}
                _ = index.changed() => {}
                _ = exemptions.changed() => {}
                () = sleep(LAZY / 4) => {}
            }
        }
    }

    fn begin(&self) -> Term {
        self.cache.take_changed();
        Term {
            layout: Layout::resume(self.mirror.all().iter().map(|shard| &shard.spec.range)),
            listing: Listing::new(&self.cache.view(), self.settings.grace_seconds),
            pending: Ages::default(),
            staging: Ages::default(),
            wrote_everything: Instant::now(),
        }
    }

    fn plan(&self, term: &mut Term) -> Vec<Step> {
        let shards = self.mirror.all();
        // Before the lines are refreshed, so that they hold whatever settles an entry.
        let settled = self.settled(&shards, &mut term.pending);
        let changed = self.cache.take_changed();
        let view = self.cache.view();
        // The index outlives undangle's pods by some seconds when their namespace is deleted.
        let can_renew =
            view.facts_health() == Health::Current && !view.namespace_is_being_deleted(&self.install.namespace);
        let heartbeat = if can_renew { *self.heartbeat.borrow() } else { Heartbeat::Lost };
        term.listing.refresh(&view, changed);
        let everything = term.wrote_everything.elapsed() >= LAZY;
        if everything {
            term.wrote_everything = Instant::now();
            term.listing.age(&view);
        }
        let dangling = term.listing.dangling(&view);
        drop(view);

        term.layout.balance(&term.listing.lines, self.max_shards);
        let staging = shards.iter().filter(|shard| shard.spec.state == ShardState::Staging);
        term.staging.update(staging.clone().map(|shard| &shard.metadata.name));
        let staged = staging.map(|shard| &shard.metadata.name).filter(|name| term.staging.of(name) >= STAGING);
        let goal = Goal {
            ranges: &term.layout.ranges(),
            lines: &term.listing.lines,
            settings: &self.settings,
            exemptions: exemptions::in_force(&self.exemptions.single()),
            dangling: &dangling,
            heartbeat,
            ttl: self.ttl,
            settled: &settled,
            staged: &staged.cloned().collect(),
            everything,
        };
        goal.steps(&shards)
    }

    /// The pending entries that can go.
    fn settled(&self, shards: &[Arc<Shard>], ages: &mut Ages) -> HashSet<String> {
        ages.update(shards.iter().flat_map(|shard| shard.spec.pending.keys()));
        let (view, mut settled) = (self.cache.view(), HashSet::new());
        for entries in shards.iter().map(|shard| &shard.spec.pending) {
            let for_all_ports = entries.iter().filter(|(id, to)| Wildcard::parse(id, to) == Some(Wildcard::AllPorts));
            let covered: HashMap<_, _> = for_all_ports.map(|(id, _)| (split_key(id).0, ages.of(id))).collect();
            let can_go = |(id, value): &(&String, &String)| match Wildcard::parse(id, value) {
                Some(wildcard) => ages.of(id) >= wildcard.life(),
                None => {
                    // A wildcard entry that will outlive this one says all that this one does.
                    let is_replaced = covered.get(split_key(id).0).is_some_and(|&age| age <= ages.of(id));
                    ages.of(id) >= pending::LIFE || is_replaced || came_true(id, value, &view)
                }
            };
            settled.extend(entries.iter().filter(can_go).map(|(id, _)| id.clone()));
        }
        settled
    }

    /// Makes one write, and waits for the mirror to show it, so that the next pass does not make it again.
    async fn take(&self, step: Step) -> bool {
        let write = async {
            match step {
                Step::Create(spec) => self.create(spec).await,
                Step::Update(shard, spec) => self.update(&shard, spec).await,
                Step::Delete(shard) => {
                    let meta = &shard.metadata;
                    self.api.delete(&Shard::collection(), &meta.name, &meta.resource_version).await?;
                    self.mirror.shows(&meta.name, |shard| shard.is_none()).await;
                    Ok(())
                }
            }
        };
        let result = timeout(WRITE_TIMEOUT, write).await.unwrap_or(Err(Error::Timeout(WRITE_TIMEOUT)));
        match &result {
            Err(error) if error.is_conflict() || error.is_not_found() => return true,
            Err(error) => tracing::warn!(%error, "cannot write the index"),
            Ok(()) => {}
        }
        self.metrics.index_write("leader", result.is_ok());
        result.is_ok()
    }

    async fn create(&self, spec: Spec) -> Result<(), Error> {
        let (name, namespace) = (spec.range.shard_name(&self.install), &self.install.namespace);
        // Owned by undangle's namespace, so that deleting only that takes the index along.
        let uid = self.cache.view().uid(&format!("{namespace}/")).map(str::to_owned);
        let owner = uid.map(|uid| json!({"apiVersion": "v1", "kind": "Namespace", "name": namespace, "uid": uid}));
        let shard = json!({
            "apiVersion": API_VERSION,
            "kind": "BackendIndex",
            "metadata": {
                "name": name,
                "labels": Shard::own_labels(&self.install),
                "ownerReferences": Vec::from_iter(owner),
            },
            "spec": spec,
        });
        self.api.create::<Plain>(&Shard::collection(), &shard, Writing::default()).await?;
        self.mirror.shows(&name, |shard| shard.is_some()).await;
        Ok(())
    }

    async fn update(&self, shard: &Shard, spec: Spec) -> Result<(), Error> {
        let (name, old) = (&shard.metadata.name, &shard.spec);
        if spec.state == ShardState::Full && old.state != ShardState::Full {
            tracing::error!(shard = name, "the index is full: references to some Services go unchecked");
        }
        let mut operations = vec![
            json!({"op": "test", "path": "/spec/revision", "value": old.revision}),
            // This ends the API server's tracking of who owns which field, a fifth of a pre-registration's cost.
            json!({"op": "add", "path": "/metadata/managedFields", "value": [{}]}),
        ];
        // Entries are removed one by one, which leaves alone those that were added meanwhile.
        let settled = old.pending.keys().filter(|id| !spec.pending.contains_key(*id));
        let pointer = |id: &String| format!("/spec/pending/{}", id.replace('~', "~0").replace('/', "~1"));
        operations.extend(settled.map(|id| json!({"op": "remove", "path": pointer(id)})));
        if let Value::Object(fields) = serde_json::to_value(&spec)? {
            let fields = fields.into_iter().filter(|(field, _)| field != "pending");
            operations
                .extend(fields.map(|(field, to)| json!({"op": "add", "path": format!("/spec/{field}"), "value": to})));
        }
        let patch = Patch::Json(serde_json::from_value(operations.into())?);
        let written: Shard = self.api.patch(&Shard::collection(), name, &patch, Writing::default()).await?;
        self.mirror.catches_up(&written.metadata).await;
        Ok(())
    }
}

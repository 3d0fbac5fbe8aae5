//! The leader's loop that keeps the index current.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use jiff::Timestamp;
use kube::api::Patch;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::entry::Entry;
use super::layout::{Layout, Lines};
use super::plan::{Contact, Goal, Step, came_true};
use super::shard::{API_VERSION, INSTANCE_LABEL, Spec};
use super::{Mirror, Settings, Shard, State};
use crate::cluster::{Api, Cache, Changed, Error, Health, Install, Key, Leadership, View, Writing};
use crate::judge::Allowance;
use crate::metrics::{Metrics, Writer};
use crate::objects::Plain;

/// How often changes that only make the policy reject more are written.
const LAZY: Duration = Duration::from_secs(1);
/// The least time between two passes, so that a storm of changes makes few writes.
const BREATH: Duration = Duration::from_millis(20);
const STAGING: Duration = Duration::from_secs(1);
const PENDING_LIFE: Duration = Duration::from_secs(60);
/// A namespace stays listed this long past the grace, for the clocks' skew.
const SKEW_SECONDS: i64 = 30;
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);
const CONCURRENCY: usize = 4;

pub struct Publisher {
    pub api: Api,
    pub install: Install,
    pub cache: Arc<Cache>,
    pub mirror: Arc<Mirror>,
    pub leadership: Arc<Leadership>,
    pub metrics: Arc<Metrics>,
    pub settings: Settings,
    pub contact: watch::Receiver<Contact>,
    pub ttl: Duration,
    pub max_shards: usize,
}

/// What a leader remembers from one pass to the next.
struct Term {
    layout: Layout,
    lines: Lines,
    pending: Ages,
    staging: Ages,
    wrote_everything: Instant,
}

/// For how long each of a changing set of names has been there, by this replica's own steady clock.
#[derive(Default)]
struct Ages(HashMap<String, Instant>);

impl Ages {
    fn older_than<'a>(&mut self, age: Duration, present: impl Iterator<Item = &'a String>) -> HashSet<String> {
        let now = Instant::now();
        self.0 = present.map(|name| (name.clone(), self.0.get(name).copied().unwrap_or(now))).collect();
        self.0.iter().filter(|(_, since)| now - **since >= age).map(|(name, _)| name.clone()).collect()
    }
}

impl Publisher {
    pub async fn run(self) {
        let (mut facts, mut index) = (self.cache.changes(), self.mirror.changes());
        let mut term = None;
        loop {
            // A leader that cannot see the index leaves it to expire.
            if !(self.mirror.health() == Health::Current && self.leadership.leads()) {
                term = None;
                sleep(LAZY / 10).await;
                continue;
            }
            facts.mark_unchanged();
            index.mark_unchanged();
            let steps = self.plan(term.get_or_insert_with(|| self.begin()));
            let writes = futures::stream::iter(steps).map(|step| self.take(step)).buffer_unordered(CONCURRENCY);
            let failures = writes.filter(|&written| std::future::ready(!written)).count().await;
            sleep(if failures > 0 { LAZY } else { BREATH }).await;
            tokio::select! {
                _ = facts.changed() => {}
                _ = index.changed() => {}
                () = sleep(LAZY / 4) => {}
            }
        }
    }

    fn begin(&self) -> Term {
        let mut lines = Lines::default();
        self.cache.take_changed();
        self.refresh(&mut lines, Changed::Everything);
        Term {
            layout: Layout::resume(self.mirror.shards().iter().map(|shard| &shard.spec.range)),
            lines,
            pending: Ages::default(),
            staging: Ages::default(),
            wrote_everything: Instant::now(),
        }
    }

    fn plan(&self, term: &mut Term) -> Vec<Step> {
        let shards = self.mirror.shards();
        let pending = || shards.iter().flat_map(|shard| &shard.spec.pending);
        let mut settled = term.pending.older_than(PENDING_LIFE, pending().map(|(id, _)| id));
        // Before the lines are refreshed, so that they hold whatever settles an entry.
        let view = self.cache.view();
        settled.extend(pending().filter(|(id, value)| came_true(id, value, &view)).map(|(id, _)| id.clone()));
        let contact = if view.facts_health() == Health::Current { *self.contact.borrow() } else { Contact::Lost };
        drop(view);
        self.refresh(&mut term.lines, self.cache.take_changed());

        let everything = term.wrote_everything.elapsed() >= LAZY;
        if everything {
            term.wrote_everything = Instant::now();
            term.lines.0.retain(|key, value| !key.ends_with('/') || value.parse().is_ok_and(|at| self.is_young(at)));
        }
        term.layout.balance(&term.lines, self.max_shards);
        let staging = shards.iter().filter(|shard| shard.spec.state == State::Staging);
        let goal = Goal {
            ranges: &term.layout.ranges(),
            lines: &term.lines,
            settings: &self.settings,
            contact,
            ttl: self.ttl,
            settled: &settled,
            staged: &term.staging.older_than(STAGING, staging.map(|shard| &shard.metadata.name)),
            everything,
        };
        goal.steps(&shards)
    }

    fn refresh(&self, lines: &mut Lines, changed: Changed) {
        let view = self.cache.view();
        let keys: Vec<Key> = match changed {
            Changed::Keys(keys) => keys.into_iter().collect(),
            Changed::Everything => {
                lines.0.clear();
                view.keys().collect()
            }
        };
        for key in keys {
            match self.line(&key, &view) {
                Some(line) => lines.0.insert(key, line.into()),
                None => lines.0.remove(&key),
            };
        }
    }

    fn line(&self, key: &str, view: &View) -> Option<String> {
        let Some(namespace) = key.strip_suffix('/') else {
            return view.service(key).map(|service| Entry::of(&service).to_string());
        };
        let created = view.namespace_created(namespace)?.as_second();
        (Allowance::can_be_new(namespace) && self.is_young(created)).then(|| created.to_string())
    }

    fn is_young(&self, created: i64) -> bool {
        Timestamp::now().as_second() - created < self.settings.grace_seconds + SKEW_SECONDS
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
        self.metrics.index_write(Writer::Leader, result.is_ok());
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
                "labels": {INSTANCE_LABEL: self.install.name, "velero.io/exclude-from-backup": "true"},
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
        if spec.state == State::Full && old.state != State::Full {
            tracing::error!(shard = name, "the index is full: references to some Services go unchecked");
        }
        let mut operations = vec![
            json!({"op": "test", "path": "/spec/revision", "value": old.revision}),
            // This ends the API server's tracking of who owns which field, a fifth of the cost of each announcement.
            json!({"op": "add", "path": "/metadata/managedFields", "value": [{}]}),
        ];
        // Entries are removed one by one, which leaves alone those that were announced meanwhile.
        let settled = old.pending.keys().filter(|id| !spec.pending.contains_key(*id));
        let pointer = |id: &String| format!("/spec/pending/{}", id.replace('~', "~0").replace('/', "~1"));
        operations.extend(settled.map(|id| json!({"op": "remove", "path": pointer(id)})));
        if let Value::Object(fields) = serde_json::to_value(spec)? {
            let fields = fields.into_iter().filter(|(field, _)| field != "pending");
            operations
                .extend(fields.map(|(field, to)| json!({"op": "add", "path": format!("/spec/{field}"), "value": to})));
        }
        let patch = Patch::Json(serde_json::from_value(operations.into())?);
        let written: Plain = self.api.patch(&Shard::collection(), name, &patch, Writing::default()).await?;
        self.mirror.catches_up(&written.metadata).await;
        Ok(())
    }
}

//! Events on the objects that hold the references. A queue keeps a slow or failed write from holding the audit up.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kube::api::Patch;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cluster::{Api, Collection, Error, MANAGER, Plain, Writing};
use crate::evidence::cache::Cache;
use crate::guard::index::digest;
use crate::judge::{Check, Finding, InstalledBy, ServiceName, Subject};

/// Where Kubernetes keeps the Events of objects that have no namespace.
const NAMESPACE: &str = "default";
/// Past this, the oldest makes room.
const MOST_WAITING: usize = 512;
/// A dead Service behind hundreds of CRDs must not become a burst of writes.
const PAUSE: Duration = Duration::from_millis(100);
const AFTER_A_FAILURE: Duration = Duration::from_secs(3);
/// A restart of the API server, say, is over sooner.
const KEEPS_FAILING: SignedDuration = SignedDuration::from_secs(10);
/// The API server would have dropped it by now.
const GIVE_UP: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum Reason {
    Dangling,
    Repaired,
    WouldReject,
    /// A write got a warning, which a GitOps tool shows to nobody.
    AdmissionWarning,
    SelfRepaired,
    SelfRepairUndone,
    /// Self-repair leaves an object alone, because its owner keeps reverting the repair, or cannot write it.
    SelfRepairStopped,
}

/// What an Event is about. With the reason and the object's uid, it gives the Event's name.
pub struct About<'a> {
    pub subject: &'a Subject,
    pub check: Check,
    pub service: &'a ServiceName,
}

impl<'a> From<&'a Finding> for About<'a> {
    fn from(finding: &'a Finding) -> Self {
        Self { subject: &finding.subject, check: finding.check, service: &finding.backend.service }
    }
}

pub struct Event<'a> {
    pub uid: &'a str,
    pub about: About<'a>,
    pub reason: Reason,
    pub message: String,
}

pub struct Events {
    cache: Arc<Cache>,
    /// What is not stored yet, each with the time at which it came about. One without a `reason` only changes the type.
    waiting: Mutex<VecDeque<(Timestamp, Value)>>,
    /// Since when every write has failed, and the last error.
    failing: Mutex<Option<(Timestamp, String)>>,
}

impl Events {
    pub fn new(cache: Arc<Cache>) -> Self {
        Self { cache, waiting: Mutex::default(), failing: Mutex::default() }
    }

    /// Why the Events that are waiting cannot be written, once that has lasted.
    pub fn error(&self) -> Option<String> {
        let (since, error) = self.failing.lock().clone()?;
        (since + KEEPS_FAILING <= Timestamp::now()).then_some(error)
    }

    pub fn add(&self, mut event: Event) {
        let subject = event.about.subject;
        let installer =
            self.cache.view().cached(subject.kind, &subject.name).and_then(|it| it.meta.installed_by(|_| true));
        event
            .message
            .extend(installer.filter(InstalledBy::is_specific).map(|by| format!(" The object belongs to {by}.")));
        self.queue(event.object(Timestamp::now()));
    }

    /// Makes a finding's `Dangling` Event `Normal`, so that the warnings are those that still hold.
    pub fn end(&self, uid: &str, about: &About) {
        self.end_named(&name(uid, about, Reason::Dangling));
    }

    pub(super) fn end_named(&self, name: &str) {
        let metadata = json!({"name": name});
        let unsent = self.waiting.lock().iter().find(|(_, it)| it["metadata"] == metadata).map(|(_, it)| it.clone());
        let mut object = unsent.unwrap_or(json!({"metadata": metadata}));
        object["type"] = json!("Normal");
        self.queue(object);
    }

    fn queue(&self, object: Value) {
        let mut waiting = self.waiting.lock();
        waiting.retain(|(_, earlier)| earlier["metadata"] != object["metadata"]);
        if waiting.len() >= MOST_WAITING {
            tracing::warn!("too many Events are waiting to be written, so the oldest is dropped");
            waiting.pop_front();
        }
        waiting.push_back((Timestamp::now(), object));
    }

    pub async fn send(self: Arc<Self>, api: Api) {
        loop {
            sleep(PAUSE).await;
            let Some(next) = self.waiting.lock().front().cloned() else {
                *self.failing.lock() = None;
                continue;
            };
            let written = write(&api, &next.1).await;
            // Otherwise a newer one has taken its place meanwhile.
            let same = self.waiting.lock().pop_front_if(|first| *first == next);
            let Err(error) = written else {
                *self.failing.lock() = None;
                continue;
            };
            let since = self.failing.lock().as_ref().map(|(since, _)| *since);
            if since.is_none() {
                tracing::warn!(%error, "cannot record an Event; it will be tried again");
            }
            *self.failing.lock() = Some((since.unwrap_or_else(Timestamp::now), error.to_string()));
            // At the end, so that one which is refused for good holds up no other.
            self.waiting.lock().extend(same.filter(|(at, _)| Timestamp::now() < *at + GIVE_UP));
            sleep(AFTER_A_FAILURE).await;
        }
    }
}

impl Event<'_> {
    fn object(self, now: Timestamp) -> Value {
        let subject = self.about.subject;
        json!({
            "metadata": {"name": name(self.uid, &self.about, self.reason)},
            "involvedObject": {
                "apiVersion": format!("{}/v1", subject.kind.group()),
                "kind": subject.kind,
                "name": subject.name,
                "uid": self.uid,
            },
            "type": if matches!(self.reason, Reason::Repaired | Reason::SelfRepairUndone) { "Normal" } else { "Warning" },
            "reason": <&str>::from(self.reason),
            "message": self.message,
            "source": {"component": MANAGER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        })
    }
}

/// The same finding has the same name on every replica, so a change of leader adds no second Event.
pub(super) fn name(uid: &str, About { subject, check, service }: &About, reason: Reason) -> String {
    let webhook = subject.webhook.as_deref().unwrap_or_default();
    format!("undangle.{}", digest(&[uid, reason.into(), check.id(), webhook, &service.key()]))
}

pub(super) fn collection() -> Collection {
    Collection::new("v1", "events").within(NAMESPACE)
}

async fn write(api: &Api, event: &Value) -> Result<(), Error> {
    let events = collection();
    let mut changes = json!({"type": event["type"]});
    if event["reason"].is_string() {
        match api.create::<Plain>(&events, event, Writing::default()).await {
            Err(error) if error.is_conflict() => {}
            created => return created.map(drop),
        }
        (changes["message"], changes["lastTimestamp"]) = (event["message"].clone(), event["lastTimestamp"].clone());
    }
    let name = event["metadata"]["name"].as_str().expect("it was given a name");
    match api.patch::<Plain>(&events, name, &Patch::Merge(changes), Writing::default()).await {
        Err(error) if error.is_not_found() && event["reason"].is_null() => Ok(()),
        patched => patched.map(drop),
    }
}

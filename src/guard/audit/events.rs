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
use crate::guard::index::digest;
use crate::judge::Finding;

/// Where Kubernetes keeps the Events of objects that have no namespace.
const NAMESPACE: &str = "default";
/// Past this, the oldest makes room.
const MOST_WAITING: usize = 512;
/// A dead Service behind hundreds of CRDs must not become a burst of writes.
const PAUSE: Duration = Duration::from_millis(100);
const AFTER_A_FAILURE: Duration = Duration::from_secs(3);
/// The API server would have dropped it by now.
const GIVE_UP: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Dangling,
    Repaired,
    WouldReject,
}

pub struct Event<'a> {
    pub uid: &'a str,
    pub finding: &'a Finding,
    pub reason: Reason,
    pub message: String,
}

/// The Events that are not stored yet, each with the time at which it came about.
#[derive(Default)]
pub struct Events(Mutex<VecDeque<(Timestamp, Value)>>);

impl Events {
    pub fn add(&self, event: Event) {
        let (now, mut waiting) = (Timestamp::now(), self.0.lock());
        let object = event.object(now);
        waiting.retain(|(_, earlier)| earlier["metadata"] != object["metadata"]);
        if waiting.len() >= MOST_WAITING {
            tracing::warn!("too many Events are waiting to be written, so the oldest is dropped");
            waiting.pop_front();
        }
        waiting.push_back((now, object));
    }

    pub async fn send(self: Arc<Self>, api: Api) {
        let mut has_failed = false;
        loop {
            sleep(PAUSE).await;
            let Some((at, object)) = self.0.lock().pop_front() else { continue };
            let Err(error) = write(&api, &object).await else {
                has_failed = false;
                continue;
            };
            if !std::mem::replace(&mut has_failed, true) {
                tracing::warn!(%error, "cannot record an Event; it will be tried again");
            }
            // At the end, so that one which is refused for good holds up no other.
            if Timestamp::now() < at + GIVE_UP {
                self.0.lock().push_back((at, object));
            }
            sleep(AFTER_A_FAILURE).await;
        }
    }
}

impl Event<'_> {
    fn object(self, now: Timestamp) -> Value {
        let Finding { check, subject, backend, .. } = self.finding;
        let (reason, severity) = match self.reason {
            Reason::Dangling => ("Dangling", "Warning"),
            Reason::Repaired => ("Repaired", "Normal"),
            Reason::WouldReject => ("WouldReject", "Warning"),
        };
        // The same finding has the same name on every replica, so a change of leader adds no second Event.
        let webhook = subject.webhook.as_deref().unwrap_or_default();
        let name = format!("undangle.{}", digest(&[self.uid, reason, check.id(), webhook, &backend.service.key()]));
        json!({
            "metadata": {"name": name},
            "involvedObject": {
                "apiVersion": format!("{}/v1", subject.kind.group()),
                "kind": subject.kind,
                "name": subject.name,
                "uid": self.uid,
            },
            "type": severity,
            "reason": reason,
            "message": self.message,
            "source": {"component": MANAGER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        })
    }
}

async fn write(api: &Api, event: &Value) -> Result<Plain, Error> {
    let events = Collection::new("v1", "events").within(NAMESPACE);
    match api.create(&events, event, Writing::default()).await {
        Err(error) if error.is_conflict() => {
            let refresh = Patch::Merge(json!({"message": event["message"], "lastTimestamp": event["lastTimestamp"]}));
            let name = event["metadata"]["name"].as_str().expect("it was given a name");
            api.patch(&events, name, &refresh, Writing::default()).await
        }
        created => created,
    }
}

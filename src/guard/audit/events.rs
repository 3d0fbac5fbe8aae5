//! Events on the objects that hold the references.

use jiff::Timestamp;
use kube::api::Patch;
use serde_json::json;

use crate::cluster::{Api, Collection, MANAGER, Plain, Writing};
use crate::guard::index::digest;
use crate::judge::Finding;

/// Where Kubernetes keeps the Events of objects that have no namespace.
const NAMESPACE: &str = "default";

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

impl Event<'_> {
    pub async fn send(self, api: &Api) {
        let Finding { check, subject, backend, .. } = self.finding;
        let (reason, severity) = match self.reason {
            Reason::Dangling => ("Dangling", "Warning"),
            Reason::Repaired => ("Repaired", "Normal"),
            Reason::WouldReject => ("WouldReject", "Warning"),
        };
        // The same finding has the same name on every replica, so a change of leader adds no second Event.
        let webhook = subject.webhook.as_deref().unwrap_or_default();
        let name = format!("undangle.{}", digest(&[self.uid, reason, check.id(), webhook, &backend.service.key()]));
        let now = Timestamp::now();
        let event = json!({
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
        });
        let events = Collection::new("v1", "events").within(NAMESPACE);
        let sent = match api.create::<Plain>(&events, &event, Writing::default()).await {
            Err(error) if error.is_conflict() => {
                let refresh = Patch::Merge(json!({"message": self.message, "lastTimestamp": now}));
                api.patch(&events, &name, &refresh, Writing::default()).await
            }
            created => created,
        };
        if let Err(error) = sent {
            tracing::warn!(%error, "cannot record an Event");
        }
    }
}

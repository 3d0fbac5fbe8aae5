//! Reading the controllers' objects that lack pods, and the webhook at which each one's last try failed.

use std::collections::{BTreeSet, HashMap};

use kube::api::ListParams;
use serde::Deserialize;

use super::each;
use crate::cluster::{Api, Collection, Error, Meta, nullable};
use crate::evidence::objects::{Condition, Labelled};
use crate::judge::{ShortOfPods, WorkloadName, failed_webhook};

/// Each kind whose controller backs off after a failed creation: its name, its API version and its resource.
const KINDS: [(&str, &str, &str); 6] = [
    ("Deployment", "apps/v1", "deployments"),
    ("ReplicaSet", "apps/v1", "replicasets"),
    ("StatefulSet", "apps/v1", "statefulsets"),
    ("DaemonSet", "apps/v1", "daemonsets"),
    ("Job", "batch/v1", "jobs"),
    ("ReplicationController", "v1", "replicationcontrollers"),
];
/// These keep the error in a condition, which outlasts its Event.
const WITH_A_CONDITION: [&str; 2] = ["Deployment", "ReplicaSet"];

/// Where to look for controllers that a webhook has made back off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BackOffSearch {
    /// Where an Event tells of one. It costs one list.
    ByEvents,
    /// Also in every Deployment and ReplicaSet, because the webhook may have blocked the Events too.
    Everywhere,
    InNamespace(String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Controller {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    replicas: u32,
    parallelism: u32,
    completions: Option<u32>,
    suspend: bool,
    template: Labelled,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: u64,
    replicas: u32,
    desired_number_scheduled: u32,
    current_number_scheduled: u32,
    active: u32,
    succeeded: u32,
    #[serde(deserialize_with = "nullable")]
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    involved_object: Involved,
    message: String,
    last_timestamp: Option<jiff::Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Involved {
    kind: String,
    namespace: String,
    uid: String,
}

impl Controller {
    /// The pods that it has, and those that it wants.
    fn pods(&self, kind: &str) -> (u32, u32) {
        let Self { spec, status, metadata } = self;
        let has = |condition| Condition::find(&status.conditions, condition, "True").is_some();
        match kind {
            // Otherwise its ReplicaSet stands for it.
            "Deployment" if self.refusal(kind).is_none() => (0, 0),
            "Deployment" => (status.replicas.min(spec.replicas.saturating_sub(1)), spec.replicas),
            // Until a sync gets as far as its status, it says that it wants none.
            "DaemonSet" if status.observed_generation == 0 && metadata.generation > 0 => (0, 1),
            "DaemonSet" => (status.current_number_scheduled, status.desired_number_scheduled),
            "Job" if spec.suspend || ["Complete", "Failed", "FailureTarget"].into_iter().any(has) => (0, 0),
            "Job" => {
                let left = spec.completions.map_or(u32::MAX, |all| all.saturating_sub(status.succeeded));
                (status.active, spec.parallelism.min(left))
            }
            _ => (status.replicas, spec.replicas),
        }
    }

    fn refusal(&self, kind: &str) -> Option<&Condition> {
        let conditions = &self.status.conditions;
        match kind {
            "Deployment" => conditions.iter().find(|condition| condition.reason == "ReplicaSetCreateError"),
            _ => Condition::find(conditions, "ReplicaFailure", "True"),
        }
    }

    /// A condition keeps the first error of a row, so the latest Event comes before it.
    fn short_of_pods(self, kind: &str, events: &HashMap<String, Event>) -> Option<ShortOfPods> {
        let ((has, wants), meta) = (self.pods(kind), &self.metadata);
        if has >= wants || meta.deletion_timestamp.is_some() {
            return None;
        }
        let named = |kind: &str, name: &str| WorkloadName {
            kind: kind.into(),
            namespace: meta.namespace.clone(),
            name: name.into(),
        };
        let (object, owner) =
            (named(kind, &meta.name), meta.owner_references.iter().find(|it| it.kind == "Deployment"));
        let error = events.get(&meta.uid).map(|event| &event.message).or(self.refusal(kind).map(|it| &it.message));
        Some(ShortOfPods {
            workload: owner.map_or(object.clone(), |owner| named(&owner.kind, &owner.name)),
            failed_at: error.and_then(|error| failed_webhook(error)).map(Into::into),
            labels: self.spec.template.metadata.labels,
            object,
            has,
            wants,
        })
    }
}

impl Api {
    /// Gives what could be read, and the first read that failed.
    pub async fn short_of_pods(&self, search: &BackOffSearch) -> (Vec<ShortOfPods>, Option<(Collection, Error)>) {
        let only = if let BackOffSearch::InNamespace(name) = search { Some(name.as_str()) } else { None };
        let (from, mut events) = (within(Collection::new("v1", "events"), only), HashMap::<_, Event>::new());
        let keep_latest = |event: Event| {
            if events.get(&event.involved_object.uid).is_none_or(|it| it.last_timestamp <= event.last_timestamp) {
                events.insert(event.involved_object.uid.clone(), event);
            }
        };
        let params = ListParams::default().fields("reason=FailedCreate").limit(from.page_size());
        let mut failure = self.pages(&from, params, keep_latest).await.err().map(|error| (from, error));

        let everywhere: &[&str] = if *search == BackOffSearch::Everywhere { &WITH_A_CONDITION } else { &[] };
        let of_webhooks = events.values().filter(|event| failed_webhook(&event.message).is_some());
        let told = of_webhooks.map(|Event { involved_object: it, .. }| (&*it.kind, Some(&*it.namespace)));
        let lists: BTreeSet<_> = match only {
            Some(_) => KINDS.map(|(kind, ..)| (kind, only)).into(),
            None => {
                told.filter(|it| !everywhere.contains(&it.0)).chain(everywhere.iter().map(|it| (*it, None))).collect()
            }
        };
        let lists = lists.into_iter().filter_map(|(kind, namespace)| Some((kind, collection(kind, namespace)?)));
        let read = async |(kind, from): &(&str, Collection)| {
            let (mut found, params) = (Vec::new(), ListParams::default().limit(from.page_size()));
            self.pages(from, params, |it: Controller| found.extend(it.short_of_pods(kind, &events))).await?;
            Ok(found)
        };
        let mut all = Vec::new();
        for ((_, from), found) in each(lists, read).await {
            match found {
                Ok(found) => all.extend(found),
                Err(error) => failure = failure.or(Some((from, error))),
            }
        }
        (all, failure)
    }

    /// How many pods each has now. `None` if it cannot be read.
    pub async fn pods_now(&self, all: Vec<ShortOfPods>) -> Vec<(ShortOfPods, Option<u32>)> {
        let read = async |ShortOfPods { object: WorkloadName { kind, namespace, name }, .. }: &ShortOfPods| {
            let now: Controller = self.get(&collection(kind, Some(namespace))?, name).await.ok()??;
            Some(if kind == "Deployment" { now.status.replicas } else { now.pods(kind).0 })
        };
        each(all, read).await
    }
}

fn within(all: Collection, namespace: Option<&str>) -> Collection {
    if let Some(namespace) = namespace { all.within(namespace) } else { all }
}

/// `None` for a kind that is not one of the built-in controllers'.
pub fn collection(kind: &str, namespace: Option<&str>) -> Option<Collection> {
    let (_, version, resource) = KINDS.iter().find(|(known, ..)| *known == kind)?;
    namespace.is_none_or(crate::judge::is_dns_label).then(|| within(Collection::new(version, resource), namespace))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn each_kind_counts_its_pods_in_its_own_way() {
        let failed = json!([{"type": "Failed", "status": "True"}]);
        let refused = json!([{"type": "Progressing", "status": "False", "reason": "ReplicaSetCreateError"}]);
        let cases: [(&str, Value, Value, _); 8] = [
            ("ReplicaSet", json!({"replicas": 3}), json!({"replicas": 1}), (1, 3)),
            ("Deployment", json!({"replicas": 3}), json!({}), (0, 0)),
            ("Deployment", json!({"replicas": 3}), json!({"conditions": refused}), (0, 3)),
            ("DaemonSet", json!({}), json!({"observedGeneration": 1, "desiredNumberScheduled": 2}), (0, 2)),
            ("DaemonSet", json!({}), json!({}), (0, 1)),
            ("Job", json!({"parallelism": 3, "completions": 5}), json!({"succeeded": 4}), (0, 1)),
            ("Job", json!({"parallelism": 1, "suspend": true}), json!({}), (0, 0)),
            ("Job", json!({"parallelism": 1}), json!({"conditions": failed}), (0, 0)),
        ];
        for (kind, spec, status, expected) in cases {
            let object = json!({"metadata": {"generation": 1}, "spec": spec, "status": status});
            assert_eq!(Controller::deserialize(&object).unwrap().pods(kind), expected, "a {kind}: {object}");
        }
    }
}

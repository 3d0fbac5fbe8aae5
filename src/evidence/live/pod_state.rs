//! Reading what is wrong with a pod or its controller from its status.

use jiff::Timestamp;
use serde::Deserialize;

use crate::cluster::{Meta, nullable};
use crate::evidence::objects::Condition;
use crate::judge::{PodTrouble, Upgrade};

/// How a Pod, Deployment, StatefulSet or DaemonSet is doing.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct StatusObject {
    pub metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    phase: String,
    start_time: Option<Timestamp>,
    current_revision: String,
    update_revision: String,
    #[serde(deserialize_with = "nullable")]
    pub conditions: Vec<Condition>,
    #[serde(deserialize_with = "nullable")]
    init_container_statuses: Vec<Container>,
    #[serde(deserialize_with = "nullable")]
    container_statuses: Vec<Container>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Container {
    name: String,
    state: ContainerState,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerState {
    waiting: Option<Condition>,
    terminated: Option<Exit>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Exit {
    exit_code: i32,
}

impl StatusObject {
    /// A Deployment copies this condition from its ReplicaSet.
    pub fn creation_refused(&self) -> Option<String> {
        let conditions = &self.status.conditions;
        let of_replica_set = || conditions.iter().find(|condition| condition.reason == "ReplicaSetCreateError");
        Condition::find(conditions, "ReplicaFailure", "True").or_else(of_replica_set).map(Condition::words)
    }

    /// Of a Deployment or a StatefulSet.
    pub fn upgrade(&self) -> Option<Upgrade> {
        let Status { conditions, current_revision, update_revision, .. } = &self.status;
        let finished = conditions.iter().find(|it| it.reason == "NewReplicaSetAvailable").and_then(|it| it.updated);
        let has_earlier = self.metadata.annotations.revision.as_ref().is_some_and(|revision| revision != "1");
        (has_earlier || current_revision != update_revision)
            .then(|| Upgrade { by: self.metadata.installed_by(|_| true), finished })
    }

    pub fn pod_start(&self) -> Option<Timestamp> {
        self.status.start_time.or(self.metadata.creation_timestamp)
    }

    /// Whether a Deployment has ever had its pods. `None` for other kinds.
    pub fn deployment_was_available(&self) -> Option<bool> {
        let progressing = Condition::find(&self.status.conditions, "Progressing", "True")?;
        // A new Deployment gets both conditions at once, so a later change of this one was from Available.
        let lost = Condition::find(&self.status.conditions, "Available", "False").and_then(|it| it.since);
        Some(progressing.reason == "NewReplicaSetAvailable" || is_later(lost, progressing.since) == Some(true))
    }

    /// For a Pod that is not ready. The kubelet first writes that condition when it starts the pod.
    pub fn pod_was_ready(&self) -> Option<bool> {
        if self.status.phase == "Pending" {
            return Some(false);
        }
        is_later(Condition::find(&self.status.conditions, "Ready", "False")?.since, self.status.start_time)
    }

    /// `None` for a Pod that is ready.
    pub fn pod_trouble(&self) -> Option<PodTrouble> {
        let status = &self.status;
        if self.metadata.deletion_timestamp.is_some() {
            return Some(PodTrouble::Terminating);
        }
        if matches!(status.phase.as_str(), "Succeeded" | "Failed") {
            return Some(PodTrouble::Ended);
        }
        if Condition::find(&status.conditions, "Ready", "True").is_some() {
            return None;
        }
        let containers = status.init_container_statuses.iter().chain(&status.container_statuses);
        let unscheduled = Condition::find(&status.conditions, "PodScheduled", "False");
        let unschedulable = unscheduled.map(|condition| PodTrouble::Unschedulable { message: condition.words() });
        let phase = match (status.phase.as_str(), &self.spec.node_name) {
            ("Running", _) => PodTrouble::NotReady,
            (_, Some(_)) => PodTrouble::Pending,
            (_, None) => PodTrouble::Unbound,
        };
        containers.filter_map(Container::trouble).chain(unschedulable).chain([phase]).min()
    }
}

/// Times are cut to whole seconds, so two of one moment can be a second apart.
fn is_later(time: Option<Timestamp>, than: Option<Timestamp>) -> Option<bool> {
    Some(time?.duration_since(than?).as_secs() > 1)
}

impl Container {
    fn trouble(&self) -> Option<PodTrouble> {
        let crashing = || PodTrouble::CrashLoop { container: self.name.clone() };
        // Between two back-offs, a crashing container shows as terminated.
        if self.state.terminated.as_ref().is_some_and(|exit| exit.exit_code != 0) {
            return Some(crashing());
        }
        let waiting = self.state.waiting.as_ref()?;
        match waiting.reason.as_str() {
            "" | "ContainerCreating" | "PodInitializing" => None,
            "CrashLoopBackOff" => Some(crashing()),
            reason if reason.contains("Image") => Some(PodTrouble::ImagePull { message: waiting.words() }),
            _ => Some(PodTrouble::CannotStart { message: waiting.words() }),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn trouble(status: Value) -> Option<PodTrouble> {
        serde_json::from_value::<StatusObject>(json!({"spec": {"nodeName": "n"}, "status": status}))
            .unwrap()
            .pod_trouble()
    }

    #[test]
    fn a_pod_is_described_by_what_explains_most() {
        use PodTrouble::*;
        let waiting = |reason| json!([{"name": "c", "state": {"waiting": {"reason": reason, "message": "why."}}}]);
        let exited = |code| json!([{"name": "i", "state": {"terminated": {"exitCode": code}}}]);
        let unscheduled = json!([{"type": "PodScheduled", "status": "False", "message": "no nodes."}]);
        for (status, expected) in [
            (json!({"phase": "Pending", "containerStatuses": waiting("ContainerCreating")}), Pending),
            (json!({"phase": "Pending", "conditions": unscheduled}), Unschedulable { message: "no nodes".into() }),
            (json!({"containerStatuses": waiting("ImagePullBackOff")}), ImagePull { message: "why".into() }),
            (json!({"containerStatuses": waiting("CreateContainerError")}), CannotStart { message: "why".into() }),
            (json!({"containerStatuses": waiting("CrashLoopBackOff")}), CrashLoop { container: "c".into() }),
            (json!({"initContainerStatuses": exited(1)}), CrashLoop { container: "i".into() }),
            (json!({"phase": "Running", "initContainerStatuses": exited(0)}), NotReady),
            (json!({"phase": "Failed"}), Ended),
        ] {
            assert_eq!(trouble(status), Some(expected));
        }
        assert_eq!(trouble(json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})), None);
    }
}

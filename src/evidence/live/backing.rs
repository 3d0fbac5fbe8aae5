//! What stands behind a Service, and what ails it.

use std::fmt;

use serde::Deserialize;

use super::wire::Condition;
use crate::cluster::{Meta, nullable};
use crate::judge::text::{self, shell};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Backing {
    /// A read failed, which proves nothing, or the Service is an ExternalName.
    Unknown,
    /// The Service has no selector, so something else writes its endpoints.
    NoSelector,
    /// Its selector matches no Pod, Deployment, StatefulSet or DaemonSet.
    Gone,
    /// `trouble` is `None` if one of its pods is ready.
    Exists { workload: WorkloadName, trouble: Option<Trouble> },
}

/// A Deployment, StatefulSet or DaemonSet; or a Pod, where none of these matches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkloadName {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

/// Messages are printable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trouble {
    ScaledToZero,
    /// The API server refuses to create its pods, as a dead webhook or a quota makes it do.
    CreationRefused {
        message: String,
    },
    /// It wants pods and has none, for no recorded reason.
    NoPods,
    Pod {
        name: String,
        trouble: PodTrouble,
    },
}

/// Ordered from the one that explains most.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodTrouble {
    CrashLoop {
        container: String,
    },
    ImagePull {
        message: String,
    },
    /// Such as a Secret that it mounts and that is missing.
    CannotStart {
        message: String,
    },
    Unschedulable {
        message: String,
    },
    NotReady,
    Pending,
    Terminating,
    Ended,
}

impl Backing {
    pub fn explains_no_endpoints(&self) -> bool {
        !matches!(self, Self::Unknown | Self::Exists { trouble: None, .. })
    }

    /// The kubectl command that shows more of the trouble, or ends it.
    pub fn command(&self) -> Option<String> {
        let Self::Exists { workload, trouble } = self else {
            return None;
        };
        let object = format!("{}/{}", workload.kind.to_ascii_lowercase(), workload.name);
        let action = match trouble {
            None => format!("logs {}", shell(&object)),
            Some(Trouble::ScaledToZero) => format!("scale {} --replicas=1", shell(&object)),
            Some(Trouble::CreationRefused { .. }) => "get events --field-selector reason=FailedCreate".into(),
            Some(Trouble::NoPods) => format!("describe {}", shell(&object)),
            Some(Trouble::Pod { name, trouble: PodTrouble::CrashLoop { container } }) => {
                format!("logs {} -c {} --previous", shell(name), shell(container))
            }
            Some(Trouble::Pod { name, .. }) => format!("describe pod {}", shell(name)),
        };
        Some(format!("kubectl -n {} {action}", shell(&workload.namespace)))
    }
}

/// A clause about the Service.
impl fmt::Display for Backing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("its workload could not be read"),
            Self::NoSelector => f.write_str("it has no selector, so something else must write its endpoints"),
            Self::Gone => f.write_str("its selector matches no Pod, Deployment, StatefulSet or DaemonSet"),
            Self::Exists { workload, trouble: None } => write!(f, "{workload} is ready"),
            Self::Exists { workload, trouble: Some(trouble) } => match trouble {
                Trouble::ScaledToZero => write!(f, "{workload} is scaled to zero"),
                Trouble::CreationRefused { message } => write!(f, "{workload} cannot create its pods: {message}"),
                Trouble::NoPods => write!(f, "{workload} has no pod"),
                Trouble::Pod { trouble, .. } if workload.kind == "Pod" => write!(f, "{workload} {trouble}"),
                Trouble::Pod { name, trouble } => write!(f, "Pod {} of {workload} {trouble}", text::name(name)),
            },
        }
    }
}

impl fmt::Display for WorkloadName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, text::name(&self.namespace), text::name(&self.name))
    }
}

impl fmt::Display for PodTrouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CrashLoop { container } => write!(f, "keeps crashing in container {}", text::name(container)),
            Self::ImagePull { message } => write!(f, "cannot pull its image: {message}"),
            Self::CannotStart { message } => write!(f, "cannot start: {message}"),
            Self::Unschedulable { message } => write!(f, "cannot be scheduled: {message}"),
            Self::NotReady => f.write_str("is running, but not ready"),
            Self::Pending => f.write_str("is pending"),
            Self::Terminating => f.write_str("is being deleted"),
            Self::Ended => f.write_str("has ended"),
        }
    }
}

/// How a Pod, Deployment, StatefulSet or DaemonSet is doing.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct State {
    pub metadata: Meta,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    #[serde(deserialize_with = "nullable")]
    conditions: Vec<Condition>,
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

impl State {
    /// A Deployment copies this condition from its ReplicaSet.
    pub fn creation_refused(&self) -> Option<String> {
        Condition::find(&self.status.conditions, "ReplicaFailure", "True").map(Condition::words)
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
        let phase = if status.phase == "Running" { PodTrouble::NotReady } else { PodTrouble::Pending };
        containers.filter_map(Container::trouble).chain(unschedulable).chain([phase]).min()
    }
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

    fn trouble(status: Value) -> Option<String> {
        let pod: State = serde_json::from_value(json!({"status": status})).unwrap();
        pod.pod_trouble().map(|trouble| trouble.to_string())
    }

    #[test]
    fn a_pod_is_described_by_what_explains_most() {
        let waiting = |reason| json!([{"name": "c", "state": {"waiting": {"reason": reason, "message": "why."}}}]);
        let exited = |code| json!([{"name": "i", "state": {"terminated": {"exitCode": code}}}]);
        let unscheduled = json!([{"type": "PodScheduled", "status": "False", "message": "0/3 nodes are available."}]);
        for (status, expected) in [
            (json!({"phase": "Pending", "containerStatuses": waiting("ContainerCreating")}), "is pending"),
            (json!({"phase": "Pending", "conditions": unscheduled}), "cannot be scheduled: 0/3 nodes are available"),
            (json!({"containerStatuses": waiting("ImagePullBackOff")}), "cannot pull its image: why"),
            (json!({"containerStatuses": waiting("CreateContainerConfigError")}), "cannot start: why"),
            (json!({"containerStatuses": waiting("CrashLoopBackOff")}), "keeps crashing in container c"),
            (json!({"initContainerStatuses": exited(1)}), "keeps crashing in container i"),
            (json!({"phase": "Running", "initContainerStatuses": exited(0)}), "is running, but not ready"),
            (json!({"phase": "Failed"}), "has ended"),
        ] {
            assert_eq!(trouble(status).unwrap(), expected);
        }
        assert_eq!(trouble(json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})), None);
    }
}

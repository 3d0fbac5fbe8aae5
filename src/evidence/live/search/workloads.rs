//! Which objects of any kind have pods, or can get them again.

use serde::Deserialize;
use serde_json::Value;

use super::listed_or_missing;
use crate::cluster::{Api, Collection, Meta};
use crate::evidence::objects::WorkloadObject;
use crate::judge::{InstalledBy, Labels, Listed, Workload};

/// Every page of one built-in kind.
pub(super) async fn read(api: &Api, kind: &str, from: &Collection) -> Listed<Vec<Workload>> {
    let listed = api.list_as(from, None, |object| Ok(workload(kind, &object))).await;
    listed_or_missing(from, listed.map(|all| all.into_iter().flatten().collect()))
}

/// A pod counts until it has ended, even while it is being deleted or if its owner is gone.
pub(super) fn workload(kind: &str, object: &Value) -> Option<Workload> {
    let is_being_deleted = !object["metadata"]["deletionTimestamp"].is_null();
    if (is_being_deleted && kind != "Pod") || (kind == "Job" && has_finished(object)) {
        return None;
    }
    let whole = WorkloadObject::deserialize(object).ok().and_then(|object| object.workload(kind));
    let workload = whole.or_else(|| from_pod_labels(kind, object))?;
    let is_old_revision = workload.derived && workload.is_scaled_to_zero();
    (!is_old_revision).then(|| Workload {
        suspended: object["spec"]["suspend"] == true,
        installers: installers(&object["metadata"]),
        ..workload
    })
}

fn installers(metadata: &Value) -> Vec<InstalledBy> {
    let Ok(metadata) = Meta::deserialize(metadata) else { return Vec::new() };
    let all = [metadata.installed_by(|_| false), metadata.installation().release];
    all.into_iter().flatten().filter(InstalledBy::is_specific).collect()
}

fn has_finished(job: &Value) -> bool {
    let mut conditions = job["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|it| it["status"] == "True" && (it["type"] == "Complete" || it["type"] == "Failed"))
}

/// In place of a whole pod template, a custom kind may have only its labels, or a selector for pods that it runs.
fn from_pod_labels(kind: &str, object: &Value) -> Option<Workload> {
    let (metadata, spec) = (&object["metadata"], &object["spec"]);
    let runs_pods = !(spec["replicas"].is_null() && spec["workloadRef"].is_null());
    let templates = ["template", "podTemplate"].map(|field| &spec[field]["metadata"]["labels"]);
    let mut places =
        templates.into_iter().chain([&spec["podLabels"]]).chain(runs_pods.then(|| &spec["selector"]["matchLabels"]));
    Some(Workload {
        kind: kind.into(),
        namespace: metadata["namespace"].as_str()?.into(),
        name: metadata["name"].as_str()?.into(),
        labels: places.find_map(|labels| Labels::deserialize(labels).ok())?,
        replicas: Deserialize::deserialize(&spec["replicas"]).unwrap_or_default(),
        ..Workload::default()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_counts_while_it_has_pods_or_can_get_them() {
        let pod = json!({"containers": [{"name": "main"}]});
        let template = json!({"template": {"spec": pod}});
        let scaled = |replicas: u32| json!({"replicas": replicas, "template": {"spec": pod}});
        let (none, deleting) = (json!({}), json!({"deletionTimestamp": "2030-01-01T00:00:00Z"}));
        let owned_by = |kind: &str| json!({"ownerReferences": [{"kind": kind}]});
        let condition = |kind: &str| json!({"conditions": [{"type": kind, "status": "True"}]});
        for (case, kind, metadata, spec, status, counts) in [
            ("a pod that is being deleted", "Pod", &deleting, &pod, &none, true),
            ("a pod whose owner may be gone", "Pod", &owned_by("ReplicaSet"), &pod, &none, true),
            ("a pod that has ended", "Pod", &none, &pod, &json!({"phase": "Succeeded"}), false),
            ("a Deployment that is being deleted", "Deployment", &deleting, &template, &none, false),
            ("a suspended Job", "Job", &none, &template, &condition("Suspended"), true),
            ("a completed Job", "Job", &none, &template, &condition("Complete"), false),
            ("a failed Job", "Job", &none, &template, &condition("Failed"), false),
            ("a bare ReplicaSet at zero", "ReplicaSet", &none, &scaled(0), &none, true),
            ("a Deployment's old revision", "ReplicaSet", &owned_by("Deployment"), &scaled(0), &none, false),
            ("a Deployment's present revision", "ReplicaSet", &owned_by("Deployment"), &scaled(1), &none, true),
        ] {
            let object = json!({"metadata": metadata, "spec": spec, "status": status});
            assert_eq!(workload(kind, &object).is_some(), counts, "{case}");
        }
    }
}

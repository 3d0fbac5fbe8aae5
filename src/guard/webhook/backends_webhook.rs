//! The webhook of `breaks-reference`. It names each object, so that the API server sends it no other write.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::serving_pods::{ByService, LastServed};
use crate::judge::checks::service_in_use::CLEAN_UP_USERS;
use crate::judge::{CLUSTER_CONTROLLERS, WorkloadKind, is_object_name};

pub const BACKENDS_PATH: &str = "/validate/backends";

/// CEL takes an expression of 100,000 characters.
const MAX_LIST_BYTES: usize = 90_000;
/// The pods of a Service that has more are not listed: none of them is about to be the last.
const MAX_PODS: usize = 8;

/// Only the old object of a `deletecollection` has a name. A pod is known by [`without_generated_ending`].
const KEY: &str = "request.resource.resource + '/' + request.namespace + '/' + \
    [string(request.operation == 'DELETE' ? oldObject.metadata.name : request.name)].map(name, \
    request.resource.resource != 'pods' ? name : name.substring(0, size(name) - \
    size(name.find('(-[4-9bcdf]{6,10})?-[b-df-hj-np-tv-xz24-9]{5}$|-[0-9]+$'))))[0]";
/// It keeps away rolling updates, scaling up, and changes to metadata. A Scale leaves out `replicas: 0`.
fn can_remove_a_backend() -> String {
    format!(
        "request.operation == 'CREATE' || (\
        request.operation == 'DELETE' ? !has(oldObject.metadata.deletionTimestamp) \
        : request.kind.kind == 'Service' ? object.spec != oldObject.spec \
        : request.kind.kind == 'Scale' ? !has(object.spec) || !has(object.spec.replicas) || object.spec.replicas == 0 \
        : has(object.spec.replicas) && object.spec.replicas == 0 \
        || object.spec.template.metadata.labels != oldObject.spec.template.metadata.labels \
        || object.spec.template.spec.containers.filter(c, has(c.ports)).map(c, c.ports) \
            != oldObject.spec.template.spec.containers.filter(c, has(c.ports)).map(c, c.ports) \
        || object.spec.template != oldObject.spec.template && {MAY_STOP_EVERY_POD})"
    )
}

/// Whether the strategy can stop all pods before a new one is ready. A DaemonSet rounds a percentage up.
const MAY_STOP_EVERY_POD: &str = "[has(object.spec.strategy) ? object.spec.strategy : object.spec.?updateStrategy.orValue({})]\
    .exists(it, it.?type.orValue('OnDelete') == 'Recreate' || it.?type.orValue('OnDelete') == 'RollingUpdate' && \
    [string(it.?rollingUpdate.?maxUnavailable.orValue(1))].exists(down, \
    [string(it.?rollingUpdate.?maxSurge.orValue(0)) in ['0', '0%']].exists(noSurge, \
    [int(has(object.spec.replicas) ? object.spec.replicas : oldObject.status.numberReady)].exists(pods, \
    noSurge && pods <= 1 || (down.endsWith('%') ? down == '100%' || request.kind.kind == 'DaemonSet' : int(down) >= pods)))))";

/// Its own fields, or `None` if there is no backend.
pub fn backends_webhook(backends: &ByService) -> Option<Value> {
    let (mut keys, mut namespaces) = (BTreeSet::new(), BTreeSet::new());
    let mut room = MAX_LIST_BYTES;
    for (name, LastServed { serving, .. }) in backends {
        let workloads = serving.ready.iter().filter_map(|pod| pod.workload.as_deref());
        let workloads: Vec<_> = workloads.filter_map(|it| Some((WorkloadKind::named(&it.kind)?, &it.name))).collect();
        let pods = serving.ready.iter().filter(|pod| pod.workload.is_some()).map(|pod| pod.name.as_str());
        let pods = Some(BTreeSet::from_iter(pods)).filter(|pods| pods.len() <= MAX_PODS).unwrap_or_default();
        let owners = workloads.iter().filter(|(kind, _)| *kind != WorkloadKind::Pod);
        let objects = [("services", name.name.as_str())].into_iter();
        let objects = objects.chain(pods.into_iter().map(|pod| ("pods", without_generated_ending(pod))));
        // An owner's name is whatever the pod's author wrote.
        let objects =
            objects.chain(owners.map(|(kind, name)| (kind.plural(), name.as_str()))).filter(|it| is_object_name(it.1));
        let own: BTreeSet<_> = objects.map(|(plural, own)| format!("'{plural}/{}/{own}'", name.namespace)).collect();
        let Some(left) = room.checked_sub(own.difference(&keys).map(|key| key.len() + 1).sum()) else {
            tracing::warn!(first_left_out = %name, "there are too many backends for breaks-reference to cover all");
            break;
        };
        room = left;
        keys.extend(own);
        namespaces.insert(&name.namespace);
    }
    let rule = |group: &str, operations: &[&str], resources: &[&str]| json!({"operations": operations, "apiGroups": [group], "apiVersions": ["v1"], "resources": resources, "scope": "Namespaced"});
    let rules = [
        rule("", &["UPDATE"], &["services"]),
        rule("", &["CREATE"], &["pods/eviction"]),
        rule("", &["DELETE"], &["pods"]),
        rule("apps", &["UPDATE", "DELETE"], &["deployments", "statefulsets", "daemonsets", "replicasets"]),
        rule("apps", &["UPDATE"], &["deployments/scale", "statefulsets/scale", "replicasets/scale"]),
    ];
    let (keys, can_remove_a_backend) = (Vec::from_iter(keys).join(","), can_remove_a_backend());
    (!keys.is_empty()).then(|| {
        json!({
            "name": "backends.undangle.dev",
            "clientConfig": {"service": {"path": BACKENDS_PATH}},
            "timeoutSeconds": 1,
            "rules": rules,
            "namespaceSelector": {
                "matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}],
            },
            "matchConditions": [
                {"name": "not-a-clean-up", "expression": format!("!(request.userInfo.username in {CLEAN_UP_USERS:?})")},
                {"name": "not-a-rollout", "expression": format!(
                    "request.kind.kind != 'Pod' || !{CLUSTER_CONTROLLERS:?}.exists(own, request.userInfo.username.startsWith(own))"
                )},
                {"name": "removes-a-backend", "expression": format!("({can_remove_a_backend}) && {KEY} in [{keys}]")},
            ],
        })
    })
}

/// The part of a pod's name that its replacement has too, so that a new pod causes no write of the list. It leaves out
/// a StatefulSet's ordinal, or the five random characters and, before them, the hash of a Deployment's template.
fn without_generated_ending(pod: &str) -> &str {
    fn strip<'a>(name: &'a str, lengths: RangeInclusive<usize>, alphabet: &str) -> Option<&'a str> {
        let (start, ending) = name.rsplit_once('-')?;
        (lengths.contains(&ending.len()) && ending.chars().all(|it| alphabet.contains(it))).then_some(start)
    }
    match strip(pod, 5..=5, "bcdfghjklmnpqrstvwxz2456789") {
        Some(start) => strip(start, 6..=10, "456789bcdf").unwrap_or(start),
        None => strip(pod, 1..=usize::MAX, "0123456789").unwrap_or(pod),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::judge::{ReadyPod, Service, ServiceName, ServingPods, Workload};

    fn expression(services: usize, pods: usize, owner: &str) -> String {
        let workload = Arc::new(Workload { kind: "Deployment".into(), name: owner.into(), ..Workload::default() });
        let serving = |number| {
            let pod = |pod| ReadyPod {
                name: format!("hook-{number}-{pod}"),
                node: String::new(),
                ports: Arc::default(),
                workload: Some(workload.clone()),
            };
            let (name, ready) = (ServiceName::new("shop", format!("hook-{number}")), (0..pods).map(pod).collect());
            let service = Service::default();
            let serving = ServingPods::new(name, service, ready);
            (serving.name.clone(), LastServed { serving: serving.into(), is_down: false })
        };
        let webhook = backends_webhook(&(0..services).map(serving).collect()).unwrap();
        webhook["matchConditions"][2]["expression"].as_str().unwrap().into()
    }

    #[test]
    fn a_pod_and_its_replacement_have_one_entry() {
        for pod in ["hook-848f96849d-sb8mt", "hook-x7k2p", "hook-12", "hook"] {
            assert_eq!(without_generated_ending(pod), "hook");
        }
        for (pod, start) in [("hook-db-0", "hook-db"), ("hook-audit-x7k2p", "hook-audit"), ("hook-audit", "hook-audit")]
        {
            assert_eq!(without_generated_ending(pod), start);
        }
    }

    #[test]
    fn the_list_has_only_names_and_stays_within_what_cel_takes() {
        assert!(
            expression(1, 1, "hook").ends_with("['deployments/shop/hook','pods/shop/hook-0','services/shop/hook-0']")
        );
        assert!(expression(1, MAX_PODS + 1, "a'] || true || ['").ends_with(" in ['services/shop/hook-0']"));
        assert!((80_000..100_000).contains(&expression(5000, 2, "hook").len()));
    }
}

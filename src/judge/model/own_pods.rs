//! The `matchCondition` with which `fix` lets a backend start although its webhook is down. This is a stored format.

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::labels::Labels;
use crate::judge::text;

pub const OWN_PODS_CONDITION: &str = "undangle.dev/own-pods";
/// `fix` sets this annotation on a controller's object and removes it again, so that the controller tries at once.
pub const RETRY_ANNOTATION: &str = "undangle.dev/retry";
const VERSION: u32 = 1;

/// The first line of the expression is this, as JSON in a comment. So undangle can read it back without running CEL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnPods {
    version: u32,
    /// When the condition was first added.
    pub time: Timestamp,
    pub workloads: BTreeSet<OwnWorkload>,
    /// The server added it, and keeps it for as long as a deadlock could form.
    #[serde(default, rename = "selfRepair", skip_serializing_if = "std::ops::Not::not")]
    pub self_repair: bool,
}

/// A Deployment, StatefulSet or DaemonSet behind a webhook's Service.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OwnWorkload {
    pub namespace: String,
    pub service: String,
    pub kind: String,
    pub name: String,
    /// Those that the Service selects. A rollback may change the others.
    pub labels: Labels,
    pub service_account: String,
}

/// With the names that the expression gives to the parts of a request. `meta` is of the stored object, if there is one.
const START: &str = "\
![request.userInfo.?username.orValue('')].exists(user,
[request.?namespace.orValue('')].exists(ns,
[request.?name.orValue('')].exists(name,
[(request.resource.group == '' ? '' : request.resource.group + ':') + request.resource.resource
  + (request.?subResource.orValue('') == '' ? '' : '/' + request.subResource)].exists(resource,
[oldObject != null ? oldObject.?metadata.orValue({}) : object != null ? object.?metadata.orValue({}) : dyn({})].exists(meta,
[user in ['system:kube-controller-manager', 'system:cloud-controller-manager'] || user.startsWith('system:node:')
  || user.startsWith('system:serviceaccount:kube-system:') || user.startsWith('eks:')].exists(isSystem,";

/// What a new node needs before it can run any pod.
const FOR_NODES: &str = "
  resource == 'nodes/status' || resource == 'nodes' && (isSystem || request.operation == 'CREATE')
  || resource in ['storage.k8s.io:csinodes', 'serviceaccounts/token']
    && (user.startsWith('system:node:') || user == 'system:kube-controller-manager')
  || resource == 'coordination.k8s.io:leases' && ns in ['kube-node-lease', 'kube-system']
  || ns == 'kube-system' && (resource == 'pods/binding'
    || (resource == 'pods/status' || resource == 'pods' && user in
      ['system:serviceaccount:kube-system:daemon-set-controller', 'system:kube-controller-manager'])
    && meta.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet'))";

/// An update that changes nothing but [`RETRY_ANNOTATION`]. The size keeps it within CEL's cost limit.
const FOR_RETRIES: &str = "
  || request.operation == 'UPDATE'
    && resource in ['services', 'apps:deployments', 'apps:replicasets', 'apps:statefulsets', 'apps:daemonsets']
    && [object.metadata, meta].all(one, size(one.?annotations.orValue({})) <= 200)
    && object.metadata.?annotations[?'undangle.dev/retry'] != meta.?annotations[?'undangle.dev/retry']
    && object.?spec == oldObject.?spec
    && ['labels', 'ownerReferences', 'finalizers'].all(field, object.metadata[?field] == meta[?field])
    && [object.metadata, meta].all(one, one.?annotations.orValue({}).all(key, key == 'undangle.dev/retry'
      || object.metadata.?annotations[?key] == meta.?annotations[?key]))";

/// The resources of which the expression spares some writes, by who makes them or by the object's name.
const PARTLY_SPARED: [&str; 15] = [
    "controllerrevisions",
    "csinodes",
    "daemonsets",
    "daemonsets/status",
    "deployments",
    "deployments/status",
    "endpoints",
    "endpointslices",
    "leases",
    "nodes",
    "nodes/status",
    "replicasets",
    "replicasets/status",
    "statefulsets",
    "statefulsets/status",
];

impl OwnPods {
    /// What an `earlier` condition spares stays spared.
    pub fn new(workloads: &BTreeSet<OwnWorkload>, earlier: Option<&Self>, now: Timestamp) -> Self {
        let is_replaced = |old: &OwnWorkload| workloads.iter().any(|new| new.identity() == old.identity());
        let kept = earlier.iter().flat_map(|earlier| &earlier.workloads).filter(|old| !is_replaced(old));
        let time = earlier.map_or(now, |earlier| earlier.time);
        Self { version: VERSION, time, workloads: kept.chain(workloads).cloned().collect(), self_repair: false }
    }

    pub fn for_self_repair(workloads: &BTreeSet<OwnWorkload>, earlier: Option<&Self>, now: Timestamp) -> Self {
        Self { self_repair: true, ..Self::new(workloads, None, earlier.map_or(now, |earlier| earlier.time)) }
    }

    /// `None` unless this release wrote just that expression.
    pub fn parse(expression: &str) -> Option<Self> {
        let parsed: Self = serde_json::from_str(expression.lines().next()?.strip_prefix("// ")?).ok()?;
        (parsed.version == VERSION && parsed.expression() == expression).then_some(parsed)
    }

    /// False for a request that is spared. It reads every field that may be absent as optional, so it never errors.
    pub fn expression(&self) -> String {
        let own = String::from_iter(self.workloads.iter().map(OwnWorkload::clause));
        format!("// {}\n{START}{FOR_NODES}{FOR_RETRIES}{own}\n))))))", json!(self))
    }

    /// False if the webhook is sure to get such a request as before, whoever sends it. `None` labels are unknown.
    pub fn may_spare(&self, resource: &str, namespace: Option<&str>, labels: Option<&Labels>) -> bool {
        let mut there = self.workloads.iter().filter(|own| namespace == Some(&own.namespace));
        let is_system = namespace == Some("kube-system");
        match resource {
            "pods" | "pods/status" => is_system || there.any(|own| labels.is_none_or(|all| own.has_labels(all))),
            "pods/binding" => is_system || there.next().is_some(),
            "serviceaccounts/token" => true,
            _ => PARTLY_SPARED.contains(&resource),
        }
    }
}

impl OwnWorkload {
    fn identity(&self) -> [&String; 4] {
        [&self.namespace, &self.service, &self.kind, &self.name]
    }

    fn has_labels(&self, labels: &Labels) -> bool {
        self.labels.iter().all(|(key, value)| labels.get(key) == Some(value))
    }

    /// A JSON string is a CEL string too.
    fn clause(&self) -> String {
        let Self { namespace, service, kind, name, labels, service_account } = self;
        let own_user = json!(format!("system:serviceaccount:{namespace}:{service_account}"));
        let (creator, owner) = match kind.as_str() {
            "Deployment" => (
                "replicaset",
                format!(
                    "owner.kind == 'ReplicaSet' && owner.name == {} + meta.?labels[?'pod-template-hash'].orValue('')",
                    json!(format!("{name}-"))
                ),
            ),
            "StatefulSet" => ("statefulset", self.is_the_owner()),
            _ => ("daemon-set", self.is_the_owner()),
        };
        let has = |(key, value)| format!(" && meta.?labels[?{}] == optional.of({})", json!(key), json!(value));
        let (labels, is_the_owner) = (String::from_iter(labels.iter().map(has)), self.is_the_owner());
        let (pod_names, status) = (json!(self.pod_names()), json!(format!("apps:{}s/status", kind.to_lowercase())));
        let [namespace, service, name, service_account] =
            [namespace, service, name, service_account].map(|it| json!(it));
        format!(
            "
  || ns == {namespace} && (
    resource in ['pods', 'pods/status']{labels}
      && (resource == 'pods/status' || request.operation == 'DELETE' && isSystem || request.operation == 'CREATE'
        && user in ['system:serviceaccount:kube-system:{creator}-controller', 'system:kube-controller-manager']
        && object.spec.?serviceAccountName.orValue('default') == {service_account})
      && meta.?ownerReferences.orValue([]).exists(owner, {owner})
    || resource == 'pods/binding' && name.matches({pod_names})
    || isSystem && (resource in ['apps:replicasets', 'apps:replicasets/status', 'apps:controllerrevisions']
        && meta.?ownerReferences.orValue([]).exists(owner, {is_the_owner})
      || resource == {status} && name == {name}
      || resource == 'endpoints' && name == {service}
      || resource == 'discovery.k8s.io:endpointslices'
        && meta.?labels[?'kubernetes.io/service-name'] == optional.of({service}))
    || resource == 'coordination.k8s.io:leases' && user == {own_user})"
        )
    }

    fn is_the_owner(&self) -> String {
        format!("owner.kind == {} && owner.name == {}", json!(self.kind), json!(self.name))
    }

    /// A Binding has nothing but its pod's name. The API server cuts the start of a generated name at 58 characters.
    fn pod_names(&self) -> String {
        const NEVER_CUT: usize = 46;
        let literal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c.to_string() } else { "[.]".into() };
        let start = String::from_iter(self.name.chars().take(NEVER_CUT).map(literal));
        let end = match self.kind.as_str() {
            _ if self.name.len() > NEVER_CUT => "",
            "Deployment" => "-[a-z0-9]+-[a-z0-9]{5}$",
            "StatefulSet" => "-[0-9]+$",
            _ => "-[a-z0-9]{5}$",
        };
        format!("^{start}{end}")
    }
}

impl fmt::Display for OwnWorkload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::name(&format!("{} {}/{}", self.kind, self.namespace, self.name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::sample::{clock, days_from_now, labels, own_workload};

    fn own_pods() -> OwnPods {
        OwnPods::new(&[own_workload()].into(), None, clock().now)
    }

    /// If this fails, a condition that a release has left in a cluster is no longer understood.
    #[test]
    fn version_1_reads_back_and_an_edited_expression_does_not() {
        let released = include_str!("../../../tests/fixtures/own-pods/v1.cel").trim_end();
        assert_eq!(OwnPods::parse(released), Some(own_pods()));
        assert_eq!(OwnPods::parse(&format!("{released} && false")), None);
    }

    #[test]
    fn a_second_condition_keeps_the_time_and_the_other_workloads_of_the_first() {
        let other = OwnWorkload { name: "other".into(), ..own_workload() };
        let rolled_back = OwnWorkload { service_account: "old".into(), ..own_workload() };
        let first = OwnPods::new(&[own_workload(), other.clone()].into(), None, days_from_now(-1));
        let second = OwnPods::new(&[rolled_back.clone()].into(), Some(&first), clock().now);
        assert_eq!((second.time, second.workloads), (first.time, [rolled_back, other].into()));
    }

    #[test]
    fn other_pods_and_other_resources_are_never_spared() {
        let may_spare = |resource, namespace, all| own_pods().may_spare(resource, Some(namespace), Some(&labels(all)));
        assert!(may_spare("pods", "shop", "app=hook,more=yes"));
        assert!(!may_spare("pods", "shop", "app=web"));
        assert!(!may_spare("pods", "bank", "app=hook"));
        assert!(!may_spare("configmaps", "shop", "app=hook"));
    }
}

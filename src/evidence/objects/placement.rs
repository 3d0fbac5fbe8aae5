//! Nodes, and which of them a pod may be scheduled on.

use serde::Deserialize;

use serde::de::IgnoredAny;

use super::scope::LabelSelector;
use super::{LabelledMeta, Resources};
use crate::judge::Labels;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeObject {
    pub metadata: LabelledMeta,
    spec: NodeSpec,
    status: NodeStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    allocatable: Resources,
}

impl NodeObject {
    pub fn allocatable(&self) -> &Resources {
        &self.status.allocatable
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    unschedulable: bool,
    /// A node that is not ready has a taint that says so.
    taints: Vec<Taint>,
}

/// Also a toleration, which has an `operator`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Taint {
    key: String,
    operator: String,
    value: String,
    effect: String,
}

/// The part of a pod's `spec` that the scheduler reads.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    node_selector: Labels,
    tolerations: Vec<Taint>,
    affinity: Affinity,
    pub priority: i64,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    overhead: Resources,
    resources: Requirements,
    volumes: Vec<Volume>,
    topology_spread_constraints: Vec<Spread>,
    resource_claims: Vec<IgnoredAny>,
    scheduler_name: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: Requirements,
    restart_policy: String,
    ports: Vec<ContainerPort>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: Resources,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerPort {
    host_port: u16,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spread {
    when_unsatisfiable: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<PodTerm>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodTerm {
    label_selector: Option<LabelSelector>,
    namespaces: Option<IgnoredAny>,
    namespace_selector: Option<IgnoredAny>,
}

impl PodTerm {
    /// Whether this term, of a pod in the namespace `own`, can be about a pod with these labels.
    pub fn may_select(&self, own: &str, namespace: &str, labels: &Labels) -> bool {
        let reaches = own == namespace || self.namespaces.is_some() || self.namespace_selector.is_some();
        let selects = |it: &LabelSelector| it.clone().selector().iter().all(|one| one.holds_for(labels));
        reaches && self.label_selector.as_ref().is_some_and(selects)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
    pod_affinity: PodAffinity,
    pod_anti_affinity: PodAffinity,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<Terms>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Terms {
    node_selector_terms: Vec<Term>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    match_expressions: Vec<Expression>,
    match_fields: Vec<Expression>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Expression {
    key: String,
    operator: String,
    values: Vec<String>,
}

impl Placement {
    pub fn tolerates_a_cordon(&self) -> bool {
        let cordon =
            Taint { key: "node.kubernetes.io/unschedulable".into(), effect: "NoSchedule".into(), ..Taint::default() };
        self.tolerations.iter().any(|toleration| toleration.tolerates(&cordon))
    }

    /// As the scheduler counts them, with the pod itself as one of `pods`.
    pub fn requests(&self) -> Resources {
        let (mut sidecars, mut at_start) = (Resources::default(), self.resources.requests.clone());
        for container in &self.init_containers {
            let mut running = sidecars.clone();
            running.add(&container.resources.requests);
            at_start.raise_to(&running);
            if container.restart_policy == "Always" {
                sidecars = running;
            }
        }
        let mut total = sidecars;
        self.containers.iter().for_each(|container| total.add(&container.resources.requests));
        total.raise_to(&at_start);
        total.add(&self.overhead);
        total.add(&std::collections::BTreeMap::from([("pods".into(), "1".into())]).into());
        total
    }

    /// What else can rule a node out, and is not worked out here: "its volume".
    pub fn unchecked_constraint(&self) -> Option<&'static str> {
        let Affinity { pod_affinity, pod_anti_affinity, .. } = &self.affinity;
        let constraints = [
            (
                self.volumes.iter().any(|it| it.persistent_volume_claim.is_some() || it.ephemeral.is_some()),
                "its volume",
            ),
            (!pod_affinity.required.is_empty() || !pod_anti_affinity.required.is_empty(), "its pod affinity"),
            (
                self.topology_spread_constraints.iter().any(|it| it.when_unsatisfiable == "DoNotSchedule"),
                "its topology spread",
            ),
            (self.containers.iter().flat_map(|it| &it.ports).any(|port| port.host_port != 0), "its host port"),
            (!self.resource_claims.is_empty(), "its resource claim"),
            (self.scheduler_name.as_deref().is_some_and(|name| name != "default-scheduler"), "its own scheduler"),
        ];
        constraints.into_iter().find(|(applies, _)| *applies).map(|(_, name)| name)
    }

    /// The pods that it keeps away from its own node or zone.
    pub fn repels(&self) -> &[PodTerm] {
        &self.affinity.pod_anti_affinity.required
    }

    pub fn allows(&self, node: &NodeObject) -> bool {
        let mut taints = node.spec.taints.iter().filter(|taint| taint.effect != "PreferNoSchedule");
        let required = self.affinity.node_affinity.required.as_ref();
        (!node.spec.unschedulable || self.tolerates_a_cordon())
            && taints.all(|taint| self.tolerations.iter().any(|toleration| toleration.tolerates(taint)))
            && self.node_selector.iter().all(|(key, value)| node.metadata.labels.get(key) == Some(value))
            && required.is_none_or(|terms| terms.node_selector_terms.iter().any(|term| term.holds_for(&node.metadata)))
    }
}

impl Taint {
    fn tolerates(&self, taint: &Self) -> bool {
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && (self.operator == "Exists" || self.value == taint.value)
    }
}

impl Term {
    /// An empty term matches no node, and the name is the only field that a term can ask for.
    fn holds_for(&self, node: &LabelledMeta) -> bool {
        !(self.match_expressions.is_empty() && self.match_fields.is_empty())
            && self.match_expressions.iter().all(|one| one.holds_for(node.labels.get(&one.key)))
            && self.match_fields.iter().all(|one| one.holds_for(Some(&node.name)))
    }
}

impl Expression {
    fn holds_for(&self, value: Option<&String>) -> bool {
        let number = |text: Option<&String>| text?.parse::<i64>().ok();
        let numbers = number(value).zip(number(self.values.first()));
        match self.operator.as_str() {
            "In" => value.is_some_and(|value| self.values.contains(value)),
            "NotIn" => value.is_none_or(|value| !self.values.contains(value)),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers.is_some_and(|(own, bound)| own > bound),
            "Lt" => numbers.is_some_and(|(own, bound)| own < bound),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn allows(pod: &Value, node: &Value) -> bool {
        let node = json!({"metadata": {"name": "a", "labels": {"pool": "web", "cores": "8"}}, "spec": node});
        from_value::<Placement>(pod.clone()).unwrap().allows(&from_value(node).unwrap())
    }

    #[test]
    fn a_taint_needs_a_toleration_unless_it_is_a_preference() {
        let tainted = |effect| json!({"taints": [{"key": "gpu", "value": "yes", "effect": effect}]});
        for (toleration, node, expected) in [
            (json!({"key": "other", "operator": "Exists"}), tainted("NoSchedule"), false),
            (json!({"key": "other", "operator": "Exists"}), tainted("PreferNoSchedule"), true),
            (json!({"operator": "Exists"}), tainted("NoExecute"), true),
            (json!({"key": "gpu", "value": "yes"}), tainted("NoSchedule"), true),
            (json!({"key": "gpu", "value": "no"}), tainted("NoSchedule"), false),
            (json!({"key": "gpu", "operator": "Exists", "effect": "NoExecute"}), tainted("NoSchedule"), false),
            (json!({"key": "gpu", "operator": "Exists"}), json!({"unschedulable": true}), false),
            (json!({"operator": "Exists"}), json!({"unschedulable": true}), true),
        ] {
            assert_eq!(allows(&json!({"tolerations": [toleration]}), &node), expected, "{toleration} on {node}");
        }
    }

    #[test]
    fn one_term_of_a_required_affinity_must_hold() {
        let term =
            |part: &str, key, operator, value| json!({part: [{"key": key, "operator": operator, "values": [value]}]});
        let label = |key, operator, value| term("matchExpressions", key, operator, value);
        for (terms, expected) in [
            (json!([label("pool", "In", "db")]), false),
            (json!([label("pool", "In", "db"), label("zone", "NotIn", "x")]), true),
            (json!([label("cores", "Gt", "4")]), true),
            (json!([label("cores", "Lt", "4")]), false),
            (json!([label("zone", "Exists", "")]), false),
            (json!([term("matchFields", "metadata.name", "In", "b")]), false),
            (json!([{}]), false),
        ] {
            let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
            assert_eq!(allows(&json!({"affinity": {"nodeAffinity": required}}), &json!({})), expected, "{terms}");
        }
    }
}

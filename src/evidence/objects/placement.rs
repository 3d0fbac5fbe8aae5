//! Nodes, and which of them a pod may be scheduled on.

use serde::Deserialize;

use super::LabelledMeta;
use crate::judge::Labels;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeObject {
    pub metadata: LabelledMeta,
    spec: NodeSpec,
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

/// The part of a pod's `spec` that rules nodes out, whatever else runs on them.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    node_selector: Labels,
    tolerations: Vec<Taint>,
    affinity: Affinity,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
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
    pub fn allows(&self, node: &NodeObject) -> bool {
        let mut taints = node.spec.taints.iter().filter(|taint| taint.effect != "PreferNoSchedule");
        let required = self.affinity.node_affinity.required.as_ref();
        !node.spec.unschedulable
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

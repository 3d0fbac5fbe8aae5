//! The rules, selectors and conditions of a webhook or a policy.

use std::time::Duration;

use serde::Deserialize;

use crate::judge::{Condition, Intercepts, Labels, PolicyScope, Requirement, Rule, Scope, Selector};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct WireRule {
    operations: Option<Vec<String>>,
    api_groups: Option<Vec<Option<String>>>,
    api_versions: Option<Vec<String>>,
    resources: Option<Vec<String>>,
    scope: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LabelSelector {
    match_labels: Option<Labels>,
    match_expressions: Option<Vec<Expression>>,
}

#[derive(Clone, Debug, Deserialize)]
struct Expression {
    key: String,
    operator: Operator,
    values: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct MatchCondition {
    pub(super) name: String,
    pub(super) expression: String,
}

impl MatchCondition {
    pub(super) fn condition(self) -> Condition {
        Condition { name: self.name, expression: self.expression }
    }
}

/// A policy's `matchConstraints`, or a binding's `matchResources`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MatchResources {
    resource_rules: Option<Vec<WireRule>>,
    exclude_resource_rules: Option<Vec<WireRule>>,
    match_policy: Option<String>,
    namespace_selector: Option<LabelSelector>,
    object_selector: Option<LabelSelector>,
}

impl MatchResources {
    /// With no rules, it leaves out no request.
    pub fn scope(self, conditions: Vec<MatchCondition>) -> PolicyScope {
        let rules = |rules: Option<Vec<WireRule>>| Vec::from_iter(rules.into_iter().flatten().map(WireRule::rule));
        let any = || vec!["*".to_owned()];
        let all =
            Rule { operations: any(), groups: any(), versions: any(), resources: vec!["*/*".into()], namespaced: None };
        let scope = Scope {
            rules: Some(rules(self.resource_rules)).filter(|rules| !rules.is_empty()).unwrap_or(vec![all]),
            equivalent: self.match_policy.as_deref() != Some("Exact"),
            namespace_selector: self.namespace_selector.map(LabelSelector::selector).unwrap_or_default(),
            object_selector: self.object_selector.map(LabelSelector::selector).unwrap_or_default(),
            conditions: conditions.into_iter().map(MatchCondition::condition).collect(),
            own_pods: None,
            timeout: Duration::ZERO,
        };
        PolicyScope { scope, excluded: rules(self.exclude_resource_rules) }
    }
}

/// `None` if there are no rules.
pub(super) fn intercepts(
    rules: &[WireRule],
    namespaces: Option<&LabelSelector>,
    selects_objects: bool,
) -> Option<Intercepts> {
    let Rule { mut operations, groups, mut resources, namespaced, .. } = rules.first()?.clone().rule();
    let more = rules.len() > 1 || resources.len() > Intercepts::LISTED;
    resources.truncate(Intercepts::LISTED);
    // There are only four, but a forged request may repeat them.
    operations.truncate(4);
    let every_group = groups.iter().any(|group| group == "*");
    let selects_namespaces = !namespaces.is_none_or(LabelSelector::selects_everything);
    let most_namespaces = namespaces.is_none_or(LabelSelector::only_excludes);
    Some(Intercepts {
        operations,
        resources,
        every_group,
        namespaced,
        selects_namespaces,
        most_namespaces,
        selects_objects,
        more,
    })
}

impl WireRule {
    pub(super) fn rule(self) -> Rule {
        Rule {
            operations: self.operations.unwrap_or_default(),
            // A bare `-` in YAML names the core group.
            groups: self.api_groups.into_iter().flatten().map(Option::unwrap_or_default).collect(),
            versions: self.api_versions.unwrap_or_default(),
            resources: self.resources.unwrap_or_default(),
            namespaced: self.scope.filter(|scope| scope != "*").map(|scope| scope == "Namespaced"),
        }
    }
}

impl LabelSelector {
    pub(super) fn selects_everything(&self) -> bool {
        self.match_labels.iter().all(Labels::is_empty) && self.match_expressions.iter().all(Vec::is_empty)
    }

    fn only_excludes(&self) -> bool {
        let excludes = |it: &Expression| matches!(it.operator, Operator::NotIn | Operator::DoesNotExist);
        self.match_labels.iter().all(Labels::is_empty) && self.match_expressions.iter().flatten().all(excludes)
    }

    pub(super) fn selector(self) -> Selector {
        let equal = |(key, value)| Requirement { key, values: Some(vec![value]), negated: false };
        let expression = |Expression { key, operator, values }| Requirement {
            key,
            values: matches!(operator, Operator::In | Operator::NotIn).then(|| values.unwrap_or_default()),
            negated: matches!(operator, Operator::NotIn | Operator::DoesNotExist),
        };
        let labels = self.match_labels.into_iter().flatten().map(equal);
        labels.chain(self.match_expressions.into_iter().flatten().map(expression)).collect()
    }
}

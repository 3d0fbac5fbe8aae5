//! Which requests the API server sends to an admission webhook.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use strum::IntoStaticStr;

use super::known::Known;
use super::labels::Labels;
use super::own_pods::{OWN_PODS_CONDITION, OwnPods};
use crate::judge::text;

/// The label that the API server gives every namespace.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// The least that `timeoutSeconds` can be.
pub const SHORT_TIMEOUT: Duration = Duration::from_secs(1);

/// The scopes of one configuration, by the name of the webhook.
pub type Scopes = BTreeMap<String, Scope>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    pub rules: Vec<Rule>,
    /// `matchPolicy: Equivalent`: a rule for one version of a resource covers its other versions.
    pub equivalent: bool,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    /// Less the one in `own_pods`.
    pub conditions: Vec<Condition>,
    pub own_pods: Option<OwnPods>,
    /// `timeoutSeconds`.
    pub timeout: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rule {
    pub operations: Vec<String>,
    pub groups: Vec<String>,
    pub versions: Vec<String>,
    pub resources: Vec<String>,
    /// `Some(true)` for `Namespaced`, `Some(false)` for `Cluster`.
    pub namespaced: Option<bool>,
}

/// A `matchCondition`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub name: String,
    pub expression: String,
}

/// All its requirements must hold, so an empty one selects everything.
pub type Selector = Vec<Requirement>;

/// `In`, `NotIn`, `Exists` or `DoesNotExist`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    pub key: String,
    /// `None` stands for any value.
    pub values: Option<Vec<String>>,
    pub negated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
}

impl Operation {
    pub fn id(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub operation: Operation,
    /// Empty for the core group.
    pub group: &'a str,
    pub version: &'a str,
    /// The other versions in which the resource is served.
    pub other_versions: &'a [String],
    /// `pods`, or `pods/status`.
    pub resource: &'a str,
    /// Where the object lives. For a Namespace, its own name.
    pub namespace: Option<&'a str>,
    /// `None` if that namespace's labels are unknown.
    pub namespace_labels: Option<&'a Labels>,
    /// `None` if the object's labels are unknown.
    pub labels: Option<&'a Labels>,
}

impl<'a> Request<'a> {
    /// For a `v1` resource outside any namespace, with unknown labels.
    pub fn new(operation: Operation, group: &'a str, resource: &'a str) -> Self {
        let (namespace, namespace_labels, labels) = (None, None, None);
        Self { operation, group, version: "v1", other_versions: &[], resource, namespace, namespace_labels, labels }
    }

    /// The creation of a pod, or of one of its subresources. A Binding or an Eviction has no labels.
    pub fn for_pod(resource: &'a str, namespace: &'a str, labels: &'a Labels, around: Option<&'a Labels>) -> Self {
        const NONE: &Labels = &Labels::new();
        let labels = Some(if resource == "pods" { labels } else { NONE });
        Self {
            namespace: Some(namespace),
            namespace_labels: around,
            labels,
            ..Self::new(Operation::Create, "", resource)
        }
    }

    fn split_resource(&self) -> (&str, &str) {
        self.resource.split_once('/').unwrap_or((self.resource, ""))
    }

    fn is_namespaced(&self) -> bool {
        self.namespace.is_some() && (self.group, self.split_resource().0) != ("", "namespaces")
    }

    /// No webhook is called for what configures admission itself.
    fn is_exempt(&self) -> bool {
        self.group == "admissionregistration.k8s.io"
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Match {
    No,
    /// With a printable clause that says what it depends on.
    Unsure(String),
    Yes,
}

impl Match {
    pub(in crate::judge) fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::No, _) | (_, Self::No) => Self::No,
            (Self::Yes, other) => other,
            (unsure, _) => unsure,
        }
    }

    pub(in crate::judge) fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Yes, _) | (_, Self::Yes) => Self::Yes,
            (Self::No, other) => other,
            (unsure, _) => unsure,
        }
    }
}

impl From<bool> for Match {
    fn from(matches: bool) -> Self {
        if matches { Self::Yes } else { Self::No }
    }
}

impl Scope {
    pub fn has_a_rule_for(&self, request: &Request) -> bool {
        !request.is_exempt() && self.rules.iter().any(|rule| rule.matches(request, self.equivalent))
    }

    pub fn matches(&self, request: &Request) -> Match {
        let may_spare = |own: &OwnPods| own.may_spare(request.resource, request.namespace, request.labels);
        match self.matches_unrepaired(request) {
            Match::Yes if self.own_pods.as_ref().is_some_and(may_spare) => {
                Match::Unsure(format!("the matchCondition {OWN_PODS_CONDITION}"))
            }
            matches => matches,
        }
    }

    /// Whether some request that `other` matches is sure to reach this webhook too, leaving exclusions aside.
    pub fn overlaps(&self, other: &Self) -> bool {
        let share = |a: &[String], b: &[String]| {
            let covers =
                |wide: &str, narrow: &str| wide == narrow || wide == "*/*" || (wide == "*" && !narrow.contains('/'));
            a.iter().any(|a| b.iter().any(|b| covers(a, b) || covers(b, a)))
        };
        let meet = |a: &Rule, b: &Rule| {
            share(&a.operations, &b.operations) && share(&a.groups, &b.groups) && share(&a.resources, &b.resources)
        };
        let is_as_wide = |own: &Selector, other: &Selector| own.iter().all(|it| it.negated || other.contains(it));
        self.rules.iter().any(|own| other.rules.iter().any(|rule| meet(own, rule)))
            && is_as_wide(&self.namespace_selector, &other.namespace_selector)
            && is_as_wide(&self.object_selector, &other.object_selector)
    }

    /// As if `fix` had not added its condition.
    pub fn matches_unrepaired(&self, request: &Request) -> Match {
        if !self.has_a_rule_for(request) {
            return Match::No;
        }
        let namespace = request.namespace.into_iter().flat_map(|name| {
            self.namespace_selector.iter().map(move |requirement| match requirement.key.as_str() {
                NAME_LABEL => requirement.matches(Known::Present(name), "namespace"),
                key => requirement.matches(label(request.namespace_labels, key), "namespace"),
            })
        });
        let object = self.object_selector.iter().map(|one| one.matches(label(request.labels, &one.key), "object"));
        namespace.chain(object).chain(self.conditions.iter().map(Condition::matches)).fold(Match::Yes, Match::and)
    }
}

fn label<'a>(labels: Option<&'a Labels>, key: &str) -> Known<&'a str> {
    labels.map_or(Known::Unknown, |labels| labels.get(key).map(String::as_str).into())
}

impl Rule {
    fn matches(&self, request: &Request, equivalent: bool) -> bool {
        let lists = |list: &[String], wanted: &str| list.iter().any(|item| item == "*" || item == wanted);
        let (resource, subresource) = request.split_resource();
        let names_resource = |pattern: &String| {
            let (main, sub) = pattern.split_once('/').unwrap_or((pattern, ""));
            (main == "*" || main == resource) && (sub == "*" || sub == subresource)
        };
        let other_version = || request.other_versions.iter().any(|version| lists(&self.versions, version));
        lists(&self.operations, request.operation.id())
            && lists(&self.groups, request.group)
            && (lists(&self.versions, request.version) || equivalent && other_version())
            && self.resources.iter().any(names_resource)
            && self.namespaced.is_none_or(|namespaced| namespaced == request.is_namespaced())
    }
}

impl Requirement {
    pub fn holds_for(&self, labels: &Labels) -> bool {
        self.matches(label(Some(labels), &self.key), "") == Match::Yes
    }

    fn matches(&self, value: Known<&str>, owner: &str) -> Match {
        let found = match value {
            Known::Unknown => return Match::Unsure(format!("the {owner}'s label {}", text::name(&self.key))),
            Known::Missing => false,
            Known::Present(value) => self.values.as_ref().is_none_or(|values| values.iter().any(|one| one == value)),
        };
        (found != self.negated).into()
    }
}

/// As a label selector has it.
impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.values, self.negated) {
            (Some(values), false) => write!(f, "{} in ({})", self.key, values.join(",")),
            (Some(values), true) => write!(f, "{} notin ({})", self.key, values.join(",")),
            (None, false) => f.write_str(&self.key),
            (None, true) => write!(f, "!{}", self.key),
        }
    }
}

impl Condition {
    /// Most conditions read the user or the object's body, which only the real request has. So CEL is not run.
    pub fn constant(&self) -> Option<bool> {
        self.expression.trim().parse().ok()
    }

    fn matches(&self) -> Match {
        match self.constant() {
            Some(constant) => constant.into(),
            None => Match::Unsure(format!("the matchCondition {}", text::name(&self.name))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::sample::{labels, scope};

    fn pod() -> Request<'static> {
        Request { namespace: Some("shop"), ..Request::new(Operation::Create, "", "pods") }
    }

    fn requirement(key: &str, value: &str, negated: bool) -> Selector {
        vec![Requirement { key: key.into(), values: Some(vec![value.into()]), negated }]
    }

    #[test]
    fn a_star_covers_subresources_only_after_a_slash() {
        let status = Request { resource: "pods/status", ..pod() };
        for (pattern, main, sub) in
            [("pods", true, false), ("*", true, false), ("pods/*", true, true), ("*/status", false, true)]
        {
            assert_eq!(scope("", pattern).matches(&pod()), main.into(), "{pattern}");
            assert_eq!(scope("", pattern).matches(&status), sub.into(), "{pattern}");
        }
    }

    #[test]
    fn another_version_matches_only_under_the_equivalent_policy() {
        let mut scope = scope("", "pods");
        scope.rules[0].versions = vec!["v2".into()];
        let others = ["v2".to_owned()];
        let request = Request { other_versions: &others, ..pod() };
        assert_eq!(scope.matches(&request), Match::No);
        scope.equivalent = true;
        assert_eq!(scope.matches(&request), Match::Yes);
        assert_eq!(scope.matches(&pod()), Match::No);
    }

    #[test]
    fn a_namespace_is_cluster_scoped_yet_meets_the_namespace_selector() {
        let mut scope = Scope { namespace_selector: requirement(NAME_LABEL, "shop", true), ..scope("", "*") };
        scope.rules[0].namespaced = Some(false);
        let namespace = |name| Request { namespace: Some(name), ..Request::new(Operation::Create, "", "namespaces") };
        assert_eq!(scope.matches(&namespace("shop")), Match::No);
        assert_eq!(scope.matches(&namespace("bank")), Match::Yes);
        assert_eq!(scope.matches(&Request { namespace: Some("bank"), ..pod() }), Match::No);
        assert_eq!(scope.matches(&Request::new(Operation::Create, "", "nodes")), Match::Yes);
    }

    #[test]
    fn what_is_unknown_leaves_it_unsure_unless_something_else_says_no() {
        let mut scope = Scope { object_selector: requirement("app", "web", false), ..scope("", "pods") };
        assert_eq!(scope.matches(&pod()), Match::Unsure("the object's label app".into()));
        scope.conditions.push(Condition { name: "people".into(), expression: "request.userInfo.uid != ''".into() });
        let (web, other) = (labels("app=web"), labels("app=db"));
        let unsure = Match::Unsure("the matchCondition people".into());
        assert_eq!(scope.matches(&Request { labels: Some(&web), ..pod() }), unsure);
        assert_eq!(scope.matches(&Request { labels: Some(&other), ..pod() }), Match::No);
    }

    #[test]
    fn nothing_matches_a_webhook_configuration() {
        let request = Request::new(Operation::Delete, "admissionregistration.k8s.io", "mutatingwebhookconfigurations");
        assert_eq!(scope("*", "*").matches(&request), Match::No);
    }
}

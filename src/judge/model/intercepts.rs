//! What a webhook intercepts, in words.

use crate::judge::text;

/// The resources that webhooks match most often: the plural, the kind, and whether it has a namespace.
pub const COMMON_KINDS: [(&str, &str, bool); 12] = [
    ("pods", "Pod", true),
    ("deployments", "Deployment", true),
    ("statefulsets", "StatefulSet", true),
    ("daemonsets", "DaemonSet", true),
    ("jobs", "Job", true),
    ("services", "Service", true),
    ("ingresses", "Ingress", true),
    ("configmaps", "ConfigMap", true),
    ("secrets", "Secret", true),
    ("persistentvolumeclaims", "PersistentVolumeClaim", true),
    ("namespaces", "Namespace", false),
    ("nodes", "Node", false),
];

/// Enough of a webhook's scope to tell a person what it intercepts: the start of its first rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Intercepts {
    pub operations: Vec<String>,
    /// At most [`Self::LISTED`].
    pub resources: Vec<String>,
    pub every_group: bool,
    /// `Some(true)` for `Namespaced`, `Some(false)` for `Cluster`.
    pub namespaced: Option<bool>,
    pub selects_namespaces: bool,
    /// Its `namespaceSelector`, if any, only leaves some out.
    pub most_namespaces: bool,
    /// By an `objectSelector` or a `matchCondition`.
    pub selects_objects: bool,
    /// There are more resources or rules.
    pub more: bool,
}

/// How much fails with a reference. The wider one is the greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Breadth {
    any_object: bool,
    most_namespaces: bool,
    every_kind: bool,
    pods: bool,
    a_common_kind: bool,
    every_namespace: bool,
}

impl Breadth {
    /// Of a conversion or an aggregated API.
    pub(super) const OWN_KINDS: Self = Self {
        any_object: true,
        most_namespaces: true,
        every_namespace: true,
        every_kind: false,
        pods: false,
        a_common_kind: false,
    };
}

/// "a, b or c".
fn one_of(words: Vec<String>) -> String {
    words.join(" or ").replacen(" or ", ", ", words.len().saturating_sub(2))
}

impl Intercepts {
    pub const LISTED: usize = 3;

    pub fn is_on_a_core_kind_everywhere(&self) -> bool {
        let Breadth { any_object, most_namespaces, every_kind, a_common_kind, .. } = self.breadth();
        any_object && most_namespaces && (every_kind || a_common_kind)
    }

    pub fn breadth(&self) -> Breadth {
        Breadth {
            any_object: !self.selects_objects,
            most_namespaces: self.most_namespaces,
            pods: self.resources.iter().any(|resource| resource == "pods"),
            every_namespace: !self.selects_namespaces,
            every_kind: self.every_group && self.resources.iter().any(|resource| resource.starts_with('*')),
            a_common_kind: self
                .resources
                .iter()
                .any(|resource| COMMON_KINDS.iter().any(|(plural, ..)| plural == resource)),
        }
    }

    /// "creating any Pod, in every namespace".
    pub fn describe(&self) -> String {
        let verb = |operation: &String| match operation.as_str() {
            "CREATE" => "creating",
            "UPDATE" => "updating",
            "DELETE" => "deleting",
            "CONNECT" => "connecting to",
            _ => "writing",
        };
        let known = |resource: &str| COMMON_KINDS.iter().find(|(plural, ..)| *plural == resource);
        let is_wildcard = |resource: &str| matches!(resource, "*" | "*/*");
        let noun = |resource: &String| match known(resource) {
            Some((_, kind, _)) => (*kind).into(),
            None if is_wildcard(resource) && self.every_group => "object".into(),
            None if is_wildcard(resource) => "object of its API groups".into(),
            None => text::name(resource),
        };
        // The scope `*` does not tell whether an unknown resource has a namespace.
        let has_namespace = |resource: &String| is_wildcard(resource) || known(resource).is_some_and(|kind| kind.2);
        let place = match self.namespaced {
            Some(false) => "",
            _ if self.selects_namespaces => ", in the namespaces that it selects",
            Some(true) => ", in every namespace",
            None if self.resources.iter().any(has_namespace) => ", in every namespace",
            None => "",
        };
        format!(
            "{} any {}{}{place}{}",
            one_of(self.operations.iter().map(verb).map(Into::into).collect()),
            one_of(self.resources.iter().map(noun).collect()),
            if self.selects_objects { " that it selects" } else { "" },
            if self.more { ", among others" } else { "" },
        )
    }
}

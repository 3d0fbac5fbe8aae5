//! A read that failed, and the RBAC rules that would have allowed it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::judge::text;

/// Many backends can share one, so it is cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MissingRead {
    /// A printable clause: "cannot list pods in shop: ...".
    pub message: Arc<str>,
    /// Set if the API server's authorizer refused the read.
    pub lacks: Option<Arc<Permission>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permission {
    pub verb: String,
    pub group: String,
    pub resource: String,
}

/// What a read gave. It is all that there is only if nothing is `missing`.
#[derive(Clone, Debug, Default)]
pub struct Listed<T> {
    pub found: T,
    pub missing: Vec<MissingRead>,
}

impl<T> Listed<T> {
    pub fn complete(found: T) -> Self {
        Self { found, missing: Vec::new() }
    }
}

impl<T: Default> Listed<T> {
    pub fn failed(read: MissingRead) -> Self {
        Self { found: T::default(), missing: vec![read] }
    }
}

impl<T> Listed<Vec<T>> {
    pub fn append(&mut self, mut other: Self) {
        self.found.append(&mut other.found);
        self.missing.append(&mut other.missing);
    }
}

/// The `rules` of a ClusterRole.
#[derive(Clone, Debug, Serialize)]
pub struct RbacRules(Vec<RbacRule>);

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct RbacRule {
    api_groups: [String; 1],
    resources: BTreeSet<String>,
    verbs: [String; 1],
}

impl RbacRules {
    /// One rule for each API group and verb, with no wildcard. `None` if no read lacked a permission.
    pub fn allowing<'a>(reads: impl IntoIterator<Item = &'a MissingRead>) -> Option<Self> {
        let mut resources = BTreeMap::<_, BTreeSet<_>>::new();
        for Permission { verb, group, resource } in reads.into_iter().filter_map(|read| read.lacks.as_deref()) {
            resources.entry((group, verb)).or_default().insert(resource.clone());
        }
        let rule = |((group, verb), resources): ((&String, &String), _)| RbacRule {
            api_groups: [group.clone()],
            resources,
            verbs: [verb.clone()],
        };
        (!resources.is_empty()).then(|| Self(resources.into_iter().map(rule).collect()))
    }
}

/// A sentence, and YAML that can be pasted below `rules:`.
impl fmt::Display for RbacRules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("To allow these reads, add these rules to a ClusterRole of yours:")?;
        for RbacRule { api_groups, resources, verbs } in &self.0 {
            let (groups, resources, verbs) = (quoted(api_groups), quoted(resources), quoted(verbs));
            write!(f, "\n  - {{apiGroups: [{groups}], resources: [{resources}], verbs: [{verbs}]}}")?;
        }
        Ok(())
    }
}

fn quoted<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(names.into_iter().map(|name| serde_json::json!(text::printable(name)).to_string())).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refused(verb: &str, group: &str, resource: &str) -> MissingRead {
        let permission = Permission { verb: verb.into(), group: group.into(), resource: resource.into() };
        MissingRead { message: "".into(), lacks: Some(permission.into()) }
    }

    #[test]
    fn the_rules_name_each_resource_once_and_read_back_as_yaml() {
        let reads = [
            refused("list", "batch", "jobs"),
            refused("list", "batch", "cronjobs"),
            refused("list", "batch", "jobs"),
            refused("get", "", "namespaces"),
            refused("list", "odd.test", "a\"], verbs: [\"*"),
        ];
        let text = RbacRules::allowing(&reads).unwrap().to_string();
        let rules: serde_json::Value = serde_saphyr::from_str(text.split_once('\n').unwrap().1).unwrap();
        let expected = serde_json::json!([
            {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]},
            {"apiGroups": ["batch"], "resources": ["cronjobs", "jobs"], "verbs": ["list"]},
            {"apiGroups": ["odd.test"], "resources": ["a\"], verbs: [\"*"], "verbs": ["list"]},
        ]);
        assert_eq!(rules, expected);
    }

    #[test]
    fn a_read_that_timed_out_needs_no_rule() {
        assert!(RbacRules::allowing(&[MissingRead { message: "".into(), lacks: None }]).is_none());
    }
}

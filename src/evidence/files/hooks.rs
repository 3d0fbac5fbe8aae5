//! Helm's and Argo CD's hooks.

use super::yaml::tree::Node;

/// The Job or Pod of a Helm or Argo CD hook runs once and ends.
pub fn is_hook(node: &Node, kind: &str) -> bool {
    is_temporary(node) || (matches!(kind, "Job" | "Pod") && hook_values(node, "hook").next().is_some())
}

/// A hook that an install does not create, or that it deletes again.
pub fn is_temporary(node: &Node) -> bool {
    let is_apart = |event: &str| event.starts_with("test") || event.ends_with("delete") || event.ends_with("Delete");
    let is_deleted = |policy| matches!(policy, "hook-succeeded" | "HookSucceeded");
    hook_values(node, "hook").next().is_some()
        && (hook_values(node, "hook").all(is_apart) || hook_values(node, "hook-delete-policy").any(is_deleted))
}

/// The items of Helm's or Argo CD's annotation of this name.
fn hook_values<'n>(node: &'n Node, name: &'static str) -> impl Iterator<Item = &'n str> {
    let annotations = node.get("metadata.annotations").map_or(&[][..], Node::entries);
    let own = annotations.iter().filter(
        move |(key, _)| matches!(key.split_once('/'), Some(("helm.sh" | "argocd.argoproj.io", own)) if own == name),
    );
    own.filter_map(|(_, value)| value.text()).flat_map(|text| text.split(',')).map(str::trim)
}

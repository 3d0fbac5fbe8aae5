//! What can still be told about a text that does not parse.

use super::renderable::Renderable;
use crate::judge::Kind;

const BACKEND_KINDS: [&str; 9] =
    ["Service", "Endpoints", "EndpointSlice", "Pod", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Rollout"];

/// If not, the file can be skipped: no finding depends on it.
pub fn names_a_checked_kind(bytes: &[u8]) -> bool {
    // UTF-16 with no byte order mark has a zero beside each letter.
    let text = String::from_utf8_lossy(bytes).replace('\0', "");
    let is_checked = |kind: &str| {
        let kind = kind.strip_suffix("List").unwrap_or(kind);
        BACKEND_KINDS.contains(&kind)
            || Kind::ALL.iter().any(|it| it.name() == kind)
            || Renderable::is_object_kind(kind)
    };
    // A chart's values may have `kind: Deployment` too, but no `apiVersion` with it.
    let is_manifest = text.contains("apiVersion");
    kinds(&text).any(|(kind, is_outermost)| (is_manifest || is_outermost) && is_checked(kind))
}

pub fn is_in_a_secret(text: &str, byte: usize) -> bool {
    let (before, after) = text.split_at(text.floor_char_boundary(byte));
    let document = before.rfind("\n---").unwrap_or(0)..before.len() + after.find("\n---").unwrap_or(after.len());
    kinds(&text[document]).any(|kind| kind == ("Secret", true))
}

/// The word after each `kind:`, and whether that begins its line.
fn kinds(text: &str) -> impl Iterator<Item = (&str, bool)> {
    text.match_indices("kind").filter_map(|(at, key)| {
        let is_padding = |c: char| matches!(c, '"' | '\'' | ' ' | '\t');
        let value =
            text[at + key.len()..].trim_start_matches(is_padding).strip_prefix(':')?.trim_start_matches(is_padding);
        Some((value.split(|c: char| !c.is_ascii_alphanumeric()).next()?, at == 0 || text[..at].ends_with('\n')))
    })
}

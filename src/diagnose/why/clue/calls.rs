//! The errors that tell of one failed call or read.

use std::sync::LazyLock;

use regex::Regex;

use super::paste::is_placeholder;
use super::{Clue, detail, word};
use crate::judge::{Cause, Failure, Url};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PastedCall {
    pub failure: Failure,
    pub cause: Option<&'static Cause>,
    pub url: Option<Url>,
}

impl PastedCall {
    /// From the text that follows the name of what was called.
    pub(super) fn read(detail: &str) -> Self {
        let starts = ["ailed calling webhook, ", "failed calling ", "conversion webhook for ", " failed with: "];
        let own = &detail[..starts.iter().filter_map(|next| detail.find(next)).min().unwrap_or(detail.len())];
        let url = own.split_once("Post ").map(|(_, rest)| rest.trim_start_matches(['"', '\'']));
        let url = url.and_then(|rest| rest.split(['"', '\'', '?']).next()).map(|url| url.replace(' ', ""));
        let url = url.filter(|url| url.starts_with("https://") && !is_placeholder(url.split('/').nth(2).unwrap_or("")));
        let cause = Cause::of(own).map(|(cause, _)| cause);
        Self {
            failure: cause.map_or_else(|| Failure::of(own), |cause| cause.failure),
            cause,
            url: url.and_then(|url| Url::parse(&url)),
        }
    }
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("it is tested")
}

/// The name may have lost its quotes. A space within it is a line break.
pub(super) fn webhooks(text: &str) -> Vec<Clue> {
    static CALL: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"[Ff]ailed calling (?:admission )?webhook (?:"([^"]+)"|'([^']+)'|([^\s:"']+):)"#));
    let failed_open = text.contains("failing open");
    let clue = |found: regex::Captures| {
        let name = found.iter().skip(1).flatten().next()?.as_str().replace(' ', "");
        let name = Some(name).filter(|name| name.len() < 256)?;
        let call = PastedCall::read(detail(&text[found.get(0)?.end()..]));
        Some(Clue::Webhook { name, call, failed_open })
    };
    CALL.captures_iter(text).filter_map(clue).collect()
}

/// From `GROUP/VERSION, Kind=KIND failed: ...`, in which both may be placeholders.
pub(super) fn conversion(rest: &str) -> Clue {
    let (group_version, call) = (word(rest), PastedCall::read(rest));
    let kind = rest[group_version.len()..].strip_prefix(", Kind=").map(word).filter(|kind| !kind.is_empty());
    match (group_version.split_once('/').filter(|(group, _)| !is_placeholder(group)), kind) {
        (Some((group, _)), Some(kind)) => Clue::Conversion { group: group.into(), kind: kind.into(), call },
        _ => Clue::SomeConversion(Some(call)),
    }
}

/// An APIService in its condition, or in the API server's log.
pub(super) fn api_services(text: &str) -> Vec<Clue> {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r#"\b(?<version>v[0-9][a-z0-9]*)\.(?<group>[a-z0-9.-]+)"? failed with: |failing or missing response from \S*?/apis/(?<in_group>[a-z0-9.-]+)/(?<in_version>v[0-9][a-z0-9]*)"#,
        )
    });
    let clue = |found: regex::Captures| {
        let part = |name, other| Some(found.name(name).or(found.name(other))?.as_str().to_owned());
        let call = Some(PastedCall::read(detail(&text[found.get(0)?.end()..])));
        Some(Clue::Api { group: part("group", "in_group")?, version: part("version", "in_version"), call })
    };
    NAMED.captures_iter(text).filter_map(clue).collect()
}

/// The reads of a named resource or kind that ran out of time.
pub(super) fn slow_reads(text: &str) -> Vec<Clue> {
    const TIMED_OUT: &str = "(?:deadline exceeded|Client\\.Timeout|stream error|[Tt]imeout: |timed out|time allotted)";
    static READS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            r"time allotted[a-z, ]* \((?:get|list) (?<name>[a-z0-9]+)\.(?<group>[a-z0-9.-]+)".into(),
            format!(
                r#"Get "?\S*?/apis/(?<group>[a-z0-9.-]+)/v[a-z0-9]+/(?:namespaces/[^/\s]+/)?(?<name>[a-z0-9]+)\S* [^"]{{0,80}}?{TIMED_OUT}"#
            ),
            format!(r#"to list (?<group>[a-z0-9.-]+)/v[a-z0-9]+, Kind=(?<name>[A-Za-z0-9]+): [^"]{{0,80}}?{TIMED_OUT}"#),
            r"(?:failed waiting for|to be synced for Kind) \*v[a-z0-9]+\.(?<name>[A-Za-z0-9]+)".into(),
        ]
        .map(|pattern: String| regex(&pattern))
    });
    let clue = |found: regex::Captures| Clue::SlowRead {
        group: found.name("group").map(|group| group.as_str().into()),
        name: found["name"].into(),
    };
    READS.iter().flat_map(|read| read.captures_iter(text)).map(clue).collect()
}

//! Finds the API server's own words in a pasted error, whichever program wrapped them.

use std::collections::{BTreeSet, HashSet};

use crate::judge::{Check, Failure, Kind, Url};

/// What an error says about its cause.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Clue {
    /// An admission webhook could not be called.
    Webhook {
        name: String,
        call: FailedCall,
    },
    /// This `matchCondition` could not be evaluated.
    Condition(String),
    /// A policy lacks its parameter, or that parameter's kind, so it judged nothing.
    Policy {
        name: String,
        binding: Option<String>,
    },
    /// A policy could not be evaluated for another cause.
    PolicyError(String),
    /// An admission webhook or a policy answered, and said no.
    Denied {
        name: String,
    },
    /// undangle refused a write that would have left a reference dangling.
    Guarded(Check),
    /// undangle's fence refused an object of this CRD.
    Fenced(String),
    Conversion {
        group: String,
        kind: String,
        call: FailedCall,
    },
    /// An aggregated API is unavailable.
    Api {
        group: String,
        version: Option<String>,
    },
    /// The same, in an error that does not say which.
    SomeApi,
    /// The watch cache of some resource cannot start, as when its conversion fails.
    SomeConversion,
    TerminatingNamespace(String),
    TerminatingCrd,
    /// A client's discovery lacks this kind.
    NoKind {
        group: String,
        kind: String,
    },
    /// A request ran out of time, and the error does not say what held it up.
    SlowRequest,
    /// No more than a part of an error, whose words may include the name of a webhook or a Service.
    Fragment {
        words: BTreeSet<String>,
        failure: Option<Failure>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FailedCall {
    pub failure: Failure,
    pub url: Option<Url>,
}

/// How far past its first words an error's details can lie.
const DETAIL_BYTES: usize = 1000;
const UNAVAILABLE: &str = "the server is currently unable to handle the request";

/// Of the API server, and of the garbage collector, which watches every kind.
const CACHE_ERRORS: [&str; 4] = [
    "storage is (re)initializing",
    "unable to sync caches for garbage collector",
    "waiting for dependency graph builder sync",
    "failed to list *v1.PartialObjectMetadata",
];
const NO_PARAMETER: [&str; 3] = ["no params", "failed to find resource referenced by paramKind", "not yet synced"];
const TIMEOUTS: [&str; 2] = ["request did not complete within", "unable to return a response in the time allotted"];

/// The clues in a pasted text, or else the text as a fragment.
pub fn read(pasted: &str) -> Vec<Clue> {
    let fragment = || {
        let text = flatten(pasted);
        // A plain word, such as "webhook", is a name only in quotes or on its own.
        let quoted = text.split('"').skip(1).step_by(2).chain([text.trim()]);
        let words = text.split(|c| !in_name(c)).map(|word| word.trim_matches(['.', '/']));
        let words = words.filter(|word| word.contains(['.', '-', '/'])).chain(quoted).filter(|word| word.len() < 256);
        let failure = Some(Failure::of(&text)).filter(|failure| *failure != Failure::Other);
        vec![Clue::Fragment { words: words.map(Into::into).collect(), failure }]
    };
    Some(clues(pasted)).filter(|clues| !clues.is_empty()).unwrap_or_else(fragment)
}

/// Each clue once.
pub fn clues(pasted: &str) -> Vec<Clue> {
    let text = flatten(pasted);
    let after = |marker: &'static str| text.match_indices(marker).map(|(at, found)| detail(&text[at + found.len()..]));
    let mut clues = Vec::new();

    for rest in after("failed calling webhook \"").chain(after("failed calling admission webhook \"")) {
        clues.extend(quoted(rest).map(|name| Clue::Webhook { name, call: call(rest) }));
    }
    clues.extend(after("conversion webhook for ").map(|rest| conversion(rest).unwrap_or(Clue::SomeConversion)));
    clues.extend(after("no matches for kind \"").filter_map(no_kind));
    clues.extend(after("admission webhook \"").filter_map(|rest| {
        let (_, verdict) = rest.split_once('"').filter(|(_, verdict)| verdict.starts_with(" denied"))?;
        Some(denial(quoted(rest)?, verdict))
    }));
    clues.extend(after("ValidatingAdmissionPolicy '").filter_map(|rest| {
        let (names, verdict) = rest.split_once("' denied request")?;
        let (name, binding) =
            names.split_once("' with binding '").map_or((names, None), |(name, it)| (name, Some(it.into())));
        let verdict = verdict.split("ValidatingAdmissionPolicy '").next()?;
        Some(match verdict.starts_with(": failed to configure ") {
            true if NO_PARAMETER.iter().any(|words| verdict.contains(words)) => {
                Clue::Policy { name: name.into(), binding }
            }
            false if !verdict.contains("' resulted in error: ") => denial(name.into(), verdict),
            _ => Clue::PolicyError(name.into()),
        })
    }));

    let named = ["stale GroupVersion discovery: ", "get resource list for ", "list of server APIs: "];
    let mut apis: Vec<_> = named.into_iter().flat_map(after).filter_map(|rest| api(word(rest))).collect();
    for (at, _) in text.match_indices(UNAVAILABLE) {
        let ahead = text[..at].strip_suffix(": ").and_then(|ahead| api(ahead.rsplit(|c| !in_name(c)).next()?));
        apis.extend(ahead.or_else(|| requested_group(detail(&text[at + UNAVAILABLE.len()..]))));
    }
    if text.contains("Metrics API not available") {
        apis.push(Clue::Api { group: "metrics.k8s.io".into(), version: None });
    }
    // Inside another error, these words are that error's own cause.
    if clues.is_empty() && apis.is_empty() && (text.contains(UNAVAILABLE) || text.contains("(ServiceUnavailable)")) {
        apis.push(Clue::SomeApi);
    }
    clues.extend(apis);

    clues.extend(after("new content in namespace ").map(|rest| Clue::TerminatingNamespace(word(rest).into())));
    clues.extend(after("object is being deleted: namespaces \"").filter_map(quoted).map(Clue::TerminatingNamespace));
    let crd = ["custom resource definition is terminating", "object is being deleted: customresourcedefinitions"];
    if crd.iter().any(|words| text.contains(words)) {
        clues.push(Clue::TerminatingCrd);
    }

    // These say less, and most often stand inside one of the above.
    if clues.is_empty() {
        let has = |words: &[&str]| words.iter().any(|words| text.contains(words));
        clues.extend(has(&CACHE_ERRORS).then_some(Clue::SomeConversion));
        clues.extend(has(&TIMEOUTS).then_some(Clue::SlowRequest));
        let expression = |rest: &str| Some(Clue::Condition(rest.split_once("' resulted in error")?.0.into()));
        clues.extend(after("expression '").filter_map(expression));
    }
    let mut seen = HashSet::new();
    clues.retain(|clue| seen.insert(clue.clone()));
    clues
}

/// One line with single spaces, less the escapes of JSON, YAML and logfmt and the frame that Terraform draws.
pub(super) fn flatten(pasted: &str) -> String {
    let plain = anstream::adapter::strip_str(pasted).to_string().replace("\\u0022", "\"").replace("''", "'");
    let (mut flat, mut escaped) = (String::with_capacity(plain.len()), false);
    for c in plain.chars() {
        let space = c.is_whitespace() || c == '│' || (escaped && matches!(c, 'n' | 'r' | 't'));
        escaped = c == '\\';
        match c {
            '\\' => {}
            _ if space && flat.ends_with(' ') => {}
            _ if space => flat.push(' '),
            '“' | '”' => flat.push('"'),
            _ => flat.push(c),
        }
    }
    flat
}

fn detail(rest: &str) -> &str {
    &rest[..rest.floor_char_boundary(DETAIL_BYTES)]
}

fn in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '/')
}

fn word(rest: &str) -> &str {
    rest.split(|c| !in_name(c)).next().unwrap_or_default()
}

/// The name up to the closing quote. None of these names has a space: one that is there is a line break.
fn quoted(rest: &str) -> Option<String> {
    rest.split_once('"').map(|(name, _)| name.replace(' ', "")).filter(|name| !name.is_empty())
}

/// From `...: MESSAGE`. undangle's own messages begin with the check.
fn denial(name: String, verdict: &str) -> Clue {
    let mut parts = verdict.split(": ").skip(1);
    let check = parts.next().and_then(|id| id.parse().ok());
    match (check, parts.next().and_then(|subject| subject.strip_prefix(Kind::Crd.name()))) {
        (Some(Check::ConversionBroken), Some(crd)) => Clue::Fenced(crd.replace(' ', "")),
        (Some(check), _) => Clue::Guarded(check),
        (None, _) => Clue::Denied { name },
    }
}

/// From `GROUP/VERSION, Kind=KIND failed: ...`.
fn conversion(rest: &str) -> Option<Clue> {
    let group_version = word(rest);
    let (group, _) = group_version.split_once('/')?;
    let kind = word(rest[group_version.len()..].strip_prefix(", Kind=")?);
    Some(Clue::Conversion { group: group.into(), kind: kind.into(), call: call(rest) })
}

/// From `KIND" in version "GROUP/VERSION"`, or `KIND" in group "GROUP"`.
fn no_kind(rest: &str) -> Option<Clue> {
    let (kind, rest) = rest.split_once("\" in ")?;
    let group = match rest.strip_prefix("group \"") {
        Some(group) => word(group),
        None => word(rest.split_once('"')?.1).split_once('/').map_or("", |(group, _)| group),
    };
    Some(Clue::NoKind { group: group.into(), kind: kind.into() })
}

fn api(group_version: &str) -> Option<Clue> {
    let (group, version) = group_version.split_once('/')?;
    let valid = !group.is_empty() && version.starts_with('v') && !version.contains('/');
    valid.then(|| Clue::Api { group: group.into(), version: Some(version.trim_end_matches('.').into()) })
}

/// From ` (get pods.metrics.k8s.io)`.
fn requested_group(rest: &str) -> Option<Clue> {
    let (_verb, resource) = rest.strip_prefix(" (")?.split_once(' ')?;
    Some(Clue::Api { group: word(resource).split_once('.')?.1.into(), version: None })
}

/// Of this error alone, as the next may follow closely.
fn own_part(detail: &str) -> &str {
    let next = ["failed calling ", "conversion webhook for "].iter().filter_map(|next| detail.find(next)).min();
    &detail[..next.unwrap_or(detail.len())]
}

fn call(detail: &str) -> FailedCall {
    let url = own_part(detail).split_once("Post ").map(|(_, rest)| rest.trim_start_matches('"'));
    let url = url.and_then(|rest| rest.split(['"', '?']).next()).map(|url| url.replace(' ', ""));
    FailedCall { failure: Failure::of(own_part(detail)), url: url.and_then(|url| Url::parse(&url)) }
}

#[cfg(test)]
mod tests;

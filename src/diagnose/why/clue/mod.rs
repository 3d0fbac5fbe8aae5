//! Finds the API server's own words in a pasted error, whichever program wrapped them.

mod calls;
mod paste;

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

pub use calls::PastedCall;
pub use paste::{flatten, is_placeholder};
use regex::Regex;

use crate::judge::{Check, Failure, Kind};

/// What an error says about its cause.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Clue {
    /// An admission webhook could not be called.
    Webhook {
        name: String,
        call: PastedCall,
        /// The API server's log says that it let the request through.
        failed_open: bool,
    },
    /// This `matchCondition` could not be evaluated.
    Condition(String),
    /// A policy lacks its parameter, or that parameter's kind, so it judged nothing.
    Policy {
        /// That of its bindings.
        kind: Kind,
        name: String,
        binding: Option<String>,
    },
    /// A policy could not be evaluated for another cause.
    PolicyError(Kind, String),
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
        call: PastedCall,
    },
    /// An aggregated API is unavailable.
    Api {
        group: String,
        version: Option<String>,
        call: Option<PastedCall>,
    },
    /// The same, in an error that does not say which.
    SomeApi,
    /// The watch cache of some resource cannot start, as when its conversion fails. Or the error's kind is left out.
    SomeConversion(Option<PastedCall>),
    /// Kubernetes refused a CRD, because its `caBundle` is no certificate.
    Placeholder(Option<String>),
    /// From a backend's own log.
    Handshake {
        /// The caller sent an alert about the certificate.
        is_refused: bool,
        call: PastedCall,
    },
    /// A read of this resource or kind ran out of time.
    SlowRead {
        group: Option<String>,
        name: String,
    },
    TerminatingNamespace(String),
    TerminatingCrd,
    /// A client's discovery lacks this kind.
    NoKind {
        group: String,
        kind: String,
    },
    /// A request ran out of time, and the error does not say what held it up.
    SlowRequest,
    /// Another error beside denials, which must not pass for one of them.
    Unknown,
    /// No more than a part of an error, whose words may include the name of a webhook or a Service.
    Fragment {
        words: BTreeSet<String>,
        call: PastedCall,
    },
}

impl Clue {
    pub fn call(&self) -> Option<&PastedCall> {
        match self {
            Self::Webhook { call, .. }
            | Self::Conversion { call, .. }
            | Self::Fragment { call, .. }
            | Self::Handshake { call, .. } => Some(call),
            Self::Api { call, .. } | Self::SomeConversion(call) => call.as_ref(),
            _ => None,
        }
    }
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
const CERTIFICATE_ALERTS: [&str; 3] =
    ["error: tls: bad certificate", "error: tls: unknown certificate", "error: tls: expired certificate"];
/// Without one of these, a proxy or a socket in a fragment may be any client's own.
const OF_THE_API_SERVER: [&str; 5] =
    [".svc", "reach service", "No agent available", "proxy error from", "Address is not allowed"];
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
        let words = words.map(|word| word.strip_prefix("service/").unwrap_or(word).into());
        let mut call = PastedCall::read(&text);
        if call.failure == Failure::ControlPlane && !OF_THE_API_SERVER.iter().any(|words| text.contains(words)) {
            call = PastedCall::read("");
        }
        vec![Clue::Fragment { words: words.collect(), call }]
    };
    let mut clues = Some(clues(pasted)).filter(|clues| !clues.is_empty()).unwrap_or_else(fragment);
    let has_another_error = || flatten(pasted).split("Error from server").skip(1).any(|it| !it.contains("denied"));
    if clues.iter().all(|clue| matches!(clue, Clue::Denied { .. } | Clue::Guarded(_))) && has_another_error() {
        clues.push(Clue::Unknown);
    }
    clues
}

/// Each clue once.
pub fn clues(pasted: &str) -> Vec<Clue> {
    let text = flatten(pasted);
    let after = |marker: &'static str| text.match_indices(marker).map(|(at, found)| detail(&text[at + found.len()..]));
    let mut clues = Vec::new();

    clues.extend(calls::webhooks(&text));
    clues.extend(after("conversion webhook for ").map(calls::conversion));
    clues.extend(placeholders(&text));
    clues.extend(after("no matches for kind \"").filter_map(no_kind));
    clues.extend(after("admission webhook \"").filter_map(|rest| {
        let (_, verdict) = rest.split_once('"').filter(|(_, verdict)| verdict.starts_with(" denied"))?;
        Some(denial(quoted(rest)?, verdict))
    }));
    clues.extend(policies(&text));

    let named = ["stale GroupVersion discovery: ", "get resource list for ", "list of server APIs: "];
    let mut apis: Vec<_> = named.into_iter().flat_map(after).filter_map(|rest| api(word(rest))).collect();
    for (at, _) in text.match_indices(UNAVAILABLE) {
        let ahead = text[..at].strip_suffix(": ").and_then(|ahead| api(ahead.rsplit(|c| !in_name(c)).next()?));
        apis.extend(ahead.or_else(|| requested_group(detail(&text[at + UNAVAILABLE.len()..]))));
    }
    if text.contains("Metrics API not available") {
        apis.push(Clue::Api { group: "metrics.k8s.io".into(), version: None, call: None });
    }
    // Of two clues to one API, the one that tells how the call failed is enough.
    let called = calls::api_services(&text);
    let groups = HashSet::<_>::from_iter(called.iter().filter_map(group_of));
    apis.retain(|clue| group_of(clue).is_none_or(|group| !groups.contains(group)));
    apis.extend(called);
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
        clues.extend(calls::slow_reads(&text));
        if clues.is_empty() {
            clues.extend(has(&CACHE_ERRORS).then_some(Clue::SomeConversion(None)));
            clues.extend(has(&TIMEOUTS).then_some(Clue::SlowRequest));
        }
        if let Some(rest) = after("TLS handshake error").last() {
            clues.push(Clue::Handshake { is_refused: has(&CERTIFICATE_ALERTS), call: PastedCall::read(rest) });
        }
        let expression = |rest: &str| Some(Clue::Condition(rest.split_once("' resulted in error")?.0.into()));
        clues.extend(after("expression '").filter_map(expression));
    }
    let mut seen = HashSet::new();
    clues.retain(|clue| seen.insert(clue.clone()));
    clues
}

fn group_of(clue: &Clue) -> Option<&String> {
    if let Clue::Api { group, .. } = clue { Some(group) } else { None }
}

/// A mutating policy's error does not name its kind.
fn policies(text: &str) -> Vec<Clue> {
    static DENIAL: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?<kind>[A-Za-z]+AdmissionPolicy|policy) ['"](?<name>[^'"]+)['"](?: with binding ['"](?<binding>[^'"]+)['"])? denied request"#;
        Regex::new(pattern).expect("it is tested")
    });
    let clue = |found: regex::Captures| {
        let rest = detail(&text[found.get(0)?.end()..]);
        let verdict = &rest[..DENIAL.find(rest).map_or(rest.len(), |next| next.start())];
        let kind =
            if found["kind"].starts_with("Validating") { Kind::PolicyBinding } else { Kind::MutatingPolicyBinding };
        let (name, binding) = (found["name"].to_owned(), found.name("binding").map(|it| it.as_str().into()));
        Some(match verdict.starts_with(": failed to configure ") {
            true if NO_PARAMETER.iter().any(|words| verdict.contains(words)) => Clue::Policy { kind, name, binding },
            // Only a validating policy can mean to deny.
            false if kind == Kind::PolicyBinding && !verdict.contains("' resulted in error: ") => denial(name, verdict),
            _ => Clue::PolicyError(kind, name),
        })
    };
    DENIAL.captures_iter(text).filter_map(clue).collect()
}

/// From `"NAME" is invalid: spec.conversion.webhookClientConfig.caBundle: Invalid value`.
fn placeholders(text: &str) -> impl Iterator<Item = Clue> {
    text.match_indices("spec.conversion.webhookClientConfig.caBundle: Invalid value").map(|(at, _)| {
        let ahead = text[..at].trim_end_matches('[').strip_suffix("\" is invalid: ");
        Clue::Placeholder(ahead.and_then(|ahead| Some(ahead.rsplit_once('"')?.1.into())))
    })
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
    valid.then(|| Clue::Api { group: group.into(), version: Some(version.trim_end_matches('.').into()), call: None })
}

/// From ` (get pods.metrics.k8s.io)`.
fn requested_group(rest: &str) -> Option<Clue> {
    let (_verb, resource) = rest.strip_prefix(" (")?.split_once(' ')?;
    Some(Clue::Api { group: word(resource).split_once('.')?.1.into(), version: None, call: None })
}

#[cfg(test)]
mod tests;

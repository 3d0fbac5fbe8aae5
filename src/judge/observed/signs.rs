//! Reads from an error how a call failed, and why.

use std::sync::LazyLock;

use regex::Regex;

use super::causes::{CAUSES, Cause};
use super::failure::Failure;

/// The errors that need more evidence to tell their cause.
const SIGNS: [(&str, Failure); 10] = [
    ("\" not found|no service port|no endpoints available|have no addresses|is not present", Failure::NotReady),
    ("connection refused|operation not permitted", Failure::Refused),
    ("unable to load root certificates|remote error: tls:", Failure::Certificate),
    (
        "i/o timeout|no route to host|network is unreachable|connect: connection timed out|while waiting for connection",
        Failure::DialTimeout,
    ),
    (r"deadline exceeded|no answer within|Client\.Timeout|handshake timeout|context canceled", Failure::Timeout),
    ("EOF|connection reset|broken pipe|client connection lost|stream error", Failure::HangUp),
    ("could not find the requested resource|404 page not found", Failure::Path),
    (
        r"an error on the server|bad status from|status [45]\d\d|the server (?:rejected our|does not allow|responded with|is currently unable|has received too many)",
        Failure::Status,
    ),
    ("cannot route to service with ClusterIP", Failure::Headless),
    ("unsupported service type", Failure::ExternalName),
];

struct Pattern {
    signs: Regex,
    failure: Failure,
    cause: Option<&'static Cause>,
}

static PATTERNS: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
    let of_causes = CAUSES.iter().map(|cause| (cause.signs, cause.failure, Some(cause)));
    let all = of_causes.chain(SIGNS.map(|(signs, failure)| (signs, failure, None)));
    all.map(|(signs, failure, cause)| Pattern { signs: Regex::new(signs).expect("it is tested"), failure, cause })
        .collect()
});

/// The pattern whose words come first in `error`, since more errors may follow, and those words.
fn first_match(error: &str) -> Option<(&'static Pattern, &str)> {
    let found = PATTERNS.iter().filter_map(|pattern| Some((pattern, pattern.signs.find(error)?.start())));
    let (pattern, start) = found.min_by_key(|(_, start)| *start)?;
    let groups = pattern.signs.captures_at(error, start)?;
    Some((pattern, groups.get(1).or(groups.get(0))?.as_str()))
}

impl Failure {
    pub fn of(error: &str) -> Self {
        first_match(error).map_or(Self::Other, |(pattern, _)| pattern.failure)
    }
}

impl Cause {
    /// With the words that show it.
    pub fn of(error: &str) -> Option<(&'static Self, String)> {
        let (pattern, words) = first_match(error)?;
        Some((pattern.cause?, words.trim_end_matches([' ', '"', '@', ':']).into()))
    }

    /// A probe's error lacks the words with which the API server's proxy began it.
    pub fn of_probe(error: &str) -> Option<(&'static Self, String)> {
        Self::of(&format!("error trying to reach service: {error}"))
    }
}

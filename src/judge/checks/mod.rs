//! One file for each check: its test and its words.

mod blocks_system;
pub mod ca_expiring;
pub mod ca_invalid;
pub mod conversion_broken;
mod evidence;
mod mixed_backends;
mod no_endpoints;
mod no_workload;
mod port_missing;
mod self_deadlock;
pub mod service_in_use;
mod service_missing;
mod target_port_missing;
pub mod tls_mismatch;
pub mod unreachable;

pub use blocks_system::SYSTEM_NAMESPACES;
pub use evidence::{Evidence, Route};
use jiff::{SignedDuration, Timestamp};

use super::{Facts, Finding, Known, Reference, Referrer, Severity};

/// The moment of judging, and how long a new thing is given to come up.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub now: Timestamp,
    pub grace: SignedDuration,
}

impl Clock {
    pub const DEFAULT_GRACE: SignedDuration = SignedDuration::from_mins(5);

    pub fn within_grace(self, since: Timestamp) -> bool {
        self.now.duration_since(since) < self.grace
    }
}

/// The references of `referrer` that lead nowhere, less those that its annotation silences.
pub fn dangling(referrer: &Referrer, facts: &Facts, clock: Clock) -> Vec<Finding> {
    let found = referrer.references.iter().filter_map(|reference| resolve(referrer, reference, facts));
    found
        .filter(|finding| !referrer.ignore.covers(finding.check))
        .map(|mut finding| {
            if finding.since.is_some_and(|since| clock.within_grace(since)) {
                finding.severity = Severity::Warning;
            }
            finding
        })
        .collect()
}

/// Follows a reference as the API server does, to the first step that fails.
pub fn resolve(referrer: &Referrer, reference: &Reference, facts: &Facts) -> Option<Finding> {
    if reference.backend.is_api_server() {
        return None;
    }
    match facts.service(&reference.backend.service) {
        Known::Unknown => None,
        Known::Missing => Some(service_missing::finding(referrer, reference)),
        Known::Present(service) if service.external => None,
        Known::Present(service) => match service.port(reference.backend.port) {
            None => Some(port_missing::finding(referrer, reference, service)),
            Some(port) => no_endpoints::check(referrer, reference, port),
        },
    }
}

//! How a recorded write has ended, by what the cache shows now.

use jiff::{SignedDuration, Timestamp};

use super::{Outcome, RecordedFinding, RecordedWrite};
use crate::cluster::Health;
use crate::evidence::cache::View;
use crate::judge::{Check, Endpoints};

pub(super) fn outcome(entry: &RecordedWrite, view: &View, grace: SignedDuration) -> Outcome {
    if view.health() != Health::Current {
        return entry.outcome;
    }
    let arrivals = Option::<Vec<_>>::from_iter(entry.faults.iter().map(|fault| arrival(fault, view)));
    let arrival = arrivals.and_then(|all| all.into_iter().reduce(|a, b| (a.0.max(b.0), a.1 && b.1)));
    let arrival = arrival.map(|(at, is_ready)| match entry.outcome {
        Outcome::NotReady { after_seconds } => (after_seconds, is_ready),
        _ => (at.duration_since(entry.first).as_secs().max(0), is_ready),
    });
    let referrer = view.referrer(entry.kind, &entry.name);
    let is_referenced = |fault: &RecordedFinding| {
        let mut backends = referrer.iter().flat_map(|it| &it.references).map(|reference| &reference.backend);
        // The record has the names as they are shown.
        backends.any(|it| (it.service.to_string(), it.port) == (fault.service_name().to_string(), fault.port))
    };
    // Without a watch, nothing says that the object ever existed.
    let stays = !entry.confirmed || entry.faults.iter().any(is_referenced);
    match arrival {
        Some((after_seconds, true)) => {
            Outcome::Resolved { after_seconds, healthy: entry.confirmed && after_seconds <= grace.as_secs() }
        }
        Some((after_seconds, false)) if stays => Outcome::NotReady { after_seconds },
        None if stays => Outcome::Dangling,
        _ if referrer.is_some() => Outcome::Changed,
        _ => Outcome::Deleted,
    }
}

/// When what was missing came, and whether a pod is ready.
fn arrival(fault: &RecordedFinding, view: &View) -> Option<(Timestamp, bool)> {
    let key = fault.service_name().key();
    let service = view.service(&key)?;
    let is_ready = service.external || service.port(fault.port)?.endpoints == Endpoints::Ready;
    match fault.check.parse() {
        Ok(Check::ServiceMissing) => Some((view.created(&key)?.at, is_ready)),
        Ok(Check::NoEndpoints) if !is_ready => None,
        _ => Some((Timestamp::now(), is_ready)),
    }
}

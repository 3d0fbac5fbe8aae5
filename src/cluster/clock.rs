//! The API server's clock, by which every time in an object was written.

use std::sync::{Arc, OnceLock};

use http::HeaderMap;
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};

/// A `Date` header is cut to whole seconds, and takes a while to arrive.
const PRECISION: SignedDuration = SignedDuration::from_secs(2);

/// How far it is ahead of this machine's. Clones share that.
#[derive(Clone, Default)]
pub(super) struct ServerClock(Arc<OnceLock<SignedDuration>>);

impl ServerClock {
    /// Only the first answer counts: a later one may have come from an aggregated API's server.
    pub fn learn(&self, answer: &HeaderMap) {
        let date = || DateTimeParser::new().parse_timestamp(answer.get(http::header::DATE)?).ok();
        if self.0.get().is_none()
            && let Some(date) = date()
        {
            let ahead = date.duration_since(Timestamp::now());
            self.0.set(if ahead.abs() < PRECISION { SignedDuration::ZERO } else { ahead }).ok();
        }
    }

    pub fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        self.0.get().and_then(|ahead| now.checked_add(*ahead).ok()).unwrap_or(now)
    }
}

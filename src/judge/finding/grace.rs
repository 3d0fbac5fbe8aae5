//! The time that a new thing is given to come up. No check knows of it.

use jiff::{SignedDuration, Timestamp};

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub now: Timestamp,
    pub grace: SignedDuration,
}

impl Clock {
    pub const DEFAULT_GRACE: SignedDuration = SignedDuration::from_mins(5);

    pub(in crate::judge) fn within_grace(self, since: Timestamp) -> bool {
        self.now.duration_since(since).max(SignedDuration::ZERO) < self.grace
    }
}

/// Why it is too early to repair a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grace {
    /// The finding is new.
    Starting,
    /// The Service's namespace is new, so an install or a restore may be under way.
    NewNamespace,
    /// The referring object was written a moment ago, so an install may be under way.
    JustWritten,
}

/// What a finding means while it is new.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenNew {
    /// The backend may be starting, so it is a warning.
    MayPass,
    /// It has worked before, or waiting will not end it, so it is an error at once.
    Outage,
}

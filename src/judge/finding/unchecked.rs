//! A check that could not be made.

use std::fmt;

use super::found::{Finding, NonService};
use crate::judge::model::{Backend, Check, Subject};

#[derive(Clone, Debug)]
pub struct Unchecked {
    pub check: Check,
    pub subject: Subject,
    pub backend: Backend,
    /// Set for every `url`, also for one that names a Service.
    pub non_service: Option<NonService>,
    pub silenced: bool,
    /// A printable clause.
    pub reason: String,
    pub gap: Gap,
    /// The API server counts most of its calls as failed, and nothing shows that they work now.
    pub is_counted_as_failing: bool,
}

impl Unchecked {
    /// For a finding that rests on counts of any age, where only a present fault would do.
    pub fn counted_as_failing(finding: &Finding) -> Self {
        Self {
            check: finding.check,
            subject: finding.subject.clone(),
            backend: finding.backend.clone(),
            non_service: finding.non_service.clone(),
            silenced: finding.silenced,
            reason: finding.explained_cause(),
            gap: Gap::CannotCall,
            is_counted_as_failing: true,
        }
    }
}

/// For the reason why a reference is unverified.
impl fmt::Display for Unchecked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is unverified: {}", self.subject, self.reason)
    }
}

/// Any gap but the last leaves a reference unverified. Of several, the first is given as the reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    Unread,
    /// `--no-probe`.
    NotCalled,
    /// By the annotation `undangle.dev/ignore`.
    Ignored,
    /// Another try may work.
    NotYet,
    /// A new connection takes longer than a call is given. A real call may still work, over one that is open.
    Slow,
    Forbidden,
    /// No probe can reach the backend.
    CannotCall,
    /// The backend answers, and still some calls may fail.
    Partly,
    /// The backend answers, but with a sign that failing and healthy backends can both give.
    Ambiguous,
    /// A call shows whatever harm this could do.
    Minor,
}

impl Gap {
    /// A clause for a line that counts references.
    pub fn summary(self) -> &'static str {
        match self {
            Self::Unread => "a read failed",
            Self::NotCalled => "--no-probe or --skip turned the calls off",
            Self::Ignored => "an annotation turns the calls off",
            Self::NotYet => "a call gave no result",
            Self::Slow => "the backend answers too slowly",
            Self::Forbidden => "you lack the permission to call the backend",
            Self::CannotCall => "neither a probe nor a dry run could test the backend",
            Self::Partly | Self::Minor => "the backend was tested only in part",
            Self::Ambiguous => "calls may be failing",
        }
    }
}

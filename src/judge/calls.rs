//! The API server's own counts of its calls to webhooks. Each API server counts for itself, from its start.

use super::{Kind, Subject};

/// What the API server counts under. It does not name the configuration, so webhooks of one name share their counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Callee {
    pub kind: Kind,
    /// The webhook's name, or the CRD's.
    pub name: String,
}

impl Callee {
    /// Calls to an APIService are not counted.
    pub fn of(subject: &Subject) -> Option<Self> {
        let name = if subject.kind == Kind::Crd { &subject.name } else { subject.webhook.as_ref()? };
        Some(Self { kind: subject.kind, name: name.clone() })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Includes those that a client cancelled, which are neither answered nor failed.
    pub calls: u64,
    /// A denial is an answer.
    pub answered: u64,
    /// Includes those that failed open.
    pub failed: u64,
    /// Failed, and the request went on because of `failurePolicy: Ignore`.
    pub failed_open: u64,
}

impl Counts {
    /// What was added since `earlier`. `None` if a count has gone down, as after a reset.
    pub fn since(self, earlier: Self) -> Option<Self> {
        Some(Self {
            calls: self.calls.checked_sub(earlier.calls)?,
            answered: self.answered.checked_sub(earlier.answered)?,
            failed: self.failed.checked_sub(earlier.failed)?,
            failed_open: self.failed_open.checked_sub(earlier.failed_open)?,
        })
    }
}

//! The API server's own counts of its calls to webhooks. Each API server counts for itself, from its start.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::judge::model::{Backend, Kind, Referrer, Subject};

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

/// The calls to one callee over some time, with what the API server records of how they failed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub counts: Counts,
    /// Failed calls by HTTP status. It leaves out 503, which the API server also records when it got no status.
    pub statuses: BTreeMap<u16, u64>,
    /// Calls that took over [`SHORT_TIMEOUT`](crate::judge::SHORT_TIMEOUT), as every call does that times out.
    pub slow: u64,
    /// What all calls took together.
    pub time: Duration,
}

impl Tally {
    /// Fewer failures than this may be chance.
    pub const REPEATED: u64 = 3;

    /// What was added since `earlier`, or all of it if the counters were reset.
    pub fn since(&self, earlier: &Self) -> Self {
        let Some(counts) = self.counts.since(earlier.counts) else { return self.clone() };
        let added = |(status, count): (&u16, &u64)| {
            Some((*status, count.checked_sub(*earlier.statuses.get(status).unwrap_or(&0)).filter(|n| *n > 0)?))
        };
        Self {
            counts,
            statuses: self.statuses.iter().filter_map(added).collect(),
            slow: self.slow.saturating_sub(earlier.slow),
            time: self.time.saturating_sub(earlier.time),
        }
    }

    /// At least one call in a hundred failed. A busy webhook that works loses one now and then.
    pub fn is_failing(&self) -> bool {
        self.counts.failed > 0 && self.counts.failed >= self.counts.calls.div_ceil(100)
    }

    /// About one call in ten or more. Nearly every webhook of a long-running cluster has lost a few.
    pub fn fails_often(&self) -> bool {
        self.counts.failed >= self.counts.calls / 10
    }

    /// The status with which most of the failed calls ended.
    pub fn usual_status(&self) -> Option<u16> {
        self.statuses.iter().find(|(_, count)| **count > self.counts.failed / 2).map(|(status, _)| *status)
    }

    pub fn mostly_times_out(&self) -> bool {
        self.usual_status().is_none() && self.slow > self.counts.failed / 2
    }

    /// With 500 or a closed connection, as a handler fails that crashes on an object.
    fn may_be_crashes(&self) -> bool {
        self.usual_status().map_or(!self.mostly_times_out(), |status| status == 500)
    }

    /// The failures are of a kind that a backend which answers a probe can still have. The others, such as refused
    /// connections, are part of every install.
    pub fn may_be_the_handler(&self) -> bool {
        self.usual_status().is_some() || self.mostly_times_out()
    }
}

/// What the calls between two readings show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trend {
    Answering,
    Failing,
    /// Each failure may be a healthy handler's, on an object that undangle made up.
    FailingOnMadeUpObjects,
    Unknown,
}

impl Trend {
    /// So many of the `recent` calls may have been for `made_up` objects. Other runs of undangle make up the same ones.
    pub fn of(recent: &Tally, made_up: u64) -> Self {
        const RUNS_AT_ONCE: u64 = 4;
        match recent.counts {
            Counts { failed: 0, answered: 0, .. } => Self::Unknown,
            Counts { failed: 0, .. } => Self::Answering,
            Counts { failed, .. } if failed <= made_up * RUNS_AT_ONCE && recent.may_be_crashes() => {
                Self::FailingOnMadeUpObjects
            }
            Counts { failed, answered, .. } if recent.is_failing() && (answered == 0 || failed >= Tally::REPEATED) => {
                Self::Failing
            }
            _ => Self::Unknown,
        }
    }
}

/// Failed calls that may be those of one reference.
#[derive(Clone, Debug)]
pub struct FailedCalls {
    pub tally: Tally,
    pub period: Period,
    /// Other webhooks whose calls are in the same counts.
    pub same_named: Vec<SameNamedWebhook>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    /// Since the API server started, at this time. The failures may be of any age.
    SinceStart(Timestamp),
    /// Between two readings. The audit also knows since when calls have been failing.
    Recent { length: SignedDuration, failing_since: Option<Timestamp> },
}

#[derive(Clone, Debug)]
pub struct SameNamedWebhook {
    pub subject: Subject,
    pub backend: Backend,
    pub fails_open: bool,
}

/// Which references share each callee's counts.
#[derive(Default)]
pub struct SameNamedWebhooks(HashMap<Callee, Vec<SameNamedWebhook>>);

impl SameNamedWebhooks {
    /// Each is checked for every other, so only so many of one name are kept.
    const MAX: usize = 10;

    pub fn among<'a>(referrers: impl IntoIterator<Item = &'a Referrer>) -> Self {
        let mut all = Self::default();
        for referrer in referrers.into_iter().filter(|referrer| referrer.kind.has_webhooks()) {
            for reference in &referrer.references {
                let subject = referrer.subject(reference);
                let Some(same) = Callee::of(&subject).map(|callee| all.0.entry(callee).or_default()) else { continue };
                let (backend, fails_open) = (reference.backend.clone(), reference.fails_open);
                same.extend((same.len() < Self::MAX).then_some(SameNamedWebhook { subject, backend, fails_open }));
            }
        }
        all
    }

    pub fn of(&self, subject: &Subject) -> Vec<SameNamedWebhook> {
        let same = Callee::of(subject).and_then(|callee| self.0.get(&callee));
        same.into_iter().flatten().filter(|other| other.subject != *subject).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trend(answered: u64, failed: u64, status: u16, made_up: u64) -> Trend {
        let counts = Counts { calls: answered + failed, answered, failed, failed_open: 0 };
        Trend::of(&Tally { counts, statuses: [(status, failed)].into(), ..Tally::default() }, made_up)
    }

    #[test]
    fn one_failure_among_answers_is_no_trend() {
        assert_eq!(trend(0, 0, 500, 0), Trend::Unknown);
        assert_eq!(trend(5, 0, 500, 0), Trend::Answering);
        assert_eq!(trend(5, 1, 500, 0), Trend::Unknown);
        assert_eq!(trend(5, 3, 500, 0), Trend::Failing);
        assert_eq!(trend(0, 1, 500, 0), Trend::Failing);
    }

    #[test]
    fn a_made_up_object_explains_only_a_few_crashes() {
        assert_eq!(trend(0, 1, 500, 1), Trend::FailingOnMadeUpObjects);
        assert_eq!(trend(0, 4, 500, 1), Trend::FailingOnMadeUpObjects);
        assert_eq!(trend(0, 5, 500, 1), Trend::Failing);
        assert_eq!(trend(0, 1, 404, 1), Trend::Failing);
    }
}

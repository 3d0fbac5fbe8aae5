//! What each check's file must say. No field has a default.

use super::{Check, Route};
use crate::judge::{Command, Finding, Repair, Severity, Unchecked};

pub struct Definition {
    pub id: &'static str,
    pub summary: &'static str,
    pub runs_in: &'static [Stage],
    /// `None` where the server's mode decides.
    pub severity: Option<Severity>,
    pub part: Part,
    pub(super) test: fn(&Route) -> Option<Finding>,
    /// Why the test cannot tell.
    pub unchecked: fn(&Route) -> Option<Unchecked>,
    pub(super) repair: fn(&Route) -> Option<Repair>,
    pub(super) next_command: fn(&Route) -> Command,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Admission,
    Audit,
    /// `scan`, `why`, `fix` and `wait`.
    Scan,
    /// The same, with the results of probes.
    Probe,
    Lint,
}

/// What a check looks at, in the order in which a call meets it. The earliest fault is the root cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Service,
    Pods,
    Connection,
    Certificate,
    /// Which requests a webhook matches. It has no bearing on whether the backend answers.
    Scope,
    /// A write to an object other than the referring one.
    OtherWrite,
}

impl Check {
    pub fn id(self) -> &'static str {
        self.definition().id
    }

    pub fn of(stage: Stage) -> impl Iterator<Item = Self> + Clone {
        let runs = move |own: &Stage| *own == stage || (*own, stage) == (Stage::Probe, Stage::Scan);
        Self::ALL.iter().copied().filter(move |check| check.definition().runs_in.iter().any(runs))
    }

    pub fn test(self, route: &Route) -> Option<Finding> {
        // Only a call can tell anything about an ExternalName Service.
        let is_external = route.service.is_some_and(|service| service.external);
        let applies = !is_external || self.definition().runs_in.contains(&Stage::Probe);
        (applies && !route.reference.backend.is_api_server()).then(|| (self.definition().test)(route))?
    }
}

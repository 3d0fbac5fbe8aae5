//! What each check's file must say. No field has a default.

use super::Route;
use crate::judge::{Check, Command, Finding, Part, Repair, Severity, Unchecked, text};

pub struct Definition {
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

impl Check {
    pub fn of(stage: Stage) -> impl Iterator<Item = Self> + Clone {
        let runs = move |own: &Stage| *own == stage || (*own, stage) == (Stage::Probe, Stage::Scan);
        Self::ALL.iter().copied().filter(move |check| check.definition().runs_in.iter().any(runs))
    }

    /// Whether a finding of this check can be the cause of the failed calls that the API server counts.
    pub fn can_explain_failed_calls(self) -> bool {
        self != Self::CallsFailing && self.definition().part <= Part::Certificate
    }

    pub fn test(self, route: &Route) -> Option<Finding> {
        let Definition { test, part, runs_in, .. } = self.definition();
        match &route.reference.url {
            _ if route.reference.backend.is_api_server() => None,
            Some(url) if *part == Part::Service && route.reference.names_a_service() => {
                Some(by_url(test(route)?, url, route))
            }
            None if route.service.is_none_or(|service| !service.external) => test(route),
            // Only a call can tell anything else about a `url` or an ExternalName Service.
            _ if runs_in.contains(&Stage::Probe) || self == Self::CallsFailing || *part == Part::Settings => {
                test(route)
            }
            _ => None,
        }
    }
}

/// The API server looks such a host up in DNS, where it may be another cluster's Service. So it takes an error to
/// prove that calls fail, and nothing is removed.
fn by_url(finding: Finding, url: &str, route: &Route) -> Finding {
    let cause = format!("it calls {}, and {}", text::name(url), finding.cause);
    let finding = Finding { cause, repair: None, next_command: route.edit_referrer(), ..finding };
    let doubt = format!("unless the API server finds that host elsewhere, {}", finding.effect);
    if route.reported().is_some() { finding } else { finding.risk(doubt) }
}

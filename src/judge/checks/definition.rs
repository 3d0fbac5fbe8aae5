//! What each check's file must say. No field has a default.

use super::{Need, Route};
use crate::judge::{Check, Command, Finding, Part, PolicyBinding, Repair, Severity, Unchecked, text};

pub struct Definition {
    pub summary: &'static str,
    pub runs_in: &'static [Stage],
    /// `None` where the server's mode decides.
    pub severity: Option<Severity>,
    pub part: Part,
    /// What must be read from a cluster for it. Where that fails, the check is reported as not made.
    pub needs: &'static [Need],
    pub(super) test: Test,
}

pub(super) enum Test {
    OfReference(ReferenceTest),
    OfPolicyBinding(fn(&PolicyBinding) -> Option<Finding>),
}

pub(super) struct ReferenceTest {
    pub find: fn(&Route) -> Option<Finding>,
    /// Why the check cannot tell, although it has all that it needs.
    pub doubt: Option<fn(&Route) -> Option<Unchecked>>,
    pub repair: fn(&Route) -> Option<Repair>,
    pub next_command: fn(&Route) -> Command,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Admission,
    Audit,
    /// The commands that examine a live cluster.
    Scan,
    Lint,
}

impl Check {
    pub fn of(stage: Stage) -> impl Iterator<Item = Self> + Clone {
        Self::ALL.iter().copied().filter(move |check| check.definition().runs_in.contains(&stage))
    }

    /// Whether a finding of this check can be the cause of the failed calls that the API server counts.
    pub fn can_explain_failed_calls(self) -> bool {
        self != Self::CallsFailing && self.definition().part <= Part::Certificate
    }

    /// Whether a finding of this check is only a consequence, if the `other` check finds that calls fail.
    pub fn follows_from(self, other: Self) -> bool {
        match self {
            Self::CallsFailing => other.can_explain_failed_calls(),
            Self::TlsMismatch => other == Self::CaInvalid,
            Self::Unreachable => other == Self::MixedBackends,
            _ => false,
        }
    }

    pub(super) fn of_reference(self) -> Option<&'static ReferenceTest> {
        if let Test::OfReference(test) = &self.definition().test { Some(test) } else { None }
    }

    pub fn test(self, route: &Route) -> Option<Finding> {
        let finding = (self.of_reference().filter(|_| self.applies_to(route))?.find)(route)?;
        match &route.reference.url {
            Some(url) if self.definition().part == Part::Service && !route.reference.backend.is_api_server() => {
                by_url(finding, url, route)
            }
            _ => Some(finding),
        }
    }

    pub fn test_binding(self, binding: &PolicyBinding) -> Option<Finding> {
        if let Test::OfPolicyBinding(find) = self.definition().test { find(binding) } else { None }
    }

    pub fn doubt(self, route: &Route) -> Option<Unchecked> {
        let is_of_scope = self.definition().part == Part::Scope;
        self.of_reference().filter(|_| !is_of_scope || self.applies_to(route))?.doubt?(route)
    }

    pub(super) fn applies_to(self, route: &Route) -> bool {
        let (Definition { part, needs, .. }, reference) = (self.definition(), route.reference);
        // Only a call can tell what is behind a `url`, an ExternalName Service or the API server itself.
        let needs_no_pods = *part == Part::Settings || needs.iter().any(|need| need.is_about_calls());
        match &reference.url {
            _ if reference.backend.is_api_server() => needs_no_pods,
            Some(_) => needs_no_pods || (*part == Part::Service && reference.names_a_service()),
            None => needs_no_pods || route.service.is_none_or(|service| !service.external),
        }
    }
}

/// The API server looks such a host up in DNS, where it may be another cluster's Service. So it takes a failed call to
/// prove that calls fail, and nothing is removed.
fn by_url(finding: Finding, url: &str, route: &Route) -> Option<Finding> {
    let cause = format!("it calls {}, and {}", text::name(url), finding.cause);
    let finding = Finding { cause, repair: None, next_command: route.edit_referrer(), ..finding };
    let doubt = format!("unless the API server finds that host elsewhere, {}", finding.effect);
    match route.failure() {
        Some(_) => Some(finding),
        None if route.answers_a_real_call() || route.may_be_in_another_cluster() => None,
        None => Some(finding.risk(doubt)),
    }
}

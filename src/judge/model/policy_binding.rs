//! A Validating- or MutatingAdmissionPolicy that fails closed and cannot do without its parameter.

use std::collections::BTreeSet;

use super::installed_by::InstalledBy;
use super::reference::{Ignore, Kind, Subject};
use super::scope::{Match, Request, Rule, Scope};

#[derive(Clone, Debug)]
pub struct PolicyBinding {
    pub binding_kind: Kind,
    pub name: String,
    pub policy: String,
    pub policy_scope: PolicyScope,
    pub binding_scope: PolicyScope,
    /// The `paramKind`: `v1 ConfigMap`.
    pub kind: String,
    /// The `paramRef`'s `NAME` or `NAMESPACE/NAME`, or else its label selector.
    pub parameter: String,
    pub state: ParameterState,
    pub ignore: Ignore,
    pub installed_by: Option<InstalledBy>,
}

#[derive(Clone, Debug)]
pub struct PolicyScope {
    pub scope: Scope,
    pub excluded: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ParameterState {
    Exists,
    Missing,
    /// It is looked up in the request's namespace, and these namespaces are selected and have none.
    MissingIn(BTreeSet<String>),
    KindMissing,
    /// With the printable error.
    Unread(String),
}

impl PolicyBinding {
    pub fn subject(&self) -> Subject {
        Subject { kind: self.binding_kind, name: self.name.clone(), webhook: None }
    }

    /// Whether a request in this namespace, or in any, is sure to find its parameter.
    pub fn has_its_parameter(&self, namespace: Option<&str>) -> bool {
        match &self.state {
            ParameterState::Exists => true,
            ParameterState::MissingIn(all) => namespace.map_or(all.is_empty(), |name| !all.contains(name)),
            ParameterState::Missing | ParameterState::KindMissing | ParameterState::Unread(_) => false,
        }
    }

    pub fn matches(&self, request: &Request) -> Match {
        let matches = |PolicyScope { scope, excluded }: &PolicyScope| {
            let excluded = Scope { rules: excluded.clone(), equivalent: scope.equivalent, ..Scope::default() };
            if excluded.matches(request) == Match::Yes { Match::No } else { scope.matches(request) }
        };
        match self.state {
            // The API server finds that out before it looks at any binding.
            ParameterState::KindMissing => matches(&self.policy_scope),
            _ => matches(&self.policy_scope).and(matches(&self.binding_scope)),
        }
    }
}

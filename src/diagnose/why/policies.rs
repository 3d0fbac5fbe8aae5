//! Policy bindings as suspects: one whose parameter is gone rejects all that it matches.

use super::{Search, Step, Suspect, Symptom, Target};
use crate::judge::{ParameterState, PolicyBinding, Program, Request, text};

const KIND: &str = "ValidatingAdmissionPolicyBinding";

impl Search<'_> {
    pub(super) fn policies(&self, request: &Request, lead: &str) -> Vec<Suspect> {
        let suspect = |binding: &PolicyBinding| {
            let is_elsewhere = matches!((&binding.state, request.namespace), (ParameterState::OnlyIn(found), Some(own)) if !found.contains(own));
            Suspect::of(fault(binding, is_elsewhere)?, lead).if_it(binding.matches(request))
        };
        self.loader.evidence.policy_bindings.iter().filter_map(suspect).collect()
    }

    pub(super) fn broken_policy(&self, policy: &str, binding: Option<&str>) -> Symptom {
        let all = self.loader.evidence.policy_bindings.iter();
        let named = all.filter(|it| it.policy == policy && binding.is_none_or(|name| it.name == name));
        let unread = self.policies_unread.as_ref().map(|read| Target::Unknown(read.to_string()));
        // The error does not name the request's namespace, but it shows that the parameter was not there.
        let targets = named.filter_map(|it| fault(it, matches!(it.state, ParameterState::OnlyIn(_)))).chain(unread);
        Symptom {
            suspects: targets.map(|target| Suspect::of(target, "it is applied by")).collect(),
            notes: vec!["it lacks no parameter now; a new kind can take the API server 30 s to load: try again".into()],
            claims_recovery: true,
            ..Symptom::new(format!("ValidatingAdmissionPolicy {} could not be evaluated", text::name(policy)))
        }
    }
}

fn fault(binding: &PolicyBinding, is_elsewhere: bool) -> Option<Target> {
    let (kind, parameter) = (text::name(&binding.kind), text::name(&binding.parameter));
    let cause = match &binding.state {
        ParameterState::KindMissing => {
            format!("the kind of the parameter of its policy {}, {kind}, is not served", text::name(&binding.policy))
        }
        ParameterState::Missing => format!("its parameter, {kind} {parameter}, does not exist"),
        ParameterState::OnlyIn(_) if is_elsewhere => {
            format!("its parameter, {kind} {parameter}, does not exist in the request's namespace")
        }
        ParameterState::Unread(error) => {
            let name = text::name(&binding.name);
            return Some(Target::Unknown(format!("the parameter of {KIND} {name} cannot be read: {error}")));
        }
        ParameterState::OnlyIn(_) | ParameterState::Exists => return None,
    };
    let step = Step {
        purpose: "Create the parameter again. Or, if the policy is no longer wanted, to remove its binding",
        command: Program::Kubectl.with(&["delete", &format!("{}/{}", KIND.to_ascii_lowercase(), binding.name)]),
    };
    let cause = format!("{cause}, so it rejects all that it matches");
    Some(Target::Broken { kind: KIND, name: binding.name.clone(), cause, step })
}

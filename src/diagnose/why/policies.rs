//! Policy bindings as suspects: one whose parameter is gone rejects all that it matches.

use super::{Search, Step, Suspect, Symptom, Target};
use crate::judge::{ParameterState, PolicyBinding, Program, Request, text};

const POLICY: &str = "ValidatingAdmissionPolicy";
const KIND: &str = "ValidatingAdmissionPolicyBinding";
/// How many namespaces a message names.
const LISTED: usize = 3;

impl Search<'_> {
    pub(super) fn policies(&self, request: &Request, lead: &str) -> Vec<Suspect> {
        let suspect = |binding| Suspect::of(fault(binding, request.namespace)?, lead).if_it(binding.matches(request));
        self.loader.evidence.policy_bindings.iter().filter_map(suspect).collect()
    }

    pub(super) fn broken_policy(&self, policy: &str, binding: Option<&str>) -> Symptom {
        Symptom {
            suspects: self
                .bindings("it is applied by", |it| it.policy == policy && binding.is_none_or(|name| it.name == name)),
            notes: vec![
                "its parameters all exist now; a new kind can take the API server 30 s to load: try again".into(),
            ],
            claims_recovery: true,
            ..not_evaluated(policy)
        }
    }

    pub(super) fn of_policy_object(&self, kind: &str, name: &str) -> Vec<Suspect> {
        match kind {
            POLICY => self.bindings("it is applied by", |it| it.policy == name),
            KIND => self.bindings("requests are rejected by", |it| it.name == name),
            _ => Vec::new(),
        }
    }

    fn bindings(&self, lead: &str, is_named: impl Fn(&PolicyBinding) -> bool) -> Vec<Suspect> {
        let named = self.loader.evidence.policy_bindings.iter().filter(|it| is_named(it));
        let unread = self.policies_unread.as_ref().map(|read| Target::Unknown(read.to_string()));
        named.filter_map(|it| fault(it, None)).chain(unread).map(|target| Suspect::of(target, lead)).collect()
    }
}

pub(super) fn with_an_error(policy: &str) -> Symptom {
    let name = text::name(policy);
    let unknown = format!(
        "{POLICY} {name} or its binding has a fault that undangle does not check: correct what the error names"
    );
    Symptom { suspects: vec![Suspect::of(Target::Unknown(unknown), "")], ..not_evaluated(policy) }
}

fn not_evaluated(policy: &str) -> Symptom {
    Symptom::new(format!("{POLICY} {} could not be evaluated", text::name(policy)))
}

/// For a request in this `namespace`, or in any.
fn fault(binding: &PolicyBinding, namespace: Option<&str>) -> Option<Target> {
    let (kind, parameter) = (text::name(&binding.kind), text::name(&binding.parameter));
    let mut purpose = "Create the parameter again. Or, if the policy is no longer wanted, to remove its binding";
    let cause = match &binding.state {
        ParameterState::KindMissing => {
            purpose = "Install what defines that kind. Or, if the policy is no longer wanted, to remove its binding";
            format!("the kind of the parameter of its policy {}, {kind}, is not served", text::name(&binding.policy))
        }
        ParameterState::Missing => format!("its parameter, {kind} {parameter}, does not exist"),
        ParameterState::MissingIn(all) => {
            let meant: Vec<_> =
                all.iter().map(String::as_str).filter(|it| namespace.is_none_or(|own| own == *it)).collect();
            let more = if meant.len() > LISTED { " and others" } else { "" };
            let listed = Some(meant[..meant.len().min(LISTED)].join(", ")).filter(|it| !it.is_empty())?;
            format!("its parameter, {kind} {parameter}, does not exist in namespace {}{more}", text::name(&listed))
        }
        ParameterState::Unread(error) => {
            let name = text::name(&binding.name);
            return Some(Target::Unknown(format!("the parameter of {KIND} {name} cannot be read: {error}")));
        }
        ParameterState::Exists => return None,
    };
    let command = Program::Kubectl.with(&["delete", &format!("{}/{}", KIND.to_ascii_lowercase(), binding.name)]);
    let cause = format!("{cause}, so it rejects every request that it matches");
    Some(Target::Broken { kind: KIND, name: binding.name.clone(), cause, step: Step { purpose, command } })
}

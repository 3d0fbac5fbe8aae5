//! Policy bindings as suspects: one whose parameter is gone rejects all that it matches.

use super::{Search, Suspect, Symptom, Target};
use crate::judge::{Kind, PolicyBinding, Request, text};

/// The kind of the policy that a binding of this kind applies.
fn policy_kind(binding: Kind) -> &'static str {
    binding.name().trim_end_matches("Binding")
}

impl Search<'_> {
    pub(super) fn policies(&self, request: &Request, lead: &str) -> Vec<Suspect> {
        let bindings =
            self.loader.evidence.policy_bindings.iter().filter(|it| !it.has_its_parameter(request.namespace));
        bindings
            .filter_map(|it| Suspect::of(Target::Reference(it.subject()), lead).if_it(it.matches(request)))
            .collect()
    }

    pub(super) fn broken_policy(&self, kind: Kind, policy: &str, binding: Option<&str>) -> Symptom {
        Symptom {
            suspects: self.bindings("it is applied by", |it| {
                it.binding_kind == kind && it.policy == policy && binding.is_none_or(|name| it.name == name)
            }),
            notes: vec![
                "its parameters all exist now; a new kind can take the API server 30 s to load: try again".into(),
            ],
            claims_recovery: true,
            ..not_evaluated(kind, policy)
        }
    }

    pub(super) fn of_policy_object(&self, kind: &str, name: &str) -> Vec<Suspect> {
        if kind.ends_with("AdmissionPolicy") {
            self.bindings("it is applied by", |it| policy_kind(it.binding_kind) == kind && it.policy == name)
        } else if kind.ends_with("AdmissionPolicyBinding") {
            self.bindings("requests are rejected by", |it| it.binding_kind.name() == kind && it.name == name)
        } else {
            Vec::new()
        }
    }

    fn bindings(&self, lead: &str, is_named: impl Fn(&PolicyBinding) -> bool) -> Vec<Suspect> {
        let named = self.loader.evidence.policy_bindings.iter().filter(|it| is_named(it));
        let unread = self.loader.evidence.policies_unread.clone().map(Target::Unknown);
        named.map(|it| Target::Reference(it.subject())).chain(unread).map(|target| Suspect::of(target, lead)).collect()
    }
}

pub(super) fn with_an_error(kind: Kind, policy: &str) -> Symptom {
    let (of_kind, name) = (policy_kind(kind), text::name(policy));
    let unknown = format!(
        "{of_kind} {name} or its binding has a fault that undangle does not check: correct what the error names"
    );
    Symptom { suspects: vec![Suspect::of(Target::Unknown(unknown), "")], ..not_evaluated(kind, policy) }
}

fn not_evaluated(kind: Kind, policy: &str) -> Symptom {
    Symptom::new(format!("{} {} could not be evaluated", policy_kind(kind), text::name(policy)))
}

//! `parameter-missing`: an admission policy that fails closed lacks its parameter, or that parameter's kind.

use super::definition::Test;
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "A policy's parameter is gone, so it rejects every request that it matches",
    runs_in: &[Stage::Scan],
    severity: Some(Severity::Error),
    part: Part::Service,
    needs: &[Need::PolicyBindings],
    test: Test::OfPolicyBinding(find),
};

/// How many namespaces a message names.
const LISTED: usize = 3;

fn find(binding: &PolicyBinding) -> Option<Finding> {
    let (kind, parameter) = (text::name(&binding.kind), text::name(&binding.parameter));
    let missing = format!("its parameter, {kind} {parameter}, does not exist");
    let (cause, repair) = match &binding.state {
        ParameterState::KindMissing => (
            format!("the kind of the parameter of its policy {}, {kind}, is not served", text::name(&binding.policy)),
            "Install what defines that kind.",
        ),
        ParameterState::Missing => (missing, "Create the parameter again."),
        ParameterState::MissingIn(all) if !all.is_empty() => {
            let listed = text::name(&Vec::from_iter(all.iter().take(LISTED).map(String::as_str)).join(", "));
            let more = if all.len() > LISTED { format!(" and {} more", all.len() - LISTED) } else { String::new() };
            (format!("{missing} in namespace {listed}{more}"), "Create the parameter there.")
        }
        ParameterState::MissingIn(_) | ParameterState::Exists | ParameterState::Unread(_) => return None,
    };
    let (check, subject) = (Check::ParameterMissing, binding.subject());
    Some(Finding {
        next_command: Program::Kubectl.with(&["delete", &ReferrerName::from(&subject).argument()]),
        check,
        part: CHECK.part,
        subject,
        backend: Backend::default(),
        non_service: Some(target(binding)),
        location: None,
        calls_fail: true,
        fails_open: false,
        hangs_for: None,
        unused: false,
        is_undated: false,
        silenced: binding.ignore.covers(check),
        since: None,
        when_new: WhenNew::Outage,
        installed: None,
        written: None,
        namespace_created: None,
        grace: None,
        known_cause: None,
        is_of_control_plane: false,
        cause,
        detail: None,
        effect: "it rejects every request that it matches".into(),
        breadth: Breadth::default(),
        hint: None,
        advice: format!("{repair} Or, if the policy is no longer wanted, remove its binding."),
        repair: None,
    })
}

pub fn unread(binding: &PolicyBinding) -> Option<Unchecked> {
    let ParameterState::Unread(error) = &binding.state else { return None };
    Some(Unchecked {
        check: Check::ParameterMissing,
        subject: binding.subject(),
        backend: Backend::default(),
        non_service: Some(target(binding)),
        silenced: binding.ignore.covers(Check::ParameterMissing),
        reason: format!("its parameter cannot be read: {error}"),
        gap: Gap::Unread,
        is_counted_as_failing: false,
    })
}

fn target(binding: &PolicyBinding) -> NonService {
    NonService::Parameter(format!("{} {}", binding.kind, binding.parameter).trim_end().into())
}
